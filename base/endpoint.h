/* Where something listens, as it is written in a config: "host:port", or "[host]:port" for IPv6. */
#pragma once

#include <netdb.h>

#include "base/error.h"

struct endpoint {
    char host[256];
    uint16_t port;
};

struct endpoint_text {
    char text[sizeof(struct endpoint) + 8];
};

enum status endpoint_parse(const char *text, struct endpoint *endpoint, struct error *error);
struct endpoint_text endpoint_format(const struct endpoint *endpoint);

/* As they are written, without regard to case. */
bool endpoint_equal(const struct endpoint *a, const struct endpoint *b);

struct endpoint endpoint_of_address(const struct sockaddr_storage *address);
/* False if the host is a name, which must be looked up. */
bool endpoint_to_address(const struct endpoint *endpoint, struct sockaddr_storage *address);
/* Copies an address that a look-up found, with the endpoint's port. */
void endpoint_adopt_address(const struct endpoint *endpoint, const struct addrinfo *found,
                            struct sockaddr_storage *address);

bool address_is_loopback(const struct sockaddr_storage *address);
