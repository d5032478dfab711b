/* A sender's wait for a listener. It offers itself to one, and to another if that one cannot have acted on it, and
 * takes the first claim on its rendezvous address. It then stays in touch with the control channel, to fail if the
 * listener loses its right. */
#pragma once

#include "broker/relay/address.h"
#include "broker/relay/party.h"

/* A listener has opened the rendezvous address. */
struct claim {
    unsigned refusal;  /* an HTTP status, or 0 if it accepts */
    struct bytes text; /* the refusal's description, or else the subprotocol */
};

/* Embedded in the sender, who sets the first fields. */
struct invitation {
    struct party *party;
    enum action action;           /* that the address is for */
    struct pipe_handler *handler; /* for the claim's pipe, which becomes the party's */
    /* The address is void by the time of these two. The second may follow the first. */
    void (*claimed)(struct invitation *invitation, const struct claim *claim);
    void (*failed)(struct invitation *invitation, const struct error *cause);
    /* For a request, whose answer may come through the control channel. Otherwise NULL. */
    void (*answered)(struct invitation *invitation, struct bytes frames);
    bool is_binding; /* a listener that has seen the offer may have acted on it, so it is made to no other */

    struct port port;
    struct buffer offer;
    struct pipe *pipe;
    struct pipe_handler offer_handler;
    struct timer retry;
    unsigned attempts;
    bool is_claimed;
};

/* Draws the address. Call it before `party_take`. */
void invitation_init(struct invitation *invitation, struct exchange *exchange);
/* For the listener, and for the caller to release: the address, which starts with `target`, the id, and from where the
 * sender comes. */
json_object *invitation_describe(const struct invitation *invitation, const struct exchange *exchange,
                                 struct bytes target, struct bytes id);
/* Takes the description over. */
void invitation_send(struct invitation *invitation, json_object *description, struct bytes body);
/* The address is void from here on. May be called more than once. */
void invitation_stop(struct invitation *invitation);
