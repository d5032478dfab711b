#include "bench/load/wire.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

void wire_connect(struct wire *wire, const char *host, const char *port)
{
    struct addrinfo *address;
    int code = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &address);
    if (code != 0)
        errx(EXIT_CANNOT_START, "%s: %s", host, gai_strerror(code));
    for (const struct addrinfo *next = address;; next = next->ai_next) {
        wire->socket = socket(next->ai_family, SOCK_STREAM, 0);
        if (wire->socket >= 0 && connect(wire->socket, next->ai_addr, next->ai_addrlen) == 0)
            break;
        if (next->ai_next == NULL)
            err(EXIT_CANNOT_START, "%s:%s", host, port);
        close(wire->socket);
    }
    setsockopt(wire->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    freeaddrinfo(address);
}

void wire_consume(struct wire_buffer *buffer, size_t size)
{
    buffer->size -= size;
    memmove(buffer->data, buffer->data + size, buffer->size);
}

/* A failure shows in the read that follows. */
static void write_some(struct wire *wire)
{
    if (wire->output.size == 0)
        return;
    ssize_t written = send(wire->socket, wire->output.data, wire->output.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (written > 0)
        wire_consume(&wire->output, (size_t)written);
}

static bool read_some(struct wire *wire)
{
    struct wire_buffer *input = &wire->input;
    ssize_t size = recv(wire->socket, input->data + input->size, WIRE_BYTES - input->size, MSG_DONTWAIT);
    if (size > 0)
        input->size += (size_t)size;
    return size > 0 || (size < 0 && errno == EAGAIN);
}

bool wires_exchange(struct wire *wires, size_t count, int64_t wait_ns)
{
    struct pollfd polls[WIRES_MAX] = {0};
    for (size_t i = 0; i < count; i++) {
        write_some(&wires[i]);
        polls[i] = (struct pollfd){wires[i].socket, wires[i].output.size > 0 ? POLLIN | POLLOUT : POLLIN, 0};
    }
    ppoll(polls, count, &(struct timespec){.tv_nsec = wait_ns}, NULL);
    bool connected = true;
    for (size_t i = 0; i < count; i++)
        if ((polls[i].revents & ~POLLOUT) != 0 && !read_some(&wires[i]))
            connected = false;
    return connected;
}
