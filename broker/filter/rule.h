/* One rule of a subscription, as clients describe it and as it is stored. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#define RULE_DEFAULT_NAME "$Default"
/* The SQL filter of a rule with this name is a JMS message selector. */
#define RULE_SELECTOR_NAME "$Selector"
/* A duration has no AMQP type. As .NET sends it, it is a long of 100 ns ticks, described by this symbol. */
#define RULE_DURATION_DESCRIPTOR "com.microsoft:timespan"

enum {
    RULE_NAME_LENGTH_MAX = 50,
    RULE_SQL_LENGTH_MAX = 1024,
    RULE_ACTION_STEPS_MAX = 32,
    RULE_VALUES_BYTES_MAX = 64 * 1024, /* of one set of parameters, or of a correlation filter */
    RULE_SET_RULES_MAX = 2000,         /* of rules that replace a subscription's in one step */
    RULE_SET_BYTES_MAX = 192 * 1024,
};

/* The numbers are stored. */
enum filter_kind { FILTER_TRUE = 0, FILTER_FALSE = 1, FILTER_SQL = 2, FILTER_CORRELATION = 3 };

/* In the order of both the AMQP list and the XML. The numbers are stored. */
enum correlation_field {
    CORRELATION_CORRELATION_ID,
    CORRELATION_MESSAGE_ID,
    CORRELATION_TO,
    CORRELATION_REPLY_TO,
    CORRELATION_LABEL,
    CORRELATION_SESSION_ID,
    CORRELATION_REPLY_TO_SESSION_ID,
    CORRELATION_CONTENT_TYPE,
    CORRELATION_FIELD_COUNT,
};

struct rule_sql {
    struct bytes text;
    struct bytes parameters; /* an encoded AMQP map from "@name" to a simple value; empty if there are none */
};

/* Borrows all its bytes. All zeros with a name is a rule that takes every message. */
struct rule {
    struct bytes name;
    enum filter_kind filter;
    struct rule_sql sql;                          /* FILTER_SQL */
    struct bytes fields[CORRELATION_FIELD_COUNT]; /* FILTER_CORRELATION: text, and no condition if empty */
    struct bytes properties; /* FILTER_CORRELATION: an encoded AMQP map from name to simple value, or empty */
    bool has_action;
    struct rule_sql action;
};

/* Checks the name, the limits, the syntax and the parameters. Any bytes are safe to check.
 * RB_QUOTA for a rule past a limit, else RB_INVALID, with Azure's text where that is known. */
enum status rule_check(const struct rule *rule, struct error *error);
/* Whether its action sets sys.SessionId. */
bool rule_sets_session(const struct rule *rule);

/* The stored form, which tells its own end. Leaves out what the filter's kind does not use. */
void rule_write(struct buffer *out, const struct rule *rule);
/* The rule borrows from the reader's bytes. Fails the reader, and returns false, on anything else than a rule. */
bool rule_read(struct reader *reader, struct rule *rule);
