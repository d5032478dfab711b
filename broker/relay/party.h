/* What all of a relay's client connections have in common, once they are taken out of HTTP: each holds a seat in its
 * namespace and is charged for its bytes, is dismissed when its warrant lapses or the node drains, and reads no faster
 * than its pipe carries. */
#pragma once

#include "broker/gateway/admission.h"
#include "broker/gateway/guests.h"
#include "broker/relay/warrant.h"
#include "proto/websocket/frames.h"

struct party;

/* But for `free`, none is called once the party is closing. */
struct party_class {
    size_t (*received)(struct party *party, struct bytes input);
    /* Output was written. May be NULL. */
    void (*wrote)(struct party *party);
    /* Tell the client, and close. */
    void (*dismiss)(struct party *party, enum close_code code, const struct error *cause);
    void (*time_out)(struct party *party);
    /* The node drains, and will dismiss it soon. May be NULL. */
    void (*wind_down)(struct party *party);
    /* It is closing: let go of ports and pipes. May be NULL. */
    void (*stop)(struct party *party);
    void (*free)(struct party *party);
};

struct party {
    const struct party_class *class;
    struct shard *shard;
    struct gateway *gateway;
    struct transport *transport;
    struct warrant warrant;
    struct pipe *pipe;     /* to the other party, or NULL; closed with this one */
    struct timer deadline; /* for `time_out` */
    bool is_closing;

    /* The rest is private. */
    struct transport_handler handler;
    struct meter *meter;
    size_t counted_bytes;
    struct seat seat;
    struct call turn;
    struct catalog_watcher watcher;
    struct task review;
    struct guest guest;
    struct timer farewell;
    bool is_deaf;
};

/* Ends the exchange, and takes its connection. The party starts as zeros. */
void party_take(struct party *party, const struct party_class *class, struct exchange *exchange);
/* Takes the warrant over, and a seat. After false the client has been refused. */
bool party_admit(struct party *party, struct warrant *warrant);
/* For one that has no warrant of its own. */
void party_charge_to(struct party *party, uint64_t namespace_id);

/* Call it after appending to the transport's output, and after any change to the pipe or its congestion. */
void party_flush(struct party *party);
void party_set_deaf(struct party *party, bool is_deaf);
/* All its output is with the kernel. */
bool party_is_drained(const struct party *party);

/* Answers in HTTP, and closes. */
void party_refuse(struct party *party, unsigned status, const struct error *cause);
/* A client that does not read may lose the end of its output. */
void party_close(struct party *party);
/* Frees it, and returns its connection, which needs another handler at once. Not from inside `received`. */
struct transport *party_give_back(struct party *party);
