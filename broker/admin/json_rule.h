/* A rule in JSON: {"filter": {"type": "sql", "expression": ..., "parameters": {...}}, "action": {"expression": ...}} */
#pragma once

#include "broker/admin/json.h"
#include "broker/admin/target.h"

/* Each list ends with NULL. */
extern const char *const RULE_JSON_KEYS[];
extern const char *const CORRELATION_JSON_KEYS[]; /* the fields come first, in the order of correlation_field */

/* Adds the members "filter" and, if it has one, "action". */
void rule_to_json(json_object *described, const struct rule *rule);
/* The draft borrows from `given`. RB_INVALID for the wrong shape; the catalog checks the rule itself. */
enum status rule_from_json(json_object *given, struct bytes name, struct draft *draft, struct error *error);
