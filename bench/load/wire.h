/* A TCP connection with large buffers. Proton's own are small, and going through these keeps system calls few. */
#pragma once

#include "bench/load/common.h"

enum { WIRE_BYTES = 4 << 20, WIRES_MAX = 2 };

struct wire_buffer {
    size_t size;
    char data[WIRE_BYTES];
};

struct wire {
    int socket;
    struct wire_buffer input, output;
};

void wire_connect(struct wire *wire, const char *host, const char *port);
void wire_consume(struct wire_buffer *buffer, size_t size);
/* Writes what is queued, waits up to `wait_ns` (under a second) for input, and reads. False if a connection ended. */
bool wires_exchange(struct wire *wires, size_t count, int64_t wait_ns);
