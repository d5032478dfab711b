/* A large message on its way in. Its body goes on to the partition as it comes, and only its head is kept here. While
 * a piece waits for its turn, the client's socket is not read. */
#pragma once

#include "broker/amqp/link.h"
#include "proto/amqp/splitter.h"

/* A link has one from the first part of a large message until it has been dealt with. */
struct inflow {
    struct link *link;
    struct amqp_transaction_id transaction;
    struct amqp_splitter splitter;
    struct bulk *bulk;
    struct error failure;
    struct call turn;
    bool holds_up_client;

    /* A request to schedule a message, with the message left out. */
    struct buffer request;
    struct amqp_enclosure enclosure;
    size_t enclosed_left;
};

/* The `part` of a link on which the client sends messages, and of one on which it sends requests. */
void inflow_take_message(struct amqp_link *wire, const struct amqp_arrival *arrival);
void inflow_take_request(struct amqp_link *wire, const struct amqp_arrival *arrival);

/* Takes the link's, if it has one, for the caller to free. It may outlast the link. */
struct inflow *inflow_take_over(struct link *link);
/* After the last part. The results borrow from the inflow. In the request, the head takes the message's place. */
enum status inflow_finish_message(struct inflow *inflow, struct incoming_message *message, struct error *error);
enum status inflow_finish_request(struct inflow *inflow, struct bytes *request, struct error *error);

/* Takes NULL. */
void inflow_free(struct inflow *inflow);
