#include "broker/admin/json.h"

#include "base/file.h"
#include "base/suggestion.h"

char *json_member_joined(const json_object *object, const char *key)
{
    struct buffer joined = {0};
    buffer_put_format(&joined, "%s", "");
    for (size_t i = 0; i < json_member_length(object, key); i++) {
        json_object *element = json_member_element(object, key, i);
        buffer_put_format(&joined, "%s%s", i > 0 ? ", " : "", element != NULL ? json_object_get_string(element) : "");
    }
    return (char *)joined.data;
}

enum status json_optional(json_object *object, const char *key, json_type type, json_object **member,
                          struct error *error)
{
    *member = json_member(object, key, type);
    if (*member == NULL && json_object_object_get(object, key) != NULL)
        return error_set(error, RB_INVALID, "'%s' must be %s %s", key,
                         type == json_type_object || type == json_type_array ? "an" : "a",
                         type == json_type_int ? "whole number" : json_type_to_name(type));
    return RB_OK;
}

enum status json_check_keys(json_object *object, const char *const *known, struct error *error)
{
    json_object_object_foreach (object, key, value) {
        (void)value;
        const char *const *candidate = known;
        while (*candidate != NULL && strcmp(*candidate, key) != 0)
            candidate++;
        if (*candidate == NULL) {
            error_set(error, RB_INVALID, "unknown key '%s'", key);
            return suggest_among(bytes_of_text(key), known, error);
        }
    }
    return RB_OK;
}

enum status json_read_file(const char *path, json_object **object, struct error *error)
{
    char *text;
    if (file_read_text(path, &text, error) != RB_OK)
        return error->code;
    enum status status = json_parse_object(bytes_of_text(text), object, error);
    free(text);
    return status == RB_OK ? RB_OK : error_wrap(error, "%s", path);
}

enum status json_write_file(const char *path, json_object *value, struct error *error)
{
    char *text = text_format("%s\n", json_text(value));
    enum status status = file_write_private(path, bytes_of_text(text), error);
    free(text);
    return status;
}
