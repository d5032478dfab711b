/* Runs a rule's action, which changes nothing but yields the amendments of the rule's copy. */
#pragma once

#include "broker/filter/view.h"

/* Sets the copy's amendments, which lie in the view's arena, and what they mean for its queue. On failure the work
 * holds the error, and the copy keeps what the earlier steps did, unless no work is left to pay for that. */
bool action_run(const struct node *steps, struct bytes rule_name, struct view *view, struct work *work,
                struct route_copy *copy);
