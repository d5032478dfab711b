/* As much of an AMQP client as `bench` needs: one connection and one session, with a sender and a receiver for each
 * queue. It neither reconnects nor resends. */
#pragma once

#include "base/stream.h"

struct bench_client;

/* Its texts and the TLS context are borrowed for as long as a client lives. */
struct bench_destination {
    struct endpoint endpoint;
    SSL_CTX *tls; /* NULL for plain text */
    const char *key_name, *key;
    char **queues;
    size_t queue_count;
};

struct bench_handler {
    /* Every link is attached. */
    void (*opened)(struct bench_handler *handler);
    /* Input was handled or output written, so there may be room to send. */
    void (*progressed)(struct bench_handler *handler);
    /* Sends count from 0. `refusal` is NULL if the message was accepted. */
    void (*answered)(struct bench_handler *handler, uint32_t send, const char *refusal);
    /* True completes the message. False keeps it locked, until `bench_client_finish` gives it back uncounted. The body
     * is empty unless it is one data section. */
    bool (*arrived)(struct bench_handler *handler, struct bytes body);
    /* The last call. `failure` is NULL after `bench_client_finish` has done its work. */
    void (*ended)(struct bench_handler *handler, const struct error *failure);
};

/* Looks the host up, blocking, and starts to connect. Each receiver keeps up to `credit`. */
enum status bench_client_open(struct loop *loop, const struct bench_destination *destination, uint32_t credit,
                              struct bench_handler *handler, struct bench_client **client, struct error *error);
/* Calls the handler no more. It turns the loop, so it is not for use inside a callback. */
void bench_client_free(struct bench_client *client);

/* Sends to the next queue that has credit. False if none has, or if the connection is congested. */
bool bench_client_send(struct bench_client *client, struct bytes body);
/* Settlements that the broker has yet to confirm. */
size_t bench_client_unconfirmed(const struct bench_client *client);
/* Takes the receivers' credit back, releases what was kept, and ends once the broker has confirmed it all. */
void bench_client_finish(struct bench_client *client);
