/* What this build is, and which versions of the cluster it can take part in. One version covers all that nodes send
 * and store. docs/architecture.md says how to add one. */
#pragma once

#include <stdio.h>

#include "base/common.h"

struct release {
    uint8_t number[3];      /* major, minor, patch */
    uint8_t oldest, newest; /* versions */
};

extern const struct release RELEASE;

struct release_text {
    char text[sizeof "255.255.255"];
};

static inline struct release_text release_format(const struct release *release)
{
    struct release_text name;
    snprintf(name.text, sizeof name.text, "%d.%d.%d", release->number[0], release->number[1], release->number[2]);
    return name;
}
