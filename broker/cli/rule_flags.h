/* A rule as people type and read it. */
#pragma once

#include "broker/cli/invocation.h"

/* Adds to `rule` the members that the invocation's flags ask for, as the API takes them. */
enum status rule_flags_parse(const struct invocation *invocation, json_object *rule, struct error *error);
/* Appends the flags that would make this rule from the API. */
void rule_flags_summarise(struct buffer *out, json_object *rule);
