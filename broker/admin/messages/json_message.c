#include "broker/admin/messages/json_message.h"

#include <stdio.h>

#include "broker/admin/messages/json_value.h"
#include "broker/amqp/intake.h"
#include "broker/amqp/render.h"
#include "broker/amqp/vocabulary.h"
#include "proto/amqp/writer.h"
#include "proto/http/request.h"
#include "proto/uuid.h"

/* clang-format off */
static const char *const KEYS[] = {
    "body", "body_type", "message_id", "user_id", "to", "subject", "reply_to", "correlation_id", "content_type",
    "content_encoding", "session_id", "group_sequence", "reply_to_session_id", "created_ms", "time_to_live_ms", "durable",
    "priority", "partition_key", "via_partition_key", "scheduled_ms", "properties", "annotations",
    "delivery_annotations", "footer",
    /* The broker's */
    "sequence_number", "enqueued_sequence_number", "state", "enqueued_ms", "due_ms", "delivery_count", "size_bytes",
    "locked_until_ms", "locked_by", "lock_token", "dead_letter_reason", "dead_letter_description", "dead_letter_source",
    NULL};
/* clang-format on */

/* The two times are not among them. */
static const char *const FIELD_KEYS[PROPERTY_FIELD_COUNT] = {
    [PROPERTY_MESSAGE_ID] = "message_id",
    [PROPERTY_USER_ID] = "user_id",
    [PROPERTY_TO] = "to",
    [PROPERTY_SUBJECT] = "subject",
    [PROPERTY_REPLY_TO] = "reply_to",
    [PROPERTY_CORRELATION_ID] = "correlation_id",
    [PROPERTY_CONTENT_TYPE] = "content_type",
    [PROPERTY_CONTENT_ENCODING] = "content_encoding",
    [PROPERTY_GROUP_ID] = "session_id",
    [PROPERTY_GROUP_SEQUENCE] = "group_sequence",
    [PROPERTY_REPLY_TO_GROUP_ID] = "reply_to_session_id",
};

/* These have members of their own. */
static const struct {
    const char *key, *annotation;
} LIFTED[] = {{"partition_key", ANNOTATION_PARTITION_KEY},
              {"via_partition_key", ANNOTATION_VIA_PARTITION_KEY},
              {"scheduled_ms", ANNOTATION_SCHEDULED_TIME},
              {"dead_letter_source", ANNOTATION_DEAD_LETTER_SOURCE}};

static bool is_symbol_field(enum amqp_property_field field)
{
    return field == PROPERTY_CONTENT_TYPE || field == PROPERTY_CONTENT_ENCODING;
}

json_object *json_of_sequence(uint64_t sequence)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, sequence);
    return json_object_new_string(digits);
}

static void set_value(json_object *described, const char *key, struct amqp_value value)
{
    if (key != NULL && value.type != AMQP_NULL)
        json_set(described, key,
                 value.type == AMQP_TIMESTAMP && strstr(key, "_ms") != NULL ? json_object_new_int64(value.integer)
                                                                            : value_to_json(value));
}

static void set_map(json_object *described, const char *key, struct amqp_value map, enum amqp_type key_type)
{
    if (map.count > 0)
        json_set(described, key, map_to_json(map, key_type));
}

static void describe_fields(json_object *described, const struct amqp_message *rendered,
                            const struct outgoing_message *message)
{
    struct amqp_cursor fields = amqp_elements(rendered->properties);
    for (enum amqp_property_field field = 0; field < PROPERTY_FIELD_COUNT; field++) {
        struct amqp_value value = amqp_next(&fields);
        if (is_symbol_field(field) && value.type == AMQP_SYMBOL && http_is_plain_value(value.bytes))
            json_set(described, FIELD_KEYS[field], json_of_bytes(value.bytes));
        else if (field == PROPERTY_CREATION_TIME && (uint64_t)value.integer != message->enqueued_ms)
            set_value(described, "created_ms", value);
        else
            set_value(described, FIELD_KEYS[field], value);
    }
    if (message->time_to_live_ms != FOREVER)
        json_set_number(described, "time_to_live_ms", message->time_to_live_ms);
    set_value(described, "durable", amqp_list_get(rendered->header, HEADER_DURABLE));
    set_value(described, "priority", amqp_list_get(rendered->header, HEADER_PRIORITY));
}

static void describe_annotations(json_object *described, struct amqp_value annotations)
{
    struct buffer others = {0};
    size_t map = amqp_begin_map(&others);
    struct amqp_cursor cursor = amqp_elements(annotations);
    for (struct amqp_value key, value; amqp_next_pair(&cursor, &key, &value);) {
        size_t i = 0;
        while (i < ARRAY_LENGTH(LIFTED) && !bytes_equal_text(amqp_text(key), LIFTED[i].annotation))
            i++;
        if (i < ARRAY_LENGTH(LIFTED)) {
            set_value(described, LIFTED[i].key, value);
        } else if (annotation_role(amqp_text(key)) != NAME_BROKERS) {
            amqp_put_value(&others, key);
            amqp_put_value(&others, value);
        }
    }
    amqp_end(&others, map);
    set_map(described, "annotations", amqp_decode(buffer_bytes(&others)), AMQP_SYMBOL);
    buffer_free(&others);
}

/* A value that takes one byte in AMQP can take a kilobyte as JSON objects. */
static bool is_crowded(struct bytes sections)
{
    enum { BODY_PARTS_MAX = 10000 };
    struct reader reader = reader_of(sections);
    size_t count = 0;
    for (struct amqp_value content; count <= BODY_PARTS_MAX && amqp_body_next(&reader, &content);)
        count += value_count_parts(content);
    return count > BODY_PARTS_MAX;
}

void body_to_json(json_object *message, struct bytes sections)
{
    enum amqp_code kind = amqp_code_of(amqp_decode(sections));
    struct reader reader = reader_of(sections);
    struct amqp_value content;
    const char *type = kind == AMQP_BODY_DATA ? "data" : "sequence";
    json_object *body;
    if (!amqp_body_next(&reader, &content))
        return;
    if (is_crowded(sections)) {
        type = "sections";
        body = json_of_base64(sections);
    } else if (kind == AMQP_BODY_VALUE) {
        type = "value";
        body = value_to_json(content);
    } else if (kind == AMQP_BODY_DATA && !reader_has_more(&reader) && content.type == AMQP_BINARY) {
        type = is_plain_text(content.bytes) ? "text" : "base64";
        body = type[0] == 't' ? json_of_bytes(content.bytes) : json_of_base64(content.bytes);
    } else {
        body = json_object_new_array();
        do
            json_object_array_add(body, value_to_json(content));
        while (amqp_body_next(&reader, &content));
    }
    json_set_text(message, "body_type", type);
    json_set(message, "body", body);
}

static void describe_content(json_object *described, struct address source, const struct outgoing_message *message)
{
    struct buffer encoded = {0};
    struct amqp_message rendered;
    render_message(&encoded, source, message, RENDER_WHOLE);
    CHECK(amqp_message_parse(buffer_bytes(&encoded), &rendered, &(struct error){0}) == RB_OK);
    set_value(described, "dead_letter_reason", amqp_map_get(rendered.application_properties, DEAD_LETTER_REASON));
    set_value(described, "dead_letter_description",
              amqp_map_get(rendered.application_properties, DEAD_LETTER_DESCRIPTION));
    describe_fields(described, &rendered, message);
    describe_annotations(described, rendered.annotations);
    set_map(described, "delivery_annotations", rendered.delivery_annotations, AMQP_SYMBOL);
    set_map(described, "properties", rendered.application_properties, AMQP_STRING);
    set_map(described, "footer", rendered.footer, AMQP_SYMBOL);
    if (message->bulk != NULL)
        json_set_flag(described, "large", true);
    else
        body_to_json(described, rendered.body);
    buffer_free(&encoded);
}

static json_object *describe_facts(const struct outgoing_message *message)
{
    json_object *described = json_object_new_object();
    json_set(described, "sequence_number", json_of_sequence(message->sequence));
    if (message->enqueued_sequence != message->sequence)
        json_set(described, "enqueued_sequence_number", json_of_sequence(message->enqueued_sequence));
    json_set_number(described, "enqueued_ms", message->enqueued_ms);
    json_set_number(described, "delivery_count", message->failed_deliveries);
    if (message->locked_until_ms != 0)
        json_set_number(described, "locked_until_ms", message->locked_until_ms);
    return described;
}

json_object *message_to_json(struct address source, const struct outgoing_message *message)
{
    json_object *described = describe_facts(message);
    if (message->locked_until_ms != 0)
        json_set_text(described, "lock_token", uuid_to_text(message->token.bytes).text);
    describe_content(described, source, message);
    return described;
}

json_object *sighting_to_json(struct address source, const struct sighting *sighting)
{
    json_object *described = describe_facts(&sighting->message);
    if (sighting->holder.size > 0)
        json_set(described, "locked_by", json_of_bytes(sighting->holder));
    json_set_text(described, "state", BROWSE_STATE_NAMES[sighting->state]);
    if (sighting->due_ms != 0)
        json_set_number(described, "due_ms", sighting->due_ms);
    json_set_number(described, "size_bytes", sighting->size_bytes);
    describe_content(described, source, &sighting->message);
    return described;
}

/* Writes a null for one that is absent. */
static enum status put_member(json_object *given, const char *key, struct buffer *out, struct error *error)
{
    json_object *member = key != NULL ? json_object_object_get(given, key) : NULL;
    return value_from_json(member, out, error) == RB_OK ? RB_OK : error_wrap(error, "'%s'", key);
}

static enum status put_time(json_object *given, const char *key, struct buffer *out, struct error *error)
{
    json_object *time = json_member(given, key, json_type_int);
    if (time == NULL)
        return put_member(given, key, out, error);
    amqp_put_timestamp(out, json_object_get_int64(time));
    return RB_OK;
}

/* The SDKs read these by their types, and fail on another. */
static enum status check_type(const struct buffer *out, size_t start, const char *key, unsigned types,
                              struct error *error)
{
    enum amqp_type type = amqp_decode(bytes_after(buffer_bytes(out), start)).type;
    if (type == AMQP_NULL || (types >> type & 1) != 0)
        return RB_OK;
    return error_set(error, RB_INVALID, "'%s' must be of type %s, not %s", key,
                     amqp_type_name(types >> AMQP_STRING & 1 ? AMQP_STRING : (enum amqp_type)__builtin_ctz(types)),
                     amqp_type_name(type));
}

static enum status put_header(json_object *given, uint64_t time_to_live_ms, struct buffer *out, struct error *error)
{
    size_t list = amqp_begin_described_list(out, AMQP_HEADER), durable = out->size;
    if (put_member(given, "durable", out, error) != RB_OK)
        return error->code;
    size_t priority = out->size;
    if (put_member(given, "priority", out, error) != RB_OK ||
        check_type(out, durable, "durable", 1U << AMQP_BOOLEAN, error) != RB_OK ||
        check_type(out, priority, "priority", 1U << AMQP_UBYTE, error) != RB_OK)
        return error->code;
    if (time_to_live_ms < UINT32_MAX)
        amqp_put_uint(out, (uint32_t)time_to_live_ms);
    amqp_end(out, list);
    return RB_OK;
}

static enum status put_map(json_object *given, const char *key, enum amqp_code section, struct buffer *out,
                           struct error *error)
{
    json_object *map = json_object_object_get(given, key);
    if (map == NULL)
        return RB_OK;
    amqp_put_descriptor(out, section);
    if (map_from_json(map, section == AMQP_APPLICATION_PROPERTIES ? AMQP_STRING : AMQP_SYMBOL, out, error) != RB_OK)
        return error_wrap(error, "'%s'", key);
    return RB_OK;
}

static enum status put_annotations(json_object *given, struct buffer *out, struct error *error)
{
    struct buffer others = {0};
    enum status status = put_map(given, "annotations", AMQP_MESSAGE_ANNOTATIONS, &others, error);
    amqp_put_descriptor(out, AMQP_MESSAGE_ANNOTATIONS);
    size_t map = amqp_begin_map(out);
    if (status == RB_OK)
        buffer_put(out, amqp_undescribed(amqp_decode(buffer_bytes(&others))).bytes);
    buffer_free(&others);
    for (size_t i = 0; i < ARRAY_LENGTH(LIFTED) && status == RB_OK; i++) {
        struct bytes name = bytes_of_text(LIFTED[i].annotation);
        if (json_object_object_get(given, LIFTED[i].key) == NULL ||
            bytes_equal_text(name, ANNOTATION_DEAD_LETTER_SOURCE))
            continue;
        amqp_put_symbol(out, name);
        status = (annotation_role(name) == NAME_OF_TIME ? put_time : put_member)(given, LIFTED[i].key, out, error);
    }
    if (status == RB_OK)
        amqp_end(out, map);
    return status;
}

static enum status put_field(json_object *given, enum amqp_property_field field, struct buffer *out,
                             struct error *error)
{
    const unsigned texts = 1U << AMQP_STRING | 1U << AMQP_SYMBOL, ids = texts | 1U << AMQP_ULONG | 1U << AMQP_UUID;
    const char *key = field == PROPERTY_CREATION_TIME ? "created_ms" : FIELD_KEYS[field];
    json_object *symbol = is_symbol_field(field) ? json_member(given, key, json_type_string) : NULL;
    size_t start = out->size;
    if (symbol != NULL && http_is_plain_value(json_bytes(symbol)))
        amqp_put_symbol(out, json_bytes(symbol));
    else if ((field == PROPERTY_CREATION_TIME ? put_time : put_member)(given, key, out, error) != RB_OK)
        return error->code;
    return check_type(out, start, key,
                      field == PROPERTY_CREATION_TIME                                    ? 1U << AMQP_TIMESTAMP
                      : field == PROPERTY_GROUP_SEQUENCE                                 ? 1U << AMQP_UINT
                      : field == PROPERTY_MESSAGE_ID || field == PROPERTY_CORRELATION_ID ? ids | 1U << AMQP_BINARY
                                                                                         : texts | 1U << AMQP_BINARY,
                      error);
}

/* A life that is too long for the header travels as the distance between two times, whichever they are. */
static enum status put_fields(json_object *given, uint64_t time_to_live_ms, struct buffer *out, struct error *error)
{
    bool lives_long = time_to_live_ms >= UINT32_MAX && time_to_live_ms != FOREVER;
    size_t list = amqp_begin_described_list(out, AMQP_PROPERTIES);
    for (enum amqp_property_field field = 0; field < PROPERTY_FIELD_COUNT; field++) {
        if (lives_long && field == PROPERTY_ABSOLUTE_EXPIRY_TIME)
            amqp_put_timestamp(out, 1 + (int64_t)MAX(time_to_live_ms, (uint64_t)UINT32_MAX + 1));
        else if (lives_long && field == PROPERTY_CREATION_TIME)
            amqp_put_timestamp(out, 1);
        else if (put_field(given, field, out, error) != RB_OK)
            return error->code;
    }
    amqp_end(out, list);
    return RB_OK;
}

static enum status put_sections(json_object *body, enum amqp_code kind, struct buffer *out, struct error *error)
{
    if (!json_object_is_type(body, json_type_array))
        return error_set(error, RB_INVALID, "it must be a list of sections");
    for (size_t i = 0; i < json_object_array_length(body); i++) {
        amqp_put_descriptor(out, kind);
        if (value_from_json(json_object_array_get_idx(body, i), out, error) != RB_OK)
            return error->code;
    }
    return RB_OK;
}

static enum status put_encoded_sections(json_object *body, struct buffer *out, struct error *error)
{
    size_t start = out->size;
    struct amqp_message alone;
    if (base64_from_json(body, out, error) != RB_OK)
        return error->code;
    struct bytes sections = bytes_after(buffer_bytes(out), start);
    if (amqp_message_validate(sections, &alone, error) != RB_OK || alone.body.size != sections.size)
        return error_set(error, RB_INVALID, "it is not a run of AMQP body sections");
    return RB_OK;
}

static enum status put_body(json_object *body, const char *type, struct buffer *out, struct error *error)
{
    if (strcmp(type, "data") == 0 || strcmp(type, "sequence") == 0)
        return put_sections(body, type[0] == 'd' ? AMQP_BODY_DATA : AMQP_BODY_SEQUENCE, out, error);
    if (strcmp(type, "sections") == 0)
        return put_encoded_sections(body, out, error);
    amqp_put_descriptor(out, strcmp(type, "value") == 0 ? AMQP_BODY_VALUE : AMQP_BODY_DATA);
    if (strcmp(type, "value") == 0)
        return value_from_json(body, out, error);
    size_t binary = amqp_begin_binary(out);
    if (strcmp(type, "base64") == 0) {
        if (base64_from_json(body, out, error) != RB_OK)
            return error->code;
    } else if (type[0] != '\0' && strcmp(type, "text") != 0) {
        return error_set(error, RB_INVALID, "its type is text, base64, value, data, sequence or sections, not '%s'",
                         type);
    } else if (json_object_is_type(body, json_type_string)) {
        buffer_put(out, json_bytes(body));
    } else {
        return error_set(error, RB_INVALID, "a text must be a string; put JSON in quotes");
    }
    amqp_end(out, binary);
    return RB_OK;
}

static enum status check_form(json_object *given, uint64_t *time_to_live_ms, struct error *error)
{
    json_object *life, *type;
    if (!json_object_is_type(given, json_type_object))
        return error_set(error, RB_INVALID, "a message is an object, such as {\"body\": \"text\"}");
    if (json_member_flag(given, "large"))
        return error_set(error, RB_INVALID, "this large message was listed without its body");
    if (json_check_keys(given, KEYS, error) != RB_OK ||
        json_optional(given, "body_type", json_type_string, &type, error) != RB_OK ||
        json_optional(given, "time_to_live_ms", json_type_int, &life, error) != RB_OK)
        return error->code;
    if (life != NULL && json_object_get_int64(life) <= 0)
        return error_set(error, RB_INVALID, "'time_to_live_ms' must be above 0");
    if (life != NULL && json_object_get_int64(life) < INT64_MAX)
        *time_to_live_ms = json_object_get_uint64(life);
    return RB_OK;
}

enum status message_from_json(json_object *given, struct buffer *out, struct error *error)
{
    size_t start = out->size;
    uint64_t time_to_live_ms = FOREVER;
    if (check_form(given, &time_to_live_ms, error) != RB_OK ||
        put_header(given, time_to_live_ms, out, error) != RB_OK ||
        put_map(given, "delivery_annotations", AMQP_DELIVERY_ANNOTATIONS, out, error) != RB_OK ||
        put_annotations(given, out, error) != RB_OK || put_fields(given, time_to_live_ms, out, error) != RB_OK ||
        put_map(given, "properties", AMQP_APPLICATION_PROPERTIES, out, error) != RB_OK)
        return error->code;
    json_object *body = json_object_object_get(given, "body");
    const char *type = json_member_text(given, "body_type");
    if ((body != NULL || type[0] != '\0') && put_body(body, type, out, error) != RB_OK)
        return error_wrap(error, "'body'");
    if (put_map(given, "footer", AMQP_FOOTER, out, error) != RB_OK)
        return error->code;
    enum status status = intake_message(bytes_after(buffer_bytes(out), start), error);
    return status == RB_PROTOCOL ? error->code = RB_INVALID : status;
}
