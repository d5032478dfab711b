#include "base/stream.h"

#include <fcntl.h>
#include <unistd.h>

#include <openssl/err.h>

#include "base/tls.h"

enum {
    CLOSE_TIMEOUT_MS = 5000,
    TRIM_PERIOD_MS = 1000,
    KEEPALIVE_DELAY_S = 60,
    TLS_RECORD_BYTES = 16 * 1024,
    SEAL_BYTES_MAX = 1024 * 1024, /* encrypted at a time, ahead of the kernel */
};

enum phase {
    PHASE_OPEN,
    PHASE_FLUSHING, /* closing: writes what is queued */
    /* Closing: has sent its FIN, and reads until the other side's. Closing with input unread would reset the
     * connection, and the reset could overtake our last words. */
    PHASE_LINGERING,
    PHASE_CLOSED, /* waits for libuv to let go */
};

/*   transport.output -> [TLS] -> outgoing -> kernel, or `writing` while the kernel is full
 *   kernel -> the loop's buffer -> [TLS] -> handler, or `input` while the handler leaves it */
struct stream {
    struct transport transport;
    struct stream_set *set;
    LIST_ENTRY(stream) link;
    uv_tcp_t tcp;
    union {
        uv_connect_t connect;
        uv_write_t write;
        uv_shutdown_t shutdown;
    } request;

    enum phase phase;
    bool dialled, connected, paused, input_ended, refused;
    struct sockaddr_storage address;
    void (*tell_connected)(struct transport_handler *handler); /* these two may be NULL */
    void (*tell_input_ended)(struct transport_handler *handler);
    const char *failure;
    SSL *tls;
    struct bytes ciphertext; /* what OpenSSL has yet to take of the current read */
    struct buffer input, outgoing, writing;
    struct task write_task, resume_task;
    struct timer timer; /* gives buffers back while open, and bounds the close */
};

static struct stream *stream_of(const struct transport *transport)
{
    return CONTAINER_OF(transport, struct stream, transport);
}

static uv_stream_t *socket_of(struct stream *stream)
{
    return (uv_stream_t *)&stream->tcp;
}

static void swap_buffers(struct buffer *a, struct buffer *b)
{
    struct buffer kept = *a;
    *a = *b;
    *b = kept;
}

static void release(uv_handle_t *handle)
{
    struct stream *stream = handle->data;
    if (stream->transport.handler != NULL)
        stream->transport.handler->closed(stream->transport.handler);
    LIST_REMOVE(stream, link);
    stream->set->count--;
    task_cancel(&stream->write_task);
    task_cancel(&stream->resume_task);
    timer_stop(&stream->timer);
    SSL_free(stream->tls);
    buffer_free(&stream->transport.output);
    buffer_free(&stream->input);
    buffer_free(&stream->outgoing);
    buffer_free(&stream->writing);
    free((void *)stream->transport.peer_address);
    free(stream);
}

void stream_abort(struct transport *transport, const char *reason)
{
    struct stream *stream = stream_of(transport);
    if (stream->phase == PHASE_CLOSED)
        return;
    stream->phase = PHASE_CLOSED;
    if (stream->failure == NULL)
        stream->failure = reason;
    uv_close((uv_handle_t *)&stream->tcp, release);
}

/* Takes a result of libuv's, and ends the stream if it is an error. */
static bool survives(struct stream *stream, int result)
{
    if (result < 0) {
        stream->refused |= result == UV_ECONNREFUSED;
        stream_abort(&stream->transport, uv_strerror(result));
    }
    return stream->phase != PHASE_CLOSED;
}

/* A busy stream keeps its buffers from turn to turn, and an idle one holds none. */
static void trim_later(struct stream *stream)
{
    if (!timer_is_running(&stream->timer))
        timer_start(&stream->timer, TRIM_PERIOD_MS);
}

static void trim_or_give_up(struct timer *timer)
{
    struct stream *stream = CONTAINER_OF(timer, struct stream, timer);
    if (stream->phase != PHASE_OPEN) {
        stream_abort(&stream->transport, "the other side did not finish closing");
        return;
    }
    struct buffer *buffers[] = {&stream->transport.output, &stream->input, &stream->outgoing, &stream->writing};
    for (size_t i = 0; i < ARRAY_LENGTH(buffers); i++)
        if (buffers[i]->size == 0)
            buffer_free(buffers[i]);
}

/* OpenSSL reads from the loop's buffer and writes to `outgoing`, with no queue of its own in between. */
static int wire_read(BIO *wire, char *room, size_t room_size, size_t *count)
{
    struct stream *stream = BIO_get_data(wire);
    *count = MIN(room_size, stream->ciphertext.size);
    bytes_copy(room, bytes_of(stream->ciphertext.data, *count));
    stream->ciphertext = bytes_after(stream->ciphertext, *count);
    BIO_clear_retry_flags(wire);
    if (*count == 0)
        BIO_set_retry_read(wire);
    return *count > 0;
}

static int wire_write(BIO *wire, const char *data, size_t size, size_t *count)
{
    struct stream *stream = BIO_get_data(wire);
    buffer_put(&stream->outgoing, bytes_of(data, size));
    *count = size;
    return 1;
}

static long wire_control(BIO *wire, int command, long number, void *pointer)
{
    (void)wire, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/* Moves output to `outgoing`, encrypting no more than `size_max` of it. */
static void seal(struct stream *stream, size_t size_max)
{
    struct buffer *output = &stream->transport.output;
    if (output->size == 0)
        return;
    if (stream->tls == NULL) {
        swap_buffers(output, &stream->outgoing);
    } else if (SSL_is_init_finished(stream->tls) && stream->failure == NULL) {
        size_t count = 0;
        if (SSL_write_ex(stream->tls, output->data, MIN(output->size, size_max), &count) != 1)
            stream_abort(&stream->transport, tls_failure_reason());
        buffer_drop_front(output, count);
    }
}

static void after_writing(struct stream *stream)
{
    struct transport *transport = &stream->transport;
    if (stream->phase != PHASE_OPEN || transport->output.size > 0 || stream->outgoing.size > 0)
        task_queue(&stream->write_task);
    if (stream->phase == PHASE_OPEN && !transport_is_congested(transport) && transport->handler->writable != NULL)
        transport->handler->writable(transport->handler);
}

static void written(uv_write_t *request, int result)
{
    struct stream *stream = request->handle->data;
    stream->writing.size = 0;
    trim_later(stream);
    if (survives(stream, result))
        after_writing(stream);
}

static void write_outgoing(struct stream *stream)
{
    uv_buf_t rest = {.base = (char *)stream->outgoing.data, .len = stream->outgoing.size};
    int result = uv_try_write(socket_of(stream), &rest, 1);
    if (result != UV_EAGAIN && !survives(stream, result))
        return;
    size_t taken = (size_t)MAX(result, 0);
    if (taken == rest.len) {
        stream->outgoing.size = 0;
        after_writing(stream);
        return;
    }
    swap_buffers(&stream->outgoing, &stream->writing);
    rest = (uv_buf_t){.base = rest.base + taken, .len = rest.len - taken};
    survives(stream, uv_write(&stream->request.write, socket_of(stream), &rest, 1, written));
}

static void shut_down(uv_shutdown_t *request, int result)
{
    survives(request->handle->data, result);
}

static void write_queued(struct task *task)
{
    struct stream *stream = CONTAINER_OF(task, struct stream, write_task);
    if (!stream->connected || stream->writing.size > 0 || stream->phase > PHASE_FLUSHING)
        return;
    trim_later(stream);
    if (stream->phase == PHASE_OPEN)
        seal(stream, SEAL_BYTES_MAX);
    if (stream->outgoing.size > 0) {
        write_outgoing(stream);
    } else if (stream->phase == PHASE_FLUSHING && stream->input_ended) {
        stream_abort(&stream->transport, NULL);
    } else if (stream->phase == PHASE_FLUSHING) {
        stream->phase = PHASE_LINGERING;
        survives(stream, uv_shutdown(&stream->request.shutdown, socket_of(stream), shut_down));
    }
}

static void flush(struct transport *transport)
{
    struct stream *stream = stream_of(transport);
    if (stream->phase == PHASE_OPEN)
        task_queue(&stream->write_task);
    else
        transport->output.size = 0;
}

static size_t queued_bytes(const struct transport *transport)
{
    struct stream *stream = stream_of(transport);
    size_t size = transport->output.size + stream->outgoing.size + uv_stream_get_write_queue_size(socket_of(stream));
    /* The handler may not know yet that the stream is closing, and should give it no message to drop. */
    return stream->phase == PHASE_OPEN ? size : MAX(size, TRANSPORT_CONGESTED_BYTES);
}

static void watch_input(struct stream *stream);

static void close_gently(struct transport *transport)
{
    struct stream *stream = stream_of(transport);
    if (stream->phase != PHASE_OPEN)
        return;
    stream->phase = PHASE_FLUSHING;
    seal(stream, SIZE_MAX);
    if (stream->tls != NULL && stream->failure == NULL && SSL_is_init_finished(stream->tls))
        SSL_shutdown(stream->tls);
    timer_start(&stream->timer, CLOSE_TIMEOUT_MS);
    task_queue(&stream->write_task);
    watch_input(stream);
}

/* Returns the plain text, in the loop's buffer. */
static struct bytes decrypt(struct stream *stream, struct bytes ciphertext)
{
    struct buffer *plain = &stream->set->loop->decrypted;
    plain->size = 0;
    stream->ciphertext = ciphertext;
    ERR_clear_error();
    bool shaking_hands = !SSL_is_init_finished(stream->tls);
    for (size_t count; SSL_read_ex(stream->tls, buffer_reserve(plain, TLS_RECORD_BYTES), TLS_RECORD_BYTES, &count);)
        plain->size += count;
    stream->ciphertext = (struct bytes){0};

    int outcome = SSL_get_error(stream->tls, 0);
    if (outcome == SSL_ERROR_ZERO_RETURN) {
        stream->input_ended = true;
    } else if (outcome != SSL_ERROR_WANT_READ) {
        long verdict = SSL_get_verify_result(stream->tls);
        const char *reason = tls_failure_reason();
        stream->failure = verdict != X509_V_OK ? X509_verify_cert_error_string(verdict) : reason;
        close_gently(&stream->transport); /* to send the alert */
    } else if (stream->outgoing.size > 4 * SEAL_BYTES_MAX) {
        stream_abort(&stream->transport, "the other side asks for TLS replies that it does not read");
    }
    if (shaking_hands || stream->outgoing.size > 0)
        task_queue(&stream->write_task);
    return buffer_bytes(plain);
}

/* Offers the handler what it left before, followed by `fresh`, and keeps what it leaves again. */
static void offer(struct stream *stream, struct bytes fresh)
{
    struct buffer *kept = &stream->input;
    bool joined = kept->size > 0;
    if (joined)
        buffer_put(kept, fresh);
    struct bytes input = joined ? buffer_bytes(kept) : fresh;
    if (input.size == 0 || stream->phase != PHASE_OPEN)
        return;

    struct transport_handler *handler = stream->transport.handler;
    size_t used = stream->paused ? 0 : handler->received(handler, input);
    CHECK(used <= input.size);
    if (joined)
        buffer_drop_front(kept, used);
    else if (used < input.size)
        buffer_put(kept, bytes_after(input, used));
    if (kept->capacity > 0)
        trim_later(stream);
}

static void take_input(struct stream *stream, struct bytes fresh)
{
    if (stream->tls != NULL) {
        offer(stream, fresh.size > 0 ? decrypt(stream, fresh) : fresh);
    } else {
        offer(stream, fresh);
        if (stream->tls != NULL) { /* The handler has just started TLS. */
            struct bytes plain = decrypt(stream, buffer_bytes(&stream->input));
            buffer_free(&stream->input);
            offer(stream, plain);
        }
    }
    if (stream->input_ended && !stream->paused && stream->tell_input_ended == NULL)
        close_gently(&stream->transport);
}

static void lend_room(uv_handle_t *handle, size_t wanted, uv_buf_t *room)
{
    (void)wanted;
    struct stream *stream = handle->data;
    *room = uv_buf_init((char *)stream->set->loop->read_room, LOOP_READ_BYTES);
}

static void was_read(uv_stream_t *socket, ssize_t count, const uv_buf_t *room)
{
    struct stream *stream = socket->data;
    if (count == UV_EOF) {
        stream->input_ended = true;
        if (stream->phase == PHASE_LINGERING)
            stream_abort(&stream->transport, NULL);
        else if (stream->phase == PHASE_OPEN && stream->tell_input_ended != NULL)
            stream->tell_input_ended(stream->transport.handler);
        else
            close_gently(&stream->transport);
    } else if (survives(stream, (int)count) && stream->phase == PHASE_OPEN && count > 0) {
        take_input(stream, bytes_of(room->base, (size_t)count));
    }
}

static void watch_input(struct stream *stream)
{
    if (!stream->connected || stream->phase == PHASE_CLOSED)
        return;
    if (stream->input_ended || (stream->paused && stream->phase == PHASE_OPEN))
        uv_read_stop(socket_of(stream));
    else
        uv_read_start(socket_of(stream), lend_room, was_read);
}

static void resume(struct task *task)
{
    take_input(CONTAINER_OF(task, struct stream, resume_task), (struct bytes){0});
}

static void set_paused(struct transport *transport, bool paused)
{
    struct stream *stream = stream_of(transport);
    if (stream->paused == paused)
        return;
    stream->paused = paused;
    watch_input(stream);
    if (!paused)
        task_queue(&stream->resume_task);
}

static struct stream *stream_new(struct stream_set *set)
{
    struct stream *stream = NEW(struct stream);
    stream->transport =
        (struct transport){.flush = flush, .queued_bytes = queued_bytes, .pause = set_paused, .close = close_gently};
    stream->set = set;
    LIST_INSERT_HEAD(&set->streams, stream, link);
    set->count++;
    uv_tcp_init(&set->loop->uv, &stream->tcp);
    stream->tcp.data = stream;
    task_init(&stream->write_task, &set->loop->scheduler, STAGE_SOCKET, write_queued);
    task_init(&stream->resume_task, &set->loop->scheduler, STAGE_WORK, resume);
    timer_init(&stream->timer, &set->loop->scheduler, trim_or_give_up);
    return stream;
}

void stream_set_address(struct transport *transport, const struct sockaddr_storage *address)
{
    struct endpoint endpoint = endpoint_of_address(address);
    free((void *)transport->peer_address);
    transport->peer_address = text_copy(endpoint_format(&endpoint).text);
    stream_of(transport)->address = *address;
}

static void begin(struct stream *stream)
{
    stream->connected = true;
    uv_tcp_nodelay(&stream->tcp, true);
    uv_tcp_keepalive(&stream->tcp, true, KEEPALIVE_DELAY_S);
    watch_input(stream);
    task_queue(&stream->write_task);
}

static struct transport *begin_accepted(struct stream *stream, int result)
{
    struct sockaddr_storage address = {0};
    int size = sizeof address;
    if (survives(stream, result) &&
        survives(stream, uv_tcp_getpeername(&stream->tcp, (struct sockaddr *)&address, &size)))
        begin(stream);
    stream_set_address(&stream->transport, &address);
    return &stream->transport;
}

struct transport *stream_accept(struct stream_set *set, uv_stream_t *listener)
{
    struct stream *stream = stream_new(set);
    return begin_accepted(stream, uv_accept(listener, socket_of(stream)));
}

int stream_detach(struct transport *transport)
{
    uv_os_fd_t descriptor;
    bool open = uv_fileno((uv_handle_t *)socket_of(stream_of(transport)), &descriptor) == 0;
    descriptor = open ? fcntl(descriptor, F_DUPFD_CLOEXEC, 0) : -1;
    stream_abort(transport, NULL);
    return descriptor;
}

struct transport *stream_adopt(struct stream_set *set, int descriptor, struct bytes unread)
{
    struct stream *stream = stream_new(set);
    int result = uv_tcp_open(&stream->tcp, descriptor);
    if (result != 0)
        close(descriptor);
    if (unread.size > 0) {
        buffer_put(&stream->input, unread);
        task_queue(&stream->resume_task);
    }
    return begin_accepted(stream, result);
}

static void answered(uv_connect_t *request, int result)
{
    struct stream *stream = request->handle->data;
    if (!survives(stream, result))
        return;
    begin(stream);
    if (stream->tell_connected != NULL)
        stream->tell_connected(stream->transport.handler);
}

struct transport *stream_connect(struct stream_set *set, const struct sockaddr_storage *address)
{
    struct stream *stream = stream_new(set);
    stream->dialled = true;
    stream_set_address(&stream->transport, address);
    survives(stream,
             uv_tcp_connect(&stream->request.connect, &stream->tcp, (const struct sockaddr *)address, answered));
    return &stream->transport;
}

void stream_when_connected(struct transport *transport, void (*connected)(struct transport_handler *handler))
{
    stream_of(transport)->tell_connected = connected;
}

void stream_when_input_ends(struct transport *transport, void (*ended)(struct transport_handler *handler))
{
    stream_of(transport)->tell_input_ended = ended;
}

void stream_end_output(struct transport *transport)
{
    uv_os_fd_t descriptor;
    if (uv_fileno((uv_handle_t *)socket_of(stream_of(transport)), &descriptor) == 0)
        shutdown(descriptor, SHUT_WR);
}

void stream_reset_on_close(struct transport *transport, bool resets)
{
    uv_os_fd_t descriptor;
    if (uv_fileno((uv_handle_t *)socket_of(stream_of(transport)), &descriptor) == 0)
        setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = resets}, sizeof(struct linger));
}

static BIO *new_wire(struct stream *stream)
{
    struct loop *loop = stream->set->loop;
    if (loop->tls_wire == NULL) {
        loop->tls_wire = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stream");
        CHECK(loop->tls_wire != NULL);
        BIO_meth_set_read_ex(loop->tls_wire, wire_read);
        BIO_meth_set_write_ex(loop->tls_wire, wire_write);
        BIO_meth_set_ctrl(loop->tls_wire, wire_control);
    }
    BIO *wire = BIO_new(loop->tls_wire);
    CHECK(wire != NULL);
    BIO_set_data(wire, stream);
    BIO_set_init(wire, 1);
    return wire;
}

static struct stream *add_tls(struct transport *transport, SSL_CTX *context)
{
    struct stream *stream = stream_of(transport);
    CHECK(stream->tls == NULL && stream->outgoing.size == 0);
    seal(stream, SIZE_MAX);
    stream->tls = SSL_new(context);
    CHECK(stream->tls != NULL);
    BIO *wire = new_wire(stream);
    SSL_set_bio(stream->tls, wire, wire);
    transport->encrypted = true;
    return stream;
}

static void begin_handshake(struct stream *stream)
{
    if (stream->dialled) {
        SSL_set_connect_state(stream->tls);
        SSL_do_handshake(stream->tls);
    } else {
        SSL_set_accept_state(stream->tls);
    }
}

void stream_start_tls(struct transport *transport, SSL_CTX *context)
{
    begin_handshake(add_tls(transport, context));
}

void stream_start_tls_to(struct transport *transport, SSL_CTX *context, const char *host)
{
    struct stream *stream = add_tls(transport, context);
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(stream->tls), host) != 1)
        CHECK(SSL_set1_host(stream->tls, host) == 1 && SSL_set_tlsext_host_name(stream->tls, host) == 1);
    begin_handshake(stream);
}

const struct sockaddr_storage *stream_address(const struct transport *transport)
{
    return &stream_of(transport)->address;
}

bool stream_is_loopback(const struct transport *transport)
{
    return address_is_loopback(stream_address(transport));
}

const X509 *stream_certificate(const struct transport *transport)
{
    const SSL *tls = stream_of(transport)->tls;
    return tls != NULL && SSL_get_verify_result(tls) == X509_V_OK ? SSL_get0_peer_certificate(tls) : NULL;
}

STACK_OF(X509) * stream_certificate_chain(const struct transport *transport)
{
    return SSL_get0_verified_chain(stream_of(transport)->tls);
}

const char *stream_failure(const struct transport *transport)
{
    return stream_of(transport)->failure;
}

bool stream_was_refused(const struct transport *transport)
{
    return stream_of(transport)->refused;
}

void stream_set_init(struct stream_set *set, struct loop *loop)
{
    *set = (struct stream_set){.loop = loop};
}

void stream_set_abort_oldest(struct stream_set *set)
{
    struct stream *stream, *oldest = NULL;
    LIST_FOREACH (stream, &set->streams, link)
        oldest = stream->phase != PHASE_CLOSED ? stream : oldest;
    if (oldest != NULL)
        stream_abort(&oldest->transport, NULL);
}

void stream_set_close(struct stream_set *set)
{
    while (set->count > 0) {
        struct stream *stream;
        LIST_FOREACH (stream, &set->streams, link)
            stream_abort(&stream->transport, NULL);
        loop_turn(set->loop);
    }
}
