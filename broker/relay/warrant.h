/* Which relay a request means, and whether its client may use it. */
#pragma once

#include "broker/admin/exchange.h"
#include "broker/rendezvous/presence.h"

#define TOKEN_HEADER "ServiceBusAuthorization"
#define TOKEN_PARAMETER "sb-hc-token"

/* Owns its grant. All zeros is none. */
struct warrant {
    uint64_t namespace_id;
    char relay[ENTITY_NAME_LENGTH_MAX + 1];
    bool is_dynamic;    /* the catalog had no such relay when it was issued */
    enum right right;   /* RIGHT_SEND or RIGHT_LISTEN */
    struct grant grant; /* zeros for a sender who needed none */
};

/* The path starts with /$hc/. */
bool warrant_is_for_websocket(const struct http_request *request);
/* Of any other path: it lies in a relay and is not for administration, or the request has only a relay's token. */
bool warrant_is_for_relay(const struct exchange *exchange);

/* RB_UNAUTHORIZED for a token that is missing or bad, RB_NOT_ALLOWED for one that does not allow this, RB_NOT_FOUND
 * and RB_DISABLED. The caller frees the warrant, after a failure too. */
enum status warrant_issue(const struct exchange *exchange, enum right right, struct warrant *warrant,
                          struct error *error);
/* RB_NOT_FOUND for a dynamic relay that no listener holds. */
enum status warrant_check_presence(const struct exchange *exchange, const struct warrant *warrant, struct error *error);
/* Like `exchange_awaits_news`, for the token that a relay takes. */
bool warrant_awaits_news(struct exchange *exchange);
/* After the catalog changed. It fails in the same ways, but not because the token has expired. */
enum status warrant_review(struct gateway *gateway, const char *client, struct warrant *warrant, struct error *error);
/* Replaces a listener's grant. A failure changes nothing. */
enum status warrant_renew(struct gateway *gateway, const char *client, struct warrant *warrant, struct bytes token,
                          struct error *error);
void warrant_free(struct warrant *warrant);

/* An Authorization that may be a credential for this cluster, and so is not for the listener. */
bool warrant_is_credential(const struct exchange *exchange, struct bytes token);
