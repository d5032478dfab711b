/* The product's transport: a TCP connection, with or without TLS. A stream frees itself after its handler's `closed`,
 * which always comes from the loop. Once a stream is closing, its input is discarded, new output is dropped, and it
 * counts as congested. */
#pragma once

#include <stdatomic.h>

#include <openssl/ssl.h>

#include "base/endpoint.h"
#include "base/loop.h"
#include "base/transport.h"

struct stream;

/* Streams that are counted, and ended, together. A stream leaves its set after `closed`. */
struct stream_set {
    struct loop *loop;
    LIST_HEAD(, stream) streams;
    atomic_size_t count; /* any thread may read it */
};

void stream_set_init(struct stream_set *set, struct loop *loop);
/* Aborts the one that has been open longest. */
void stream_set_abort_oldest(struct stream_set *set);
/* Aborts them all, and turns the loop until they have closed. Not for use inside a callback. */
void stream_set_close(struct stream_set *set);

/* These return a transport whose handler must be set before the loop turns again. A failure shows as `closed`. Output
 * waits for the connection and for any TLS handshake. */
struct transport *stream_accept(struct stream_set *set, uv_stream_t *listener);
struct transport *stream_connect(struct stream_set *set, const struct sockaddr_storage *address);
/* Goes on with a connection that `stream_detach` let go of, and offers `unread` first. */
struct transport *stream_adopt(struct stream_set *set, int descriptor, struct bytes unread);

/* The rest takes only a transport that one of those returned. */

/* Ends a stream that has written nothing, but not its connection, whose descriptor it returns; -1 if that fails. */
int stream_detach(struct transport *transport);

/* From here on the stream is TLS, with the side that connected as the client. Earlier output goes in plain text.
 * Call it at once, or inside `received`, where the bytes that the handler leaves unused begin the handshake. */
void stream_start_tls(struct transport *transport, SSL_CTX *context);
/* The same for a stream that connected, to a server whose certificate must have this name or address. */
void stream_start_tls_to(struct transport *transport, SSL_CTX *context, const char *host);
/* For a stream that `stream_connect` has just made. */
void stream_when_connected(struct transport *transport, void (*connected)(struct transport_handler *handler));
/* Without TLS, the two directions can end separately. Then the end of the input is told, and closes nothing. */
void stream_when_input_ends(struct transport *transport, void (*ended)(struct transport_handler *handler));
/* Only while nothing is queued. May be called more than once. */
void stream_end_output(struct transport *transport);
/* Closes without writing what is queued. `reason`, which may be NULL, must outlive the stream. */
void stream_abort(struct transport *transport, const char *reason);
/* While this is set, the other side gets an error in place of the end of its input, even if this process is killed. */
void stream_reset_on_close(struct transport *transport, bool resets);

/* The other side: at first the socket's, and then whom a proxy says that it speaks for. */
const struct sockaddr_storage *stream_address(const struct transport *transport);
void stream_set_address(struct transport *transport, const struct sockaddr_storage *address);
bool stream_is_loopback(const struct transport *transport);
/* The other side's certificate, if it was verified; otherwise NULL. */
const X509 *stream_certificate(const struct transport *transport);
/* The same, followed by its issuers. Only after a handshake that verified it. */
STACK_OF(X509) * stream_certificate_chain(const struct transport *transport);
/* Why it closed; NULL if it was in good order. */
const char *stream_failure(const struct transport *transport);
/* The host answered that nothing listens at the port. */
bool stream_was_refused(const struct transport *transport);
