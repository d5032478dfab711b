/* A client's byte stream as a protocol sees it: TCP or TLS in the product, memory in tests. */
#pragma once

#include "base/bytes.h"

/* Set by the protocol. Never called from inside a call on the transport. */
struct transport_handler {
    /* Returns how many of the bytes it used. The rest is offered again with what follows, so the handler must
     * bound how much it leaves. */
    size_t (*received)(struct transport_handler *handler, struct bytes input);
    /* Output was written, and the transport is not congested. May be NULL. */
    void (*writable)(struct transport_handler *handler);
    /* The last call, made once, whichever side closed. The transport is freed after it. */
    void (*closed)(struct transport_handler *handler);
};

struct transport {
    struct transport_handler *handler;
    const char *peer_address; /* "host:port", for the log */
    bool encrypted;
    struct transport *carrier; /* the one that it runs inside, if any */
    /* Append here, then call `flush`. All that a turn appended is written together at its end. */
    struct buffer output;

    void (*flush)(struct transport *transport);
    /* Bytes appended that the kernel has not taken yet. */
    size_t (*queued_bytes)(const struct transport *transport);
    /* While paused, `received` is not called. On resuming, unused input is offered again. */
    void (*pause)(struct transport *transport, bool paused);
    /* Ends input, writes what is queued (for a bounded time), and closes. May be called more than once. */
    void (*close)(struct transport *transport);
};

enum { TRANSPORT_CONGESTED_BYTES = 512 * 1024 };

/* The other side reads too slowly: produce no more until `writable`. */
static inline bool transport_is_congested(const struct transport *transport)
{
    return transport->queued_bytes(transport) >= TRANSPORT_CONGESTED_BYTES;
}
