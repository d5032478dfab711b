/* Takes the place of base/release.c in `raftbus_next`, the build that the tests upgrade to. */
#include "base/release.h"

const struct release RELEASE = {.number = {99, 0, 0}, .oldest = 1, .newest = 2};
