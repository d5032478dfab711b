/* The broker's failures in the words that the SDKs understand. */
#pragma once

#include "proto/amqp/fault.h"

struct amqp_fault fault_of(const struct error *error);
/* For the reply to a request. */
int32_t fault_status_code(enum status code);
