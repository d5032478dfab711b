/* One HTTP request on its way to an answer. A route's handler ends it exactly once, at once or from a call's `done`,
 * and must not touch it afterwards. */
#pragma once

#include "base/transport.h"
#include "broker/admin/failure.h"
#include "broker/admin/http_tenant.h"
#include "broker/admin/json.h"
#include "broker/admin/operator.h"
#include "broker/admin/target.h"
#include "broker/gateway/admission.h"
#include "broker/gateway/audit.h"
#include "broker/gateway/refresher.h"
#include "broker/geo/inquiry.h"
#include "broker/shard/shard.h"
#include "proto/http/request.h"

struct exchange;
typedef void exchange_step(struct exchange *exchange);

/* A way in that is not administration. Its failures are in Azure's XML, and it is not audited. */
struct http_door {
    /* Judges by the request's head. */
    bool (*claims)(const struct exchange *exchange);
    exchange_step *serve;
    /* May be NULL. Asked about a body above the usual limit: raises that, or refuses the request unread. */
    enum status (*allow_body)(struct exchange *exchange, size_t *bytes_max, struct error *error);
    /* It is served as soon as the head has come, and then either refuses, or takes the parser and the connection. */
    bool streams;
    /* May be NULL. Asked about a body that has not come with its head: the namespace whose memory it takes, or 0. */
    uint64_t (*find_payer)(struct exchange *exchange);
};

/* A body that is read as fast as the client takes it. */
enum feed_progress { FEED_GOES_ON, FEED_WAITS, FEED_ENDED, FEED_FAILED };

struct body_feed {
    /* Appends what it has. After FEED_WAITS, `ready` finishes when it is worth reading again. */
    enum feed_progress (*read)(struct body_feed *feed, struct buffer *out, struct call *ready);
    void (*free)(struct body_feed *feed);
};

/* What all of a node's HTTP connections share. */
struct http_service {
    struct shard *shard;
    const struct http_door *const *doors; /* asked in turn, before any other route; NULL ends them */
    const struct operators *operators;    /* of the config */
    uint64_t request_arrival_ms;          /* from a request's first byte to its last */
    bool monitoring;                      /* it serves only health and metrics, and those to anyone */
};

/* What a target's partitions said of it. */
struct inspection {
    struct inspect_call result;
    struct error failure; /* RB_OK if `result` holds */
    struct address address;
    struct exchange *exchange;
    struct inspection *next;
};

/* The first few of an entity's messages. */
struct message_sample {
    struct peek_call peek;
    size_t count;
    struct sampled_message {
        uint64_t sequence;
        size_t id_size;
        uint8_t id[ID_CHARACTERS_MAX];
    } messages[20];
};

struct exchange {
    const struct http_service *service;
    struct gateway *gateway;
    const char *client; /* its address */
    struct transport *transport;
    struct http_tenant *tenant;
    bool latecomer; /* it connected while the node was draining */
    const struct http_request *request;
    /* Ends the exchange. With NULL it ends the connection too, unanswered. */
    void (*respond)(struct exchange *exchange, struct http_response *response);
    /* Ends it too, and takes the connection out of HTTP: give the transport another handler at once. */
    void (*let_go)(struct exchange *exchange);
    /* For a long wait. Until the answer, a client that ends its input has gone, and its transport is congested. */
    void (*watch_client)(struct exchange *exchange);

    /* The rest is cleared for each request. */
    char operator_name[OPERATOR_NAME_LENGTH_MAX + 1]; /* whose token it has; empty for all but the JSON API */
    struct grant grant;                               /* of an application, once `exchange_authorize` has let it in */
    bool sees_keys;                                   /* in the descriptions that it is given */
    enum dialect dialect;
    struct audit audit;                    /* of any request but a read; ended by the answer */
    enum target_kind kind;                 /* of what the path names or lists */
    struct buffer parameters[LEVEL_COUNT]; /* the names in the path, decoded, from the namespace inwards */
    bool names_namespace;                  /* the first of those is one */
    exchange_step *handler;                /* runs again if its change loses a race */
    exchange_step *step;                   /* running now, or due when the call has succeeded */
    unsigned races_lost;
    struct news awaited;
    bool changes;          /* the catalog, by a call that is running or has succeeded */
    uint64_t namespace_id; /* that is charged for its steps, once it has been admitted */
    /* A door may set these. */
    struct body_feed *feed; /* of the answer that is about to be given; the server frees it */
    struct exchange_work {
        void (*free)(struct exchange_work *work); /* when the exchange ends, in whatever way */
    } *work;
    /* These are cancelled if the client goes away. */
    union {
        struct call call;
        struct inquest_call inquest;
        struct scrape_call scrape;
        struct survey_call survey;
        struct desk_call desk;
        struct readiness_call readiness;
        struct drain_call drain;
        struct renew_call renew;
        struct count_call count;
        struct message_sample sample;
        struct inquiry_call inquiry;
    } waiting;
    struct inspection *inspections;
    size_t inspections_running;
    unsigned inspection_rounds;
};

void exchange_start(struct exchange *exchange, exchange_step *handler);
/* Cancels its calls and clears it for the next request. */
void exchange_free(struct exchange *exchange);

/* Returns the call to start an operation with. If that succeeds, `next` runs; if it fails, so does the exchange. */
struct call *exchange_then(struct exchange *exchange, exchange_step *next);
/* Likewise for a change. If `reply` then fails, as when its target has been deleted since, the answer is RB_TIMEOUT:
 * every other failure promises that nothing happened. */
struct call *exchange_then_describe(struct exchange *exchange, exchange_step *reply);

/* Call it before trusting that the catalog lacks something. If it returns true, this node may be behind: return, and
 * the present step runs again once it has caught up. */
bool exchange_awaits_catalog(struct exchange *exchange);
/* Likewise before refusing the request's token, whose signing key may be new too. */
bool exchange_awaits_news(struct exchange *exchange);
/* The header that a 401 needs. */
const char *exchange_challenge(const struct exchange *exchange);

/* Every token that comes by HTTP is verified here, into a grant for the caller to free. The namespace may be 0. */
enum status exchange_verify_token(const struct exchange *exchange, uint64_t namespace_id, const char *path,
                                  struct bytes token, struct grant *grant, struct error *error);
/* Likewise the one in that header. The namespace is the request's grant's, if it has one. */
enum status exchange_verify(const struct exchange *exchange, const char *header, const char *path, struct grant *grant,
                            struct error *error);
/* RB_UNAUTHORIZED unless the grant has one of the rights for the path. */
enum status exchange_demand(const struct exchange *exchange, const struct grant *grant, const char *path,
                            unsigned rights, struct error *error);
/* Both, for the request's own token. After false the exchange has been dealt with: just return. */
bool exchange_authorize(struct exchange *exchange, const char *path, unsigned rights);

/* For a request of the JSON API that has waited: its token must still be good, an operator's or one with a right. */
enum status exchange_recheck(struct exchange *exchange, unsigned rights, struct error *error);

/* What a request of either administration API costs. A change to a queue or topic itself costs most. */
enum chore exchange_admin_chore(const struct exchange *exchange, bool is_of_entity);
/* Call it once the client's rights are known. If it returns true: return, and the present step runs again when it is
 * the namespace's turn. */
bool exchange_awaits_admission(struct exchange *exchange, uint64_t namespace_id, enum chore chore);

/* Looks for the thing of that kind that the path names, or that it lies in. */
enum status exchange_look(struct exchange *exchange, enum target_kind kind, struct target *target, struct error *error);
/* Likewise, but after false the exchange has been dealt with: just return. */
bool exchange_find(struct exchange *exchange, enum target_kind kind, struct target *target);

/* Asks, all at once, after those of the targets that it has not asked after yet. If it returns true: return, and the
 * present step runs again when all have answered. */
bool exchange_awaits_inspections(struct exchange *exchange, const struct target *targets, size_t count);
/* Never NULL, but it may hold a failure. */
const struct inspection *exchange_inspection(const struct exchange *exchange, const struct target *target);

/* These end the exchange. The body is released. */
void exchange_reply(struct exchange *exchange, unsigned status, json_object *body);
void exchange_fail(struct exchange *exchange, const struct error *failure);
/* With a status and header lines of the caller's choice. */
void exchange_refuse(struct exchange *exchange, unsigned status, const char *headers, const struct error *failure);
