/* What all links have in common: finding their kind, checking their rights, and ending them. */
#pragma once

#include "broker/amqp/provision.h"
#include "broker/amqp/state.h"

struct link;
struct request;

struct link_kind {
    size_t size; /* of the kind's own struct, which starts with a struct link */
    struct amqp_link_handler handler;
    /* The link is authorised and has its address. Ends in `amqp_link_accept` or `link_fail`, now or later. */
    void (*open)(struct link *link);
    /* After `link_wait`, when the client may be able to take or give more. */
    void (*retry)(struct link *link);
    /* May be NULL. The catalog has changed since `open`, and the entity is still there. A failure ends the link. */
    enum status (*review)(struct link *link, struct error *error);
    /* May be NULL. Called even if `open` was not. */
    void (*close)(struct link *link);
};

extern const struct link_kind SEND_LINK, RECEIVE_LINK, BROWSE_LINK, UNSUBSCRIBE_LINK, REQUEST_LINK, REPLY_LINK,
    COORDINATOR_LINK;

/* What an address leads to. */
struct link_route {
    const struct link_kind *kind;
    unsigned rights; /* any one will do; 0 for a node that is open to all and is no entity's */
    /* For REQUEST_LINK. */
    void (*serve)(struct request *request);
    size_t request_bytes_max;
};

struct link {
    struct client *client;
    struct amqp_link *wire;
    struct link_route route;
    char *path;               /* as rights are checked: "orders/$DeadLetterQueue/$management" */
    struct bytes entity_path; /* the start of `path`: "orders/$DeadLetterQueue" */
    struct address address;   /* zeros until resolved */
    /* The queue or topic through which a sender's transactions reach `address`, or zeros. */
    struct address via;
    char *via_path; /* if the client named it itself, as old send-via does; its rights are checked too */
    struct call catalog;
    struct provision provision;
    bool left_in_order; /* the client itself has ended it, or its session or connection */
    LIST_HEAD(, outcome) outcomes;
    struct inflow *inflow;
    LIST_ENTRY(link) in_client;
    TAILQ_ENTRY(link) in_waiting;
    bool is_waiting;
    struct late_sends late_sends;
};

void link_attach(struct client *client, struct amqp_link *wire);
/* Detaches with an error, or for RB_SEVERED ends the whole connection, and frees the link. */
void link_fail(struct link *link, const struct error *error);
/* Every kind's `detached`. */
void link_detached(struct amqp_link *wire);
/* The `closing` of a kind that may have something deleted at its end. */
bool link_closing(struct amqp_link *wire);
/* Answers the attach, with the name of its node if that is dynamic. */
void link_accept(struct link *link, struct bytes properties);

/* What the link's queue or topic takes; 0 if it has none. */
size_t link_message_bytes_max(const struct link *link);

void link_wait(struct link *link);
/* The client has given credit, its window is open, and it is reading. If not, the link waits. */
bool link_can_send_or_wait(struct link *link);

void links_retry_waiting(struct client *client);
/* A grant that has gone, or may allow less than it did. */
struct lapse {
    struct resource_path scope;
    struct error reason;
};

/* Detaches the links under those scopes that no grant allows any more. */
void links_reauthorize(struct client *client, const struct lapse *lapses, size_t count);
/* After a change to one entity or, with 0, to any. Detaches the links that it makes useless. */
void links_review(struct client *client, uint64_t entity);
/* Ends the links that a newly injected fault strikes. */
void links_meet_faults(struct client *client);
