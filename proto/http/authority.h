/* A host with perhaps a port, as the headers Host and Origin have it. */
#pragma once

#include "base/bytes.h"

/* Of an origin, such as "http://localhost:80". Empty for "null". */
struct bytes http_authority_of(struct bytes origin);
/* It is localhost, a name below that, or a loopback address: one that no site can have. */
bool http_authority_is_local(struct bytes authority);
/* It is local, any IP address, a name without a dot, or one below .internal or .local. No site can have those either,
 * since the public DNS holds none of them. */
bool http_authority_is_private(struct bytes authority);
