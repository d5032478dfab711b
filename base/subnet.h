/* A range of addresses as it is written in a config: "10.0.0.0/24", "fd00::/8", or one address alone. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"

struct subnet {
    sa_family_t family;
    uint8_t prefix[16];
    unsigned bits;
};

struct subnets {
    struct subnet *list;
    size_t count;
};

enum status subnet_parse(const char *text, struct subnet *subnet, struct error *error);
bool subnets_contain(const struct subnets *subnets, const struct sockaddr_storage *address);
