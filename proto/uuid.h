/* A UUID's two byte orders. */
#pragma once

#include "base/common.h"

/* Converts between the order of RFC 4122 and that of a .NET Guid, whose first three fields are little-endian. The
 * SDKs expect a delivery tag to be the lock token in Guid order. */
void uuid_swap_guid_order(uint8_t bytes[16]);
