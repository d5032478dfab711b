#include "broker/cli/messages/content.h"

#include <errno.h>
#include <time.h>

#include "broker/admin/json_rule.h"
#include "broker/admin/messages/json_value.h"
#include "broker/cli/rule_flags.h"
#include "broker/model/message.h"

static enum status apply_properties(const struct invocation *invocation, json_object *message, struct error *error)
{
    const struct texts *removed = &invocation->options[OPTION_REMOVE_PROPERTY];
    json_object *properties;
    if (removed->count == 0 && !invocation_has(invocation, OPTION_PROPERTY))
        return RB_OK;
    if (json_optional(message, "properties", json_type_object, &properties, error) != RB_OK)
        return error_set(error, RB_NOT_ALLOWED,
                         "its properties' names are no plain texts: change them through the API");
    properties = properties != NULL ? properties : json_set_object(message, "properties");
    for (size_t i = 0; i < removed->count; i++) {
        if (!json_object_object_get_ex(properties, removed->list[i], NULL))
            return error_set(error, RB_INVALID, "the message has no property '%s'", removed->list[i]);
        json_object_object_del(properties, removed->list[i]);
    }
    json_object *given = json_object_new_object();
    enum status status = rule_flags_add_values(invocation, OPTION_PROPERTY, given, "properties", error);
    if (status == RB_OK && invocation_has(invocation, OPTION_PROPERTY)) {
        json_object_object_foreach (json_object_object_get(given, "properties"), name, value)
            json_set(properties, name, json_object_get(value));
    }
    json_object_put(given);
    return status;
}

enum status content_apply_flags(const struct place *place, json_object *message, struct error *error)
{
    const struct invocation *invocation = place->invocation;
    uint64_t life_ms = FOREVER, delay_ms = 0;
    if (invocation_read_duration(place->invocation, OPTION_TTL, &life_ms, error) != RB_OK ||
        invocation_read_duration(place->invocation, OPTION_DELAY, &delay_ms, error) != RB_OK)
        return error->code;
    for (enum option_id id = OPTION_FIRST_FIELD; id < OPTION_PROPERTY; id++)
        command_copy_option(invocation, id, message, CORRELATION_JSON_KEYS[id - OPTION_FIRST_FIELD]);
    if (invocation_has(invocation, OPTION_PARTITION_KEY))
        json_set_text(message, "partition_key", invocation_value(invocation, OPTION_PARTITION_KEY, ""));
    if (life_ms != FOREVER)
        json_set_number(message, "time_to_live_ms", life_ms);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (delay_ms != 0)
        json_set_number(message, "scheduled_ms",
                        saturating_add((uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000, delay_ms));
    return apply_properties(invocation, message, error);
}

/* A string that was sent as a value stays one, since its receiver reads it so. */
void content_set_body(json_object *message, struct bytes body)
{
    bool is_text = is_plain_text(body), is_value = strcmp(json_member_text(message, "body_type"), "value") == 0 &&
                                                   json_member(message, "body", json_type_string) != NULL;
    json_set_text(message, "body_type", !is_text ? "base64" : is_value ? "value" : "text");
    json_set(message, "body", is_text ? json_of_bytes(body) : json_of_base64(body));
}

enum status content_read_body(const char *path, json_object *message, struct error *error)
{
    bool is_input = strcmp(path, "-") == 0;
    FILE *file = is_input ? stdin : fopen(path, "rbe");
    if (file == NULL)
        return error_set(error, RB_IO, "cannot read %s: %s", path, strerror(errno));
    size_t size_max = SETTINGS[SETTING_MAX_MESSAGE_SIZE_KB].maximum * KIB;
    uint8_t *body = memory_allocate(size_max + 1); /* of which only what is read gets pages */
    size_t size = fread(body, 1, size_max + 1, file);
    enum status status = ferror(file)      ? error_set(error, RB_IO, "cannot read %s: %s", path, strerror(errno))
                         : size > size_max ? error_set(error, RB_TOO_LARGE, "the body is above 100 MB")
                                           : RB_OK;
    if (status == RB_OK)
        content_set_body(message, bytes_of(body, size));
    free(body);
    if (!is_input)
        fclose(file);
    return status;
}
