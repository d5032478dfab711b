#include "broker/admin/api.h"

#include "base/quantity.h"

#include "base/tls_identity.h"
#include "broker/model/names.h"

bool api_find(struct exchange *exchange, enum target_kind kind, struct target *target)
{
    static enum status (*const checks[LEVEL_RULE])(struct bytes, struct error *) = {
        namespace_name_check, entity_name_check, subscription_name_check};
    struct error error;
    for (size_t level = 0; level <= TARGET_KINDS[kind].level && level < ARRAY_LENGTH(checks); level++) {
        if (checks[level](buffer_bytes(&exchange->parameters[level]), &error) != RB_OK) {
            exchange_fail(exchange, &error);
            return false;
        }
    }
    return exchange_find(exchange, kind, target);
}

void api_reply_deleted(struct exchange *exchange)
{
    json_object *body = json_object_new_object();
    json_set_flag(body, "deleted", true);
    exchange_reply(exchange, 200, body);
}

json_object *api_read_body(struct exchange *exchange, const char *const *known)
{
    struct bytes text = exchange->request->body.size > 0 ? exchange->request->body : bytes_of_text("{}");
    json_object *body = NULL;
    struct error error;
    if (json_parse_object(text, &body, &error) == RB_OK && json_check_keys(body, known, &error) == RB_OK)
        return body;
    json_object_put(body);
    error_wrap(&error, "the request's body");
    exchange_fail(exchange, &error);
    return NULL;
}

bool api_read_empty_body(struct exchange *exchange)
{
    json_object *body = api_read_body(exchange, (const char *[]){NULL});
    json_object_put(body);
    return body != NULL;
}

uint32_t api_read_node_id(struct exchange *exchange)
{
    char *text = bytes_to_text(buffer_bytes(&exchange->parameters[0]));
    uint64_t id = 0;
    struct error error;
    enum status status = number_parse(text, 1, NODES_MAX, &id, &error);
    free(text);
    if (status == RB_OK)
        return (uint32_t)id;
    error_wrap(&error, "the node's id");
    exchange_fail(exchange, &error);
    return 0;
}

enum status api_read_text(json_object *body, const char *key, const char **text, struct error *error)
{
    json_object *member;
    if (json_optional(body, key, json_type_string, &member, error) != RB_OK)
        return error->code;
    if (member == NULL)
        return RB_OK;
    *text = json_object_get_string(member);
    return strlen(*text) == json_bytes(member).size ? RB_OK : error_set(error, RB_INVALID, "'%s' holds a NUL", key);
}

enum status api_read_authorities(json_object *body, const char **pem, struct error *error)
{
    tls_certificates *authorities = NULL;
    if (api_read_text(body, "ca", pem, error) != RB_OK ||
        ((*pem)[0] != '\0' && tls_certificates_of_pem(*pem, &authorities, error) != RB_OK))
        return error_wrap(error, "the CA");
    tls_certificates_free(authorities);
    return RB_OK;
}

/* As a browser writes a form, with '+' for a blank. */
static bool decode_query_part(struct bytes part, struct buffer *decoded)
{
    decoded->size = 0;
    for (struct reader reader = reader_of(part); reader_has_more(&reader);) {
        const uint8_t *plus = memchr(reader.rest.data, '+', reader.rest.size);
        if (!http_percent_decode(
                reader_take(&reader, plus != NULL ? (size_t)(plus - reader.rest.data) : reader.rest.size), decoded))
            return false;
        if (plus != NULL && reader_u8(&reader) == '+')
            buffer_put_u8(decoded, ' ');
    }
    return true;
}

static enum status parse_query(struct bytes query, json_object *arguments, struct error *error)
{
    struct buffer decoded = {0};
    bool valid = true;
    while (valid && query.size > 0) {
        struct bytes value = http_take_element(&query, '&');
        char *name = bytes_to_text(http_take_element(&value, '='));
        valid = decode_query_part(value, &decoded) && json_object_object_get(arguments, name) == NULL;
        if (valid)
            json_set(arguments, name, json_of_bytes(buffer_bytes(&decoded)));
        else
            error_set(error, RB_INVALID, "'%s' is given twice, or badly escaped", name);
        free(name);
    }
    buffer_free(&decoded);
    return valid ? RB_OK : error->code;
}

json_object *api_read_query(struct exchange *exchange, const char *const *known)
{
    json_object *query = json_object_new_object();
    struct error error;
    if (parse_query(exchange->request->query, query, &error) == RB_OK && json_check_keys(query, known, &error) == RB_OK)
        return query;
    json_object_put(query);
    error_wrap(&error, "the query");
    exchange_fail(exchange, &error);
    return NULL;
}
