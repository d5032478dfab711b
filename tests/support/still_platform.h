/* A platform whose clock moves only when the test sets it, with seeded randomness and no log. */
#pragma once

#include "base/platform.h"

struct still_platform {
    struct platform platform;
    uint64_t now_ms, random;
};

void still_platform_init(struct still_platform *still);
