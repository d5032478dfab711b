/* The sections of an encoded message (section 3.2). They may come in any order, as the Python SDK's do. */
#pragma once

#include "proto/amqp/descriptor.h"

/* A transfer in this format holds an envelope whose data sections are each a whole message. */
#define AMQP_BATCH_FORMAT UINT32_C(0x80013700)

/* Indexes for `amqp_list_get`. */
enum amqp_header_field {
    HEADER_DURABLE,
    HEADER_PRIORITY,
    HEADER_TTL,
    HEADER_FIRST_ACQUIRER,
    HEADER_DELIVERY_COUNT,
};

enum amqp_property_field {
    PROPERTY_MESSAGE_ID,
    PROPERTY_USER_ID,
    PROPERTY_TO,
    PROPERTY_SUBJECT,
    PROPERTY_REPLY_TO,
    PROPERTY_CORRELATION_ID,
    PROPERTY_CONTENT_TYPE,
    PROPERTY_CONTENT_ENCODING,
    PROPERTY_ABSOLUTE_EXPIRY_TIME,
    PROPERTY_CREATION_TIME,
    PROPERTY_GROUP_ID,
    PROPERTY_GROUP_SEQUENCE,
    PROPERTY_REPLY_TO_GROUP_ID,
    PROPERTY_FIELD_COUNT,
};

/* Borrows the encoded message. Each section is its list or map without the descriptor, or a null if absent. */
struct amqp_message {
    struct amqp_value header;
    struct amqp_value delivery_annotations;
    struct amqp_value annotations;
    struct amqp_value properties;
    struct amqp_value application_properties;
    struct amqp_value footer;
    enum amqp_code body_kind; /* AMQP_BODY_DATA, _SEQUENCE or _VALUE; AMQP_UNKNOWN_CODE without a body */
    struct bytes body;        /* all the body's sections, with their descriptors */
};

/* Finds the sections, without looking inside them: for a message that was validated when it came in. RB_PROTOCOL. */
enum status amqp_message_parse(struct bytes encoded, struct amqp_message *message, struct error *error);
/* The same, and checks every value. The content of a binary or string is not read. */
enum status amqp_message_validate(struct bytes encoded, struct amqp_message *message, struct error *error);

/* Walks the body's sections, and so a batch's messages:
 *
 *     struct reader body = reader_of(message.body);
 *     for (struct amqp_value content; amqp_body_next(&body, &content);)
 */
bool amqp_body_next(struct reader *body, struct amqp_value *content);
/* The content of an amqp-value body, or else a null. */
struct amqp_value amqp_body_value(const struct amqp_message *message);

/* Writes a section whose content is copied, or nothing if the content is a null. */
void amqp_put_section(struct buffer *out, enum amqp_code code, struct amqp_value content);
/* Copies the body's sections, with their descriptors in the short form. */
void amqp_put_body(struct buffer *out, const struct amqp_message *message);
