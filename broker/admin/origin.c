#include "broker/admin/origin.h"

#include "proto/http/authority.h"

enum status origin_check_host(const struct exchange *exchange, struct error *error)
{
    struct bytes host = http_request_header(exchange->request, "Host");
    bool is_emulator = gateway_catalog(exchange->gateway)->emulated_namespace != NULL;
    if (exchange->transport->encrypted || !http_authority_is_local(bytes_of_text(exchange->client)) ||
        (is_emulator ? http_authority_is_private(host) : http_authority_is_local(host)))
        return RB_OK;
    return error_set(error, RB_NOT_ALLOWED, "without TLS, use the host name localhost, and not '%.*s'",
                     BYTES_FORMAT(host));
}

/* Sec-Fetch-Site survives a proxy that changes the host, but browsers send it only with TLS or to localhost. */
enum status origin_check_page(const struct exchange *exchange, struct error *error)
{
    const struct http_request *request = exchange->request;
    struct bytes site = http_request_header(request, "Sec-Fetch-Site"), origin = http_request_header(request, "Origin");
    if (site.size == 0 && origin.size == 0)
        return RB_OK;
    if (site.size > 0 ? !bytes_equal_text(site, "same-origin") && !bytes_equal_text(site, "none")
                      : !bytes_equal_ignoring_case(http_authority_of(origin), http_request_header(request, "Host")))
        return error_set(error, RB_NOT_ALLOWED, "this request comes from a page of another site");
    return origin_check_host(exchange, error);
}

/* Programs name no origin, or the host that they dialled. */
enum status origin_check_remote_page(const struct exchange *exchange, struct error *error)
{
    struct bytes authority = http_authority_of(http_request_header(exchange->request, "Origin"));
    return http_authority_is_local(authority) ? RB_OK : origin_check_page(exchange, error);
}
