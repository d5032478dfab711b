/* What a receiver's disposition asks of the broker. */
#pragma once

#include "broker/model/message.h"
#include "proto/amqp/descriptor.h"

struct verdict {
    enum settlement settlement;
    enum amqp_code answer; /* on success; the Java SDK needs the outcome that it sent */
    struct buffer amendments;
};

/* `state` is a validated delivery state, transactional or not, or a null. The caller frees the amendments, after a
 * failure too. RB_INVALID, RB_TOO_LARGE. */
enum status verdict_read(struct amqp_value state, struct verdict *verdict, struct error *error);
