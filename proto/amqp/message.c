#include "proto/amqp/message.h"

#include "proto/amqp/writer.h"

static enum status wrong_type(const char *section, enum amqp_type expected, enum amqp_type found, struct error *error)
{
    return error_set(error, RB_PROTOCOL, "the message's %s section must be of type %s, not %s", section,
                     amqp_type_name(expected), amqp_type_name(found));
}

static enum status set_section(struct amqp_value *slot, const char *name, enum amqp_type type,
                               struct amqp_value content, struct error *error)
{
    if (slot->encoded.size > 0)
        return error_set(error, RB_PROTOCOL, "the message has more than one %s section", name);
    if (content.type != type && content.type != AMQP_NULL)
        return wrong_type(name, type, content.type, error);
    *slot = content;
    return RB_OK;
}

static enum status extend_body(struct amqp_message *message, enum amqp_code kind, struct bytes section,
                               struct amqp_value content, struct error *error)
{
    if (kind == AMQP_BODY_DATA && content.type != AMQP_BINARY)
        return wrong_type("data", AMQP_BINARY, content.type, error);
    if (kind == AMQP_BODY_SEQUENCE && content.type != AMQP_LIST)
        return wrong_type("amqp-sequence", AMQP_LIST, content.type, error);
    if (message->body.size == 0) {
        message->body_kind = kind;
        message->body = section;
        return RB_OK;
    }
    if (kind != message->body_kind || kind == AMQP_BODY_VALUE ||
        section.data != message->body.data + message->body.size)
        return error_set(error, RB_PROTOCOL,
                         "a message's body is one amqp-value, a run of data sections or a run of amqp-sequences");
    message->body.size += section.size;
    return RB_OK;
}

static enum status add_section(struct amqp_message *message, struct amqp_value section, struct error *error)
{
    struct amqp_value content = amqp_undescribed(section);
    if (content.encoded.size == 0)
        return error_set(error, RB_PROTOCOL, "a section of the message is cut short or is not valid AMQP");

    enum amqp_code code = amqp_code_of(section);
    switch (code) {
    case AMQP_HEADER:
        return set_section(&message->header, "header", AMQP_LIST, content, error);
    case AMQP_DELIVERY_ANNOTATIONS:
        return set_section(&message->delivery_annotations, "delivery-annotations", AMQP_MAP, content, error);
    case AMQP_MESSAGE_ANNOTATIONS:
        return set_section(&message->annotations, "message-annotations", AMQP_MAP, content, error);
    case AMQP_PROPERTIES:
        return set_section(&message->properties, "properties", AMQP_LIST, content, error);
    case AMQP_APPLICATION_PROPERTIES:
        return set_section(&message->application_properties, "application-properties", AMQP_MAP, content, error);
    case AMQP_FOOTER:
        return set_section(&message->footer, "footer", AMQP_MAP, content, error);
    case AMQP_BODY_DATA:
    case AMQP_BODY_SEQUENCE:
    case AMQP_BODY_VALUE:
        return extend_body(message, code, section.encoded, content, error);
    default:
        return error_set(error, RB_PROTOCOL, "the message holds something that is not an AMQP message section");
    }
}

enum status amqp_message_parse(struct bytes encoded, struct amqp_message *message, struct error *error)
{
    *message = (struct amqp_message){0};
    if (encoded.size == 0)
        return error_set(error, RB_PROTOCOL, "the message has no sections");
    for (struct reader reader = reader_of(encoded); reader_has_more(&reader);)
        if (add_section(message, amqp_read(&reader), error) != RB_OK)
            return RB_PROTOCOL;
    return RB_OK;
}

enum status amqp_message_validate(struct bytes encoded, struct amqp_message *message, struct error *error)
{
    if (amqp_message_parse(encoded, message, error) != RB_OK)
        return RB_PROTOCOL;
    /* As one list, so that the limits hold for the whole message. */
    struct amqp_value sections = {.type = AMQP_LIST, .bytes = encoded};
    for (struct reader reader = reader_of(encoded); reader_has_more(&reader); sections.count++)
        amqp_skip(&reader);
    return amqp_validate(sections, error);
}

bool amqp_body_next(struct reader *body, struct amqp_value *content)
{
    if (!reader_has_more(body))
        return false;
    *content = amqp_undescribed(amqp_read(body));
    return true;
}

struct amqp_value amqp_body_value(const struct amqp_message *message)
{
    if (message->body_kind != AMQP_BODY_VALUE)
        return (struct amqp_value){0};
    return amqp_undescribed(amqp_decode(message->body));
}

void amqp_put_section(struct buffer *out, enum amqp_code code, struct amqp_value content)
{
    if (content.type == AMQP_NULL)
        return;
    amqp_put_descriptor(out, code);
    amqp_put_value(out, content);
}

void amqp_put_body(struct buffer *out, const struct amqp_message *message)
{
    struct reader body = reader_of(message->body);
    for (struct amqp_value content; amqp_body_next(&body, &content);) {
        amqp_put_descriptor(out, message->body_kind);
        amqp_put_value(out, content);
    }
}
