/* A subscription's rule as the SDKs send it, which is a map, and as they read it, which is a described list. */
#pragma once

#include "broker/filter/rule.h"
#include "proto/amqp/value.h"

/* Sets all but the name, and borrows from `description`. It checks only types: RB_INVALID. */
enum status rule_from_amqp(struct amqp_value description, struct rule *rule, struct error *error);

/* The list has no place for SQL parameters, so they are left out. */
void rule_to_amqp(struct buffer *out, const struct rule *rule, uint64_t created_ms);
