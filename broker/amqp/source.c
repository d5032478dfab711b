#include "broker/amqp/source.h"

#include "broker/model/envelope.h"
#include "broker/model/message.h"
#include "proto/amqp/writer.h"

#define SESSION_FILTER "com.microsoft:session-filter"

static enum status read_session_filter(struct amqp_value filter, struct source_wish *wish, struct error *error)
{
    struct amqp_value id = amqp_undescribed(filter);
    if (id.type != AMQP_NULL && !amqp_is_text(id))
        return error_set(error, RB_INVALID, "a session filter must be a session's id or null, not of type %s",
                         amqp_type_name(id.type));
    if (id.bytes.size > SESSION_ID_BYTES_MAX)
        return error_set(error, RB_INVALID, "a session id has at most %d bytes, not %zu", SESSION_ID_BYTES_MAX,
                         id.bytes.size);
    *wish = (struct source_wish){
        .wants_session = true, .names_session = id.type != AMQP_NULL, .session = session_name_of(id)};
    return RB_OK;
}

/* To ignore a filter, or a wish to browse, would take messages that the client did not ask for. */
enum status source_read(struct amqp_value source, struct source_wish *wish, struct error *error)
{
    *wish = (struct source_wish){0};
    if (bytes_equal_text(amqp_text(amqp_terminus_get(source, TERMINUS_DISTRIBUTION_MODE)), "copy"))
        return error_set(error, RB_UNSUPPORTED, "browsing on a link is not supported; peek instead");
    struct amqp_cursor filters = amqp_elements(amqp_terminus_get(source, TERMINUS_FILTER));
    for (struct amqp_value name, filter; amqp_next_pair(&filters, &name, &filter);) {
        if (!bytes_equal_text(amqp_text(name), SESSION_FILTER))
            return error_set(error, RB_UNSUPPORTED, "the filter '%.*s' is not supported",
                             BYTES_FORMAT(amqp_text(name)));
        if (read_session_filter(filter, wish, error) != RB_OK)
            return error->code;
    }
    return RB_OK;
}

/* The Go SDK can read only a described id, and the .NET and Java SDKs only a bare one. */
static void put_session_filter(struct buffer *out, struct amqp_value asked, struct bytes session)
{
    size_t map = amqp_begin_map(out);
    amqp_put_symbol(out, bytes_of_text(SESSION_FILTER));
    if (asked.type == AMQP_DESCRIBED)
        buffer_put(out, bytes_of(asked.encoded.data, asked.encoded.size - amqp_undescribed(asked).encoded.size));
    amqp_put_string(out, session_id_of(session));
    amqp_end(out, map);
}

void source_put_granted(struct buffer *out, struct amqp_value source, struct bytes session)
{
    size_t list = amqp_begin_described_list(out, AMQP_SOURCE);
    struct amqp_cursor fields = amqp_elements(amqp_undescribed(source));
    for (uint32_t field = 0; fields.left > 0; field++) {
        struct amqp_value value = amqp_next(&fields);
        if (field == TERMINUS_FILTER)
            put_session_filter(out, amqp_map_get(value, SESSION_FILTER), session);
        else
            amqp_put_value(out, value);
    }
    amqp_end(out, list);
}
