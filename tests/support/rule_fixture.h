/* Messages and rules for the tests of filters, written as text.
 *
 * A list of values is "name=TYPE:text|name=TYPE:text". The types are s(tring), y (symbol), b(ool), i(nt), l(ong),
 * u(long), d(ouble), t(imestamp), p (a duration in ticks), and x for any AMQP encoding in hexadecimal. */
#pragma once

#include "broker/filter/router.h"
#include "broker/filter/rule.h"

struct rule_fixture {
    struct router *router;
    struct buffer message;
    struct route_facts facts; /* sequence 7, enqueued at 1,000,000 ms, to live for an hour */
    uint64_t seed;
};

/* For cmocka's set-up and tear-down: the state is a `struct rule_fixture`. */
int rule_fixture_open(void **state);
int rule_fixture_close(void **state);
#define RULE_TEST(test) cmocka_unit_test_setup_teardown(test, rule_fixture_open, rule_fixture_close)

uint32_t rule_fixture_draw(struct rule_fixture *fixture, uint32_t end);

/* Replace the buffer's content with one encoded value, or with a map of a list of them (nothing for NULL). */
struct bytes encode_value(struct buffer *out, const char *typed);
struct bytes encode_map(struct buffer *out, const char *values);

/* Names that start with "x-opt-" are annotations, and "#3" is the field of that index in the properties section. */
void rule_fixture_message(struct rule_fixture *fixture, const char *values);
/* Named "r". A NULL filter is the true one; a NULL action is none. */
struct rule sql_rule(const char *filter, const char *action);
void rule_fixture_add(struct rule_fixture *fixture, uint32_t subscription, uint64_t id, struct rule rule);
struct route rule_fixture_route(struct rule_fixture *fixture);
/* Routes through this rule alone. Returns its copy, or NULL. */
const struct route_copy *rule_fixture_try(struct rule_fixture *fixture, struct rule rule);
