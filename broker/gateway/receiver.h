/* A client's standing request for messages. It lasts through elections, and asks the partition for no more than its
 * client has credit for and is seen to read. */
#pragma once

#include "broker/gateway/gateway.h"

struct receiver;

enum receive_mode { RECEIVE_PEEK_LOCK, RECEIVE_AND_DELETE };

/* Never called from inside a call on the receiver. Each may close the receiver. */
struct receiver_handler {
    /* Offers the next message, which uses one credit. Return false if the client cannot take it now: it is offered
     * again after `receiver_resume`. In RECEIVE_AND_DELETE, taking it deletes it. */
    bool (*deliver)(struct receiver_handler *handler, const struct outgoing_message *message);
    /* Answers `receiver_drain`, after the deliveries. The credit is now 0. */
    void (*drained)(struct receiver_handler *handler);
    /* Nothing more will come, as when the entity was deleted. The receiver must still be closed. */
    void (*failed)(struct receiver_handler *handler, const struct error *failure);
};

/* The receiver starts without credit, and can be used at once. */
struct receiver *receiver_open(struct gateway *gateway, struct address address, enum receive_mode mode,
                               struct receiver_handler *handler);
/* Messages that were granted but not taken go back to their places, uncounted. The locks of those that were taken
 * stay valid. */
void receiver_close(struct receiver *receiver);

/* From now on the client takes `credit` more messages. This replaces the earlier credit. */
void receiver_set_credit(struct receiver *receiver, uint32_t credit);
/* Delivers what is there now, up to the credit, and gives up the rest of it. Answered within 100 ms. */
void receiver_drain(struct receiver *receiver);
void receiver_resume(struct receiver *receiver);
