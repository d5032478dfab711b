#include "tests/simulator/letter.h"

#include "proto/amqp/message.h"
#include "proto/amqp/writer.h"

static void put_text(struct buffer *out, const char *text)
{
    if (text != NULL)
        amqp_put_string(out, bytes_of_text(text));
    else
        amqp_put_null(out);
}

static void put_annotations(struct buffer *out, const struct letter_form *form)
{
    amqp_put_descriptor(out, AMQP_MESSAGE_ANNOTATIONS);
    size_t mark = amqp_begin_map(out);
    if (form->partition_key != NULL) {
        amqp_put_symbol(out, bytes_of_text("x-opt-partition-key"));
        put_text(out, form->partition_key);
    }
    if (form->due_ms != 0) {
        amqp_put_symbol(out, bytes_of_text("x-opt-scheduled-enqueue-time"));
        amqp_put_timestamp(out, (int64_t)form->due_ms);
    }
    amqp_end(out, mark);
}

void letter_encode(struct buffer *out, const struct letter_form *form)
{
    size_t mark = amqp_begin_described_list(out, AMQP_HEADER);
    amqp_put_nulls(out, HEADER_TTL);
    if (form->time_to_live_ms != 0)
        amqp_put_uint(out, form->time_to_live_ms);
    amqp_end(out, mark);
    put_annotations(out, form);

    const char *const properties[PROPERTY_GROUP_ID + 1] = {
        [PROPERTY_MESSAGE_ID] = form->id, [PROPERTY_SUBJECT] = form->subject, [PROPERTY_GROUP_ID] = form->session};
    mark = amqp_begin_described_list(out, AMQP_PROPERTIES);
    for (size_t i = 0; i < ARRAY_LENGTH(properties); i++)
        put_text(out, properties[i]);
    amqp_end(out, mark);

    amqp_put_descriptor(out, AMQP_APPLICATION_PROPERTIES);
    mark = amqp_begin_map(out);
    put_text(out, "n");
    amqp_put_long(out, (int64_t)form->serial);
    if (form->bulk_bytes > 0) {
        put_text(out, "bulk");
        amqp_put_long(out, (int64_t)form->bulk_bytes);
    }
    amqp_end(out, mark);

    amqp_put_descriptor(out, AMQP_BODY_DATA);
    mark = amqp_begin_binary(out);
    if (form->size > 0)
        memset(buffer_extend(out, form->size), (uint8_t)form->serial, form->size);
    amqp_end(out, mark);
}

static uint64_t number_of(struct bytes encoded, const char *property)
{
    struct amqp_message message;
    struct error error;
    int64_t number;
    if (amqp_message_parse(encoded, &message, &error) != RB_OK ||
        !amqp_to_integer(amqp_map_get(message.application_properties, property), &number))
        return 0;
    return (uint64_t)number;
}

uint64_t letter_serial(struct bytes encoded)
{
    return number_of(encoded, "n");
}

uint64_t letter_bulk_bytes(struct bytes encoded)
{
    return number_of(encoded, "bulk");
}

struct bytes amended_text(struct bytes amendments, const char *name)
{
    struct reader reader = reader_of(amendments);
    for (struct bytes amended, value; amendment_next(&reader, &amended, &value);)
        if (bytes_equal(amended, bytes_of_text(name)))
            return amqp_text(amqp_decode(value));
    return (struct bytes){0};
}
