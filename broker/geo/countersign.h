/* In sync mode a change to a namespace is acknowledged only when the secondary's catalog has committed it too, as its
 * tidings tell. So a key that was revoked does not come back with a forced promotion. */
#pragma once

#include "broker/geo/border.h"

/* For the border's `change_detour`. */
void countersign_await(struct change_detour *detour, uint64_t namespace_id, uint64_t version, struct call *call);
