#include "broker/admin/api.h"

#include "broker/model/names.h"

const struct name_space *api_find_namespace(struct exchange *exchange)
{
    struct bytes name = buffer_bytes(&exchange->parameters[0]);
    struct error error;
    if (namespace_name_check(name, &error) == RB_OK) {
        const struct name_space *space = catalog_find_namespace(gateway_catalog(exchange->gateway), name);
        if (space != NULL || exchange_awaits_catalog(exchange))
            return space;
        error_set(&error, RB_NOT_FOUND, "there is no namespace '%.*s'", BYTES_FORMAT(name));
    }
    exchange_fail(exchange, &error);
    return NULL;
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
