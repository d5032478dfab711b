/* What a client's frames say (sections 2.7 and 5.3.3), as far as a server needs it. All of it borrows the frame. */
#pragma once

#include "proto/amqp/descriptor.h"

enum amqp_send_mode { AMQP_SEND_UNSETTLED = 0, AMQP_SEND_SETTLED = 1, AMQP_SEND_MIXED = 2 };

struct amqp_optional {
    bool present;
    uint32_t value;
};

struct amqp_sasl_init {
    struct bytes mechanism, response, hostname;
};

struct amqp_open {
    struct bytes container, hostname;
    struct amqp_value properties;
    uint32_t frame_bytes_max;
    uint32_t idle_timeout_ms; /* 0 for none */
};

struct amqp_detach {
    uint32_t handle;
    bool closed;
};

struct amqp_begin {
    uint32_t next_outgoing_id;
    uint32_t incoming_window;
};

struct amqp_attach {
    struct bytes name;
    uint32_t handle;
    bool client_receives;
    uint8_t send_mode; /* an enum amqp_send_mode */
    uint8_t receive_mode;
    struct amqp_value source, target; /* described values, or nulls */
    uint32_t initial_delivery_count;
    struct amqp_value properties;
};

/* Indexes for `amqp_terminus_get`. From the distribution mode on, they are one side's alone. */
enum amqp_terminus_field {
    TERMINUS_ADDRESS = 0,
    TERMINUS_DURABLE = 1,
    TERMINUS_DYNAMIC = 4,
    TERMINUS_DISTRIBUTION_MODE = 6,
    TERMINUS_FILTER = 7,
    SOURCE_CAPABILITIES = 10,
    TARGET_CAPABILITIES = 6,
};

static inline struct amqp_value amqp_terminus_get(struct amqp_value terminus, enum amqp_terminus_field field)
{
    return amqp_list_get(amqp_undescribed(terminus), field);
}

/* The txn-id that a transfer or disposition names. A copy, since it may come in the first of many frames. */
struct amqp_transaction_id {
    bool present;
    uint8_t size;
    uint8_t bytes[32]; /* the most that section 4.5.7 allows; the rest of a longer one is cut off */
};

struct amqp_transaction_id amqp_transaction_id_of(struct amqp_value binary);
/* Not `present` unless the state is a transactional one. */
struct amqp_transaction_id amqp_state_transaction(struct amqp_value state);
/* What a transactional state holds; any other state as it is. */
struct amqp_value amqp_state_outcome(struct amqp_value state);

struct amqp_flow {
    uint32_t next_incoming_id;
    uint32_t incoming_window;
    struct amqp_optional handle, delivery_count, link_credit;
    bool drain, echo;
};

struct amqp_transfer {
    uint32_t handle;
    struct amqp_optional delivery_id;
    uint32_t format;
    bool settled, more, aborted;
    struct amqp_value state;
    struct bytes payload;
};

struct amqp_disposition {
    bool client_receives;
    uint32_t first, last;
    bool settled;
    struct amqp_value state;
};

struct amqp_performative {
    enum amqp_code code;
    union {
        struct amqp_sasl_init sasl_init;
        struct amqp_open open;
        struct amqp_begin begin;
        struct amqp_attach attach;
        struct amqp_flow flow;
        struct amqp_transfer transfer;
        struct amqp_disposition disposition;
        struct amqp_detach detach;
    };
};

/* Validates and reads a frame's body. RB_PROTOCOL names the field at fault. */
enum status amqp_performative_read(struct bytes body, struct amqp_performative *performative, struct error *error);
