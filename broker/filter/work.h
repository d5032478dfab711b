/* What one rule may spend on one message. Work is counted, not timed, so that every replica stops at the same point.
 * A unit is about one byte compared or copied. Whatever is allocated is paid for, so this bounds memory too. */
#pragma once

#include "base/error.h"
#include "broker/filter/arena.h"

struct work {
    size_t left;
    struct arena arena; /* for values that last as long as the rule runs */
    struct error error; /* why it failed */
};

#define work_fail(work, ...) (error_set(&(work)->error, RB_INVALID, __VA_ARGS__), false)
#define work_overflow(work, ...) (error_set(&(work)->error, RB_TOO_LARGE, __VA_ARGS__), false)

static inline bool work_spend(struct work *work, size_t units)
{
    bool affordable = units <= work->left;
    work->left -= MIN(units, work->left);
    return affordable || work_fail(work, "The rule needs more work for this message than is allowed.");
}
