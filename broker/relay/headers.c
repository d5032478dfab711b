#include "broker/relay/headers.h"

#include <ctype.h>

#include "base/quantity.h"

/* A listener's page has the console's origin, and could otherwise read the credential that is kept there. */
#define SANDBOX "Content-Security-Policy: sandbox allow-scripts allow-forms allow-popups allow-downloads\r\n"

static bool is_named(struct bytes name, const char *text)
{
    return bytes_equal_ignoring_case(name, bytes_of_text(text));
}

static bool concerns_one_hop(struct bytes name)
{
    static const char *const names[] = {"Connection", "Content-Length",    "Host",    "TE",   "Trailer",
                                        "Keep-Alive", "Transfer-Encoding", "Upgrade", "Close"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
        if (is_named(name, names[i]))
            return true;
    return false;
}

/* Headers of one name become one, spelt like the first. `spellings` has those by their names in lower case. */
static void add_header(json_object *headers, json_object *spellings, struct bytes name, struct bytes value)
{
    char *folded = bytes_to_text(name);
    for (char *at = folded; *at != '\0'; at++)
        *at = (char)tolower((uint8_t)*at);
    struct buffer joined = {0};
    if (json_member(spellings, folded, json_type_string) == NULL)
        json_set(spellings, folded, json_of_bytes(name));
    else
        buffer_put_format(&joined, "%s%c ", json_member_text(headers, json_member_text(spellings, folded)),
                          is_named(name, "Cookie") ? ';' : ',');
    buffer_put(&joined, value);
    json_set(headers, json_member_text(spellings, folded), json_of_bytes(buffer_bytes(&joined)));
    buffer_free(&joined);
    free(folded);
}

/* Proxies copy the URL into headers such as X-Original-URL, and clients into Referer. */
static bool holds_token(const struct exchange *exchange, struct bytes name, struct bytes value)
{
    return is_named(name, TOKEN_HEADER) || bytes_contain_ignoring_case(value, bytes_of_text(TOKEN_PARAMETER)) ||
           (is_named(name, "Authorization") && warrant_is_credential(exchange, value));
}

json_object *headers_describe(const struct exchange *exchange, const char *via)
{
    json_object *headers = json_object_new_object(), *spellings = json_object_new_object();
    struct bytes rest = exchange->request->headers;
    for (struct bytes name, value; http_next_header(&rest, &name, &value);)
        if (!holds_token(exchange, name, value) && !(via != NULL && concerns_one_hop(name)))
            add_header(headers, spellings, name, value);
    if (via != NULL)
        add_header(headers, spellings, bytes_of_text("Via"), bytes_of_text(via));
    json_object_put(spellings);
    return headers;
}

/* RFC 9110, 5.5 */
static bool is_field_value(struct bytes value)
{
    for (size_t i = 0; i < value.size; i++)
        if ((value.data[i] < ' ' && value.data[i] != '\t') || value.data[i] == 0x7f)
            return false;
    return true;
}

/* RFC 9110, 5.6.2 */
static bool is_token(const char *name)
{
    const char *at = name;
    while (*at != '\0' && (isalnum((uint8_t)*at) || strchr("!#$%&'*+-.^_`|~", *at) != NULL))
        at++;
    return at != name && *at == '\0';
}

void headers_write_status(struct buffer *output, unsigned status, struct bytes description)
{
    if (description.size == 0 || !is_field_value(description))
        description = bytes_of_text(http_reason_phrase(status));
    buffer_put_format(output, "HTTP/1.1 %u %.*s\r\n", status, BYTES_FORMAT(description));
}

/* Node's listeners pass numbers on as they are. A list becomes a line for each element, as Set-Cookie needs. */
static bool write_header(struct buffer *output, const char *name, json_object *value)
{
    bool is_list = json_object_is_type(value, json_type_array);
    for (size_t i = 0; i < (is_list ? json_object_array_length(value) : 1); i++) {
        json_object *one = is_list ? json_object_array_get_idx(value, i) : value;
        const char *text = one != NULL ? json_object_get_string(one) : "";
        if (!is_field_value(json_object_is_type(one, json_type_string) ? json_bytes(one) : bytes_of_text(text)) ||
            output->size > HTTP_HEAD_BYTES_MAX * 8)
            return false;
        buffer_put_format(output, "%s: %s\r\n", name, text);
    }
    return true;
}

static enum status write_headers(struct buffer *output, json_object *headers, struct error *error)
{
    if (headers == NULL)
        return RB_OK;
    json_object_object_foreach (headers, name, value) {
        if (!is_token(name) || !(concerns_one_hop(bytes_of_text(name)) || write_header(output, name, value)))
            return error_set(error, RB_PROTOCOL, "the header '%s' is not valid in HTTP", name);
    }
    return RB_OK;
}

enum status headers_write_response(struct buffer *output, json_object *response, const char *via, unsigned *status,
                                   struct error *error)
{
    const char *code = json_object_get_string(json_object_object_get(response, "statusCode"));
    uint64_t number;
    if (number_parse(code != NULL ? code : "", 200, 999, &number, error) != RB_OK)
        return error_wrap(error, "statusCode");
    /* These two say that no listener has answered. */
    *status = number == 502 || number == 504 ? 500 : (unsigned)number;
    struct buffer head = {0};
    headers_write_status(&head, *status, json_bytes(json_object_object_get(response, "statusDescription")));
    enum status result = write_headers(&head, json_member(response, "responseHeaders", json_type_object), error);
    if (result == RB_OK)
        buffer_put_format(output, "%.*s" SANDBOX "Via: %s\r\n", BYTES_FORMAT(buffer_bytes(&head)), via);
    buffer_free(&head);
    return result;
}
