#include "base/endpoint.h"

#include <stdio.h>

#include <uv.h>

#include "base/bytes.h"
#include "base/quantity.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

enum status endpoint_parse(const char *text, struct endpoint *endpoint, struct error *error)
{
    bool bracketed = text[0] == '[';
    const char *host = text + bracketed;
    size_t length = strspn(host, bracketed ? NAME_CHARACTERS ":%" : NAME_CHARACTERS);
    const char *separator = bracketed ? "]:" : ":";
    if (length == 0 || length >= sizeof endpoint->host || strncmp(host + length, separator, strlen(separator)) != 0)
        return error_set(error, RB_INVALID, "'%s' is not HOST:PORT, or [HOST]:PORT for IPv6", text);

    uint64_t port;
    if (number_parse(host + length + strlen(separator), 1, UINT16_MAX, &port, error) != RB_OK)
        return error_wrap(error, "the port of '%s'", text);
    *endpoint = (struct endpoint){.port = (uint16_t)port};
    bytes_copy(endpoint->host, bytes_of(host, length));
    return RB_OK;
}

struct endpoint_text endpoint_format(const struct endpoint *endpoint)
{
    struct endpoint_text result;
    snprintf(result.text, sizeof result.text, strchr(endpoint->host, ':') != NULL ? "[%s]:%u" : "%s:%u", endpoint->host,
             endpoint->port);
    return result;
}

bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
    return a->port == b->port && strcasecmp(a->host, b->host) == 0;
}

struct endpoint endpoint_of_address(const struct sockaddr_storage *address)
{
    /* The port lies at the same place in both families. */
    struct endpoint endpoint = {.port = ntohs(((const struct sockaddr_in *)address)->sin_port)};
    uv_ip_name((const struct sockaddr *)address, endpoint.host, sizeof endpoint.host);
    return endpoint;
}

bool endpoint_to_address(const struct endpoint *endpoint, struct sockaddr_storage *address)
{
    return uv_ip4_addr(endpoint->host, endpoint->port, (struct sockaddr_in *)address) == 0 ||
           uv_ip6_addr(endpoint->host, endpoint->port, (struct sockaddr_in6 *)address) == 0;
}

void endpoint_adopt_address(const struct endpoint *endpoint, const struct addrinfo *found,
                            struct sockaddr_storage *address)
{
    memcpy(address, found->ai_addr, found->ai_addrlen);
    ((struct sockaddr_in *)address)->sin_port = htons(endpoint->port);
}

bool address_is_loopback(const struct sockaddr_storage *address)
{
    if (address->ss_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return address->ss_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
}
