#include "broker/amqp/intake.h"

#include "broker/amqp/vocabulary.h"
#include "broker/model/amendments.h"

static enum status check_id(const char *what, struct amqp_value id, struct error *error)
{
    struct bytes text = amqp_text(id);
    if (text.size <= ID_CHARACTERS_MAX)
        return RB_OK;
    size_t characters = 0;
    for (size_t i = 0; i < text.size; i++)
        characters += (text.data[i] & 0xc0) != 0x80;
    if (characters <= ID_CHARACTERS_MAX)
        return RB_OK;
    return error_set(error, RB_INVALID, "a %s has at most %d characters, not %zu", what, ID_CHARACTERS_MAX, characters);
}

static enum status check_property(struct bytes name, struct amqp_value value, struct error *error)
{
    if (value.bytes.size > PROPERTY_BYTES_MAX)
        return error_set(error, RB_TOO_LARGE, "a property has at most %d bytes, and '%.*s' has %zu", PROPERTY_BYTES_MAX,
                         BYTES_FORMAT(name), value.bytes.size);
    return name_check_value(property_role(name), name, value, error);
}

static enum status check_property_name(struct amqp_value name, struct error *error)
{
    if (!amqp_is_text(name))
        return error_set(error, RB_INVALID, "a property's name must be of type string, not %s",
                         amqp_type_name(name.type));
    if (name.bytes.size > 0 && name.bytes.data[0] == AMENDMENT_FIELD_MARK)
        return error_set(error, RB_INVALID, "a property's name must be UTF-8");
    return RB_OK;
}

static enum status check_properties(struct amqp_value map, struct error *error)
{
    struct amqp_cursor cursor = amqp_elements(map);
    for (struct amqp_value name, value; amqp_next_pair(&cursor, &name, &value);)
        if (check_property_name(name, error) != RB_OK || check_property(name.bytes, value, error) != RB_OK)
            return error->code;
    return RB_OK;
}

static enum status check_annotations(struct amqp_value map, struct error *error)
{
    struct amqp_cursor cursor = amqp_elements(map);
    for (struct amqp_value key, value; amqp_next_pair(&cursor, &key, &value);) {
        int64_t number;
        if (!amqp_is_text(key) && key.type != AMQP_ULONG && !amqp_to_integer(key, &number))
            return error_set(error, RB_INVALID, "an annotation's key must be of type symbol or ulong, not %s",
                             amqp_type_name(key.type));
        struct bytes name = amqp_text(key);
        if (name_check_value(annotation_role(name), name, value, error) != RB_OK)
            return error->code;
    }
    return RB_OK;
}

enum status intake_message(struct bytes encoded, struct error *error)
{
    return intake_message_within(encoded, PROPERTIES_BYTES_MAX, error);
}

enum status intake_message_within(struct bytes encoded, size_t properties_bytes_max, struct error *error)
{
    struct amqp_message message;
    if (amqp_message_validate(encoded, &message, error) != RB_OK)
        return error->code;
    size_t properties_size = encoded.size - message.body.size;
    if (properties_size > properties_bytes_max)
        return error_set(error, RB_TOO_LARGE, "a message's properties have at most %zu bytes in all, not %zu",
                         properties_bytes_max, properties_size);
    if (check_id("message id", amqp_list_get(message.properties, PROPERTY_MESSAGE_ID), error) != RB_OK ||
        check_id("session id", amqp_list_get(message.properties, PROPERTY_GROUP_ID), error) != RB_OK ||
        check_properties(message.application_properties, error) != RB_OK ||
        check_annotations(message.delivery_annotations, error) != RB_OK)
        return error->code;
    return check_annotations(message.annotations, error);
}

enum status intake_batch(struct bytes envelope, struct incoming_message **messages, size_t *count, struct error *error)
{
    /* The envelope's other sections repeat the first message's, differently in each SDK. */
    struct amqp_message batch;
    if (amqp_message_parse(envelope, &batch, error) != RB_OK)
        return error_wrap(error, "the batch's envelope");
    if (batch.body.size > 0 && batch.body_kind != AMQP_BODY_DATA)
        return error_set(error, RB_PROTOCOL, "a batch's body must be data sections, one for each message");

    *count = 0;
    for (struct reader body = reader_of(batch.body); reader_has_more(&body); (*count)++)
        amqp_skip(&body);
    if (*count > BATCH_MESSAGES_MAX)
        return error_set(error, RB_TOO_LARGE, "a batch has at most %d messages, not %zu", BATCH_MESSAGES_MAX, *count);

    *messages = memory_resize(NULL, *count, sizeof **messages);
    struct reader body = reader_of(batch.body);
    struct amqp_value data;
    for (size_t i = 0; amqp_body_next(&body, &data); i++) {
        (*messages)[i] = (struct incoming_message){.encoded = data.bytes};
        if (intake_message(data.bytes, error) != RB_OK) {
            free(*messages);
            *messages = NULL;
            return error_wrap(error, "message %zu of the batch", i + 1);
        }
    }
    return RB_OK;
}

enum status intake_amendment(struct buffer *amendments, struct bytes name, struct amqp_value value, struct error *error)
{
    if (value.type == AMQP_NULL && property_role(name) != NAME_ORDINARY)
        return RB_OK;
    if (check_property(name, value, error) != RB_OK)
        return error->code;
    amendment_put(amendments, name, value.encoded);
    if (amendments->size > PROPERTIES_BYTES_MAX)
        return error_set(error, RB_TOO_LARGE, "the properties to modify have more than %d bytes", PROPERTIES_BYTES_MAX);
    return RB_OK;
}

enum status intake_amendments(struct buffer *amendments, struct amqp_value map, struct error *error)
{
    if (map.type != AMQP_MAP && map.type != AMQP_NULL)
        return error_set(error, RB_INVALID, "the properties to modify must be of type map, not %s",
                         amqp_type_name(map.type));
    struct amqp_cursor cursor = amqp_elements(map);
    for (struct amqp_value name, value; amqp_next_pair(&cursor, &name, &value);)
        if (check_property_name(name, error) != RB_OK ||
            intake_amendment(amendments, name.bytes, value, error) != RB_OK)
            return error->code;
    return RB_OK;
}
