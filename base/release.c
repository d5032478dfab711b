/* Nothing else belongs here: the tests link a second program with this one file replaced. */
#include "base/release.h"

const struct release RELEASE = {.number = {RAFTBUS_RELEASE}, .oldest = 1, .newest = 1};
