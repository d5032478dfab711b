/* A rule keeps its parameters and properties as AMQP values. Both APIs spell one as a type of XML Schema and a text:
 * string, int, long, double, boolean, dateTime or duration. */
#pragma once

#include "proto/amqp/value.h"

/* Appends the AMQP value. RB_INVALID for an unknown type, or a text that is not of the type. */
enum status rule_value_parse(const char *type, struct bytes text, struct buffer *encoded, struct error *error);

/* Appends the text and returns the type. A rule that came over AMQP may hold other types: a number gets the nearest
 * type, and anything else becomes a string. */
const char *rule_value_format(struct amqp_value value, struct buffer *text);
