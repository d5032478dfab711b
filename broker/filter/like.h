/* LIKE: `%` is any run of characters without a line feed, and `_` is any one character. */
#pragma once

#include "broker/filter/work.h"

/* The first character of `escape`, if it has one, makes the pattern's next character literal.
 * False if the work runs out. */
bool like_match(struct work *work, struct bytes text, struct bytes pattern, struct bytes escape, bool *matches);
