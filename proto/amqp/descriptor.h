/* The described types that the specification defines. */
#pragma once

#include "proto/amqp/value.h"

enum amqp_code {
    AMQP_UNKNOWN_CODE = 0,
    AMQP_OPEN = 0x10,
    AMQP_BEGIN = 0x11,
    AMQP_ATTACH = 0x12,
    AMQP_FLOW = 0x13,
    AMQP_TRANSFER = 0x14,
    AMQP_DISPOSITION = 0x15,
    AMQP_DETACH = 0x16,
    AMQP_END = 0x17,
    AMQP_CLOSE = 0x18,
    AMQP_ERROR = 0x1d,
    AMQP_RECEIVED = 0x23,
    AMQP_ACCEPTED = 0x24,
    AMQP_REJECTED = 0x25,
    AMQP_RELEASED = 0x26,
    AMQP_MODIFIED = 0x27,
    AMQP_SOURCE = 0x28,
    AMQP_TARGET = 0x29,
    AMQP_COORDINATOR = 0x30,
    AMQP_DECLARE = 0x31,
    AMQP_DISCHARGE = 0x32,
    AMQP_DECLARED = 0x33,
    AMQP_TRANSACTIONAL_STATE = 0x34,
    AMQP_SASL_MECHANISMS = 0x40,
    AMQP_SASL_INIT = 0x41,
    AMQP_SASL_OUTCOME = 0x44,
    AMQP_HEADER = 0x70,
    AMQP_DELIVERY_ANNOTATIONS = 0x71,
    AMQP_MESSAGE_ANNOTATIONS = 0x72,
    AMQP_PROPERTIES = 0x73,
    AMQP_APPLICATION_PROPERTIES = 0x74,
    AMQP_BODY_DATA = 0x75,
    AMQP_BODY_SEQUENCE = 0x76,
    AMQP_BODY_VALUE = 0x77,
    AMQP_FOOTER = 0x78,
};

/* The code of a described value, whether its descriptor is a number or a name. AMQP_UNKNOWN_CODE for anything that is
 * not listed above. */
enum amqp_code amqp_code_of(struct amqp_value described);
