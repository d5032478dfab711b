#include "proto/json.h"

#include "base/order_mark.h"
#include "proto/utf8.h"

enum { DEPTH_MAX = 16 };

enum status json_parse(struct bytes text, json_type type, json_object **parsed, struct error *error)
{
    text = without_order_mark(text);
    json_tokener *tokener = json_tokener_new_ex(DEPTH_MAX);
    CHECK(tokener != NULL && text.size < INT_MAX);
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
    json_object *value = json_tokener_parse_ex(tokener, text.size > 0 ? (const char *)text.data : "", (int)text.size);
    enum json_tokener_error problem = json_tokener_get_error(tokener);
    size_t end = json_tokener_get_parse_end(tokener);
    json_tokener_free(tokener);
    if (json_object_is_type(value, type) && end == text.size) {
        *parsed = value;
        return RB_OK;
    }
    json_object_put(value);
    size_t line = 1;
    for (size_t i = 0; i < MIN(end, text.size); i++)
        line += text.data[i] == '\n';
    return error_set(error, RB_INVALID, "line %zu: expected a JSON %s: %s", line, json_type_to_name(type),
                     problem == json_tokener_success    ? "found something else"
                     : problem == json_tokener_continue ? "the text ends too soon"
                                                        : json_tokener_error_desc(problem));
}

enum status json_parse_object(struct bytes text, json_object **object, struct error *error)
{
    return json_parse(text, json_type_object, object, error);
}

json_object *json_member_in_any_case(json_object *object, const char *key)
{
    json_object *found = NULL;
    if (!json_object_is_type(object, json_type_object))
        return NULL;
    json_object_object_foreach (object, name, value)
        if (bytes_equal_ignoring_case(bytes_of_text(name), bytes_of_text(key)))
            found = value;
    return found;
}

json_object *json_member(const json_object *object, const char *key, json_type type)
{
    json_object *member = json_object_object_get(object, key);
    return json_object_is_type(member, type) ? member : NULL;
}

const char *json_member_text(const json_object *object, const char *key)
{
    json_object *member = json_member(object, key, json_type_string);
    return member != NULL ? json_object_get_string(member) : "";
}

uint64_t json_member_number(const json_object *object, const char *key)
{
    return json_object_get_uint64(json_member(object, key, json_type_int));
}

bool json_member_flag(const json_object *object, const char *key)
{
    return json_object_get_boolean(json_member(object, key, json_type_boolean));
}

size_t json_member_length(const json_object *object, const char *key)
{
    json_object *array = json_member(object, key, json_type_array);
    return array != NULL ? json_object_array_length(array) : 0;
}

json_object *json_member_element(const json_object *object, const char *key, size_t index)
{
    json_object *array = json_member(object, key, json_type_array);
    return array != NULL ? json_object_array_get_idx(array, index) : NULL;
}

struct bytes json_bytes(json_object *value)
{
    int size = json_object_get_string_len(value);
    return size > 0 ? bytes_of(json_object_get_string(value), (size_t)size) : (struct bytes){0};
}

const char *json_text(json_object *value)
{
    return json_object_to_json_string_ext(value, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED |
                                                     JSON_C_TO_STRING_NOSLASHESCAPE);
}

const char *json_line(json_object *value)
{
    return json_object_to_json_string_ext(value, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
}

json_object *json_of_bytes(struct bytes text)
{
    struct buffer valid = {0};
    for (int32_t character; text.size > 0;)
        buffer_put(&valid, utf8_take(&text, &character));
    json_object *value = json_object_new_string_len(valid.size > 0 ? (const char *)valid.data : "", (int)valid.size);
    buffer_free(&valid);
    return value;
}

void json_set(json_object *object, const char *key, json_object *value)
{
    CHECK(json_object_object_add(object, key, value) == 0);
}

static json_object *set(json_object *object, const char *key, json_object *value)
{
    CHECK(value != NULL);
    json_set(object, key, value);
    return value;
}

void json_set_text(json_object *object, const char *key, const char *text)
{
    set(object, key, json_object_new_string(text));
}

void json_set_number(json_object *object, const char *key, uint64_t number)
{
    set(object, key, json_object_new_uint64(number));
}

void json_set_flag(json_object *object, const char *key, bool flag)
{
    set(object, key, json_object_new_boolean(flag));
}

json_object *json_set_object(json_object *object, const char *key)
{
    return set(object, key, json_object_new_object());
}

json_object *json_set_array(json_object *object, const char *key)
{
    return set(object, key, json_object_new_array());
}

json_object *json_append_object(json_object *array)
{
    json_object *element = json_object_new_object();
    CHECK(element != NULL && json_object_array_add(array, element) == 0);
    return element;
}
