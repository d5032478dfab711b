/* A gateway's way to one group, wherever its leader is: the gateway's half of broker/machine/protocol.h. */
#pragma once

#include "base/containers.h"

#include "broker/gateway/gateway.h"
#include "broker/machine/protocol.h"
#include "replication/peers.h"

struct request {
    struct buffer operation; /* for the maker to write, after its number */
    /* Both may be NULL, and are not called once the call is cancelled. `answered` comes just before a successful
     * `done`; neither may start or cancel anything. */
    void (*answered)(struct call *call, struct reader *result);
    void (*item)(struct call *call, struct reader *content, struct bytes body, struct bulk *bulk);
    /* The gateway's own housekeeping, which never times out. It is dropped if the registration ends. */
    bool essential;
    bool outlives_registration; /* An essential one that has not been sent goes on under the next, like any other. */
    /* For the meter: the messages that it sends, and their size unless the storage limit was checked already. */
    size_t messages;
    uint64_t message_bytes;

    uint8_t code; /* the first byte of `operation`, which has left the processor's cache when the answer comes */
    struct call *call;
    uint64_t number; /* 0 until it is first sent */
    uint64_t submitted_us, deadline_ms;
    size_t counted_bytes;
    TAILQ_ENTRY(request) link;
};

/* A receiver's end of the channel. */
struct channel_listener {
    uint64_t id; /* the receiver's, in the partition */
    void (*notice)(struct channel_listener *listener, struct reader *content, struct bytes body, struct bulk *bulk);
    /* The partition has forgotten the listener, which is no longer listed. With a failure, the channel is gone too.
     * It must not touch another listener. */
    void (*reset)(struct channel_listener *listener, const struct error *failure);
    UT_hash_handle hh;
};

struct channel {
    struct gateway *gateway;
    uint32_t group, alias;
    struct meter *meter; /* its namespace's; for the catalog, that of no namespace */
    UT_hash_handle hh;

    uint32_t registration, ended_registration;
    uint32_t leader; /* 0 while syncing */
    uint64_t serial; /* among the gateway's channels; a new one when it starts afresh */
    uint64_t epoch, term, nonce;
    uint32_t home_leader; /* as last told after `channel_ask_who`, with its term */
    uint64_t home_term;
    uint64_t foreign_era;    /* in which it has synced with a leader in another region; 0 if it was one here */
    uint32_t answering_node; /* whose parcel is being handled */
    TAILQ_HEAD(request_list, request) requests;
    struct request *unsent; /* the first that this leader has not been sent */
    uint64_t last_number;
    uint64_t received, confirmed; /* outputs */
    size_t pieces;                /* of large messages, on their way */
    struct channel_listener *listeners;
    uint64_t last_listener;
    uint8_t next_keyless; /* on an entity's first channel: the partition that the last send without a key went to */

    struct task flush;
    struct timer check, confirm, linger;
    uint64_t heard_ms, asked_ms;
    unsigned sync_attempts;
};

struct request *request_new(uint8_t operation);
void request_free(struct request *request);
/* Takes over the request. `call` may be NULL. */
void channel_submit(struct channel *channel, struct request *request, struct call *call);

/* One of these follows when a request has passed admission. */
void channel_enqueue(struct channel *channel, struct request *request);
void channel_refuse(struct channel *channel, struct request *request, const struct error *refusal);

/* Made on first use, and kept until its entity is deleted. */
struct channel *channel_to(struct gateway *gateway, uint32_t group);
struct channel *channel_find(struct gateway *gateway, uint32_t group);
/* Fails all that it holds with `failure`, or forgets it if that is NULL. What was sent has an unknown outcome. */
void channel_free(struct channel *channel, const struct error *failure);

/* It holds requests, and has heard nothing for longer than an election usually takes. */
bool channel_is_stalled(const struct channel *channel);

/* Gives the listener a new id. */
void channel_listen(struct channel *channel, struct channel_listener *listener);
void channel_unlisten(struct channel *channel, struct channel_listener *listener);

/* For a secondary's partition, whose requests another region answers. */
void channel_ask_who(struct channel *channel);

void channel_receive(struct channel *channel, uint32_t node, struct reader *reader);
/* After a change to the pairings: what another region knows of it is void once that has been deposed or unpaired. */
void channel_review_pairing(struct channel *channel);
void channel_peer_changed(struct channel *channel, uint32_t node, enum peer_event event);
