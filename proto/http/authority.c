#include "proto/http/authority.h"

#include <arpa/inet.h>

#include "proto/http/request.h"

struct bytes http_authority_of(struct bytes origin)
{
    http_take_element(&origin, '/');
    http_take_element(&origin, '/');
    return origin;
}

bool http_authority_is_local(struct bytes authority)
{
    if (bytes_start_with(authority, bytes_of_text("[::1]")))
        return true;
    char *host = bytes_to_text(http_take_element(&authority, ':')), *dot = strrchr(host, '.');
    struct in_addr address;
    bool is_local = strcasecmp(dot != NULL ? dot + 1 : host, "localhost") == 0 ||
                    (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET);
    free(host);
    return is_local;
}

bool http_authority_is_private(struct bytes authority)
{
    if (bytes_start_with(authority, bytes_of_text("[")))
        return true;
    char *host = bytes_to_text(http_take_element(&authority, ':')), *dot = strrchr(host, '.');
    bool is_private = dot == NULL || strcasecmp(dot, ".localhost") == 0 || strcasecmp(dot, ".internal") == 0 ||
                      strcasecmp(dot, ".local") == 0 || inet_pton(AF_INET, host, &(struct in_addr){0}) == 1;
    free(host);
    return is_private;
}
