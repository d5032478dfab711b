/* A link on which the client receives an entity's messages, or one session's, and settles them. */
#pragma once

#include "broker/amqp/link.h"
#include "broker/gateway/receiver.h"

/* Both take a link of any kind. */
void receive_link_stop_delivering(struct link *link);
bool receive_link_holds_session(struct link *link);

struct held_session {
    struct receiver *receiver; /* NULL if there is none */
    struct bytes id;
};

/* The session that one of this client's links holds at the address. The link's name and the session's id must each
 * match, unless it is a null; two nulls find nothing. Borrowed until that link ends. */
struct held_session receive_link_find_session(struct client *client, struct address address,
                                              struct amqp_value link_name, struct amqp_value id);
