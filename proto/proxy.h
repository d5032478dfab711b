/* HAProxy's PROXY protocol, versions 1 and 2: a header before all else, which says whose connection this is. */
#pragma once

#include <sys/socket.h>

#include "base/bytes.h"
#include "base/error.h"

struct proxy_header {
    size_t size; /* 0 while it is incomplete, which it cannot be beyond 4 KiB */
    /* AF_UNSPEC if the proxy names nobody, as in its own health checks. */
    struct sockaddr_storage client;
};

/* RB_PROTOCOL as soon as the input cannot be the start of a header. */
enum status proxy_header_parse(struct bytes input, struct proxy_header *header, struct error *error);
/* The input starts as a header does, and as no other protocol of ours. */
bool proxy_header_is_likely(struct bytes input);
