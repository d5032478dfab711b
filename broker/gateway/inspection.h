/* Asks all of an entity's partitions at once for their counts, and for the version of the catalog that they obey. */
#pragma once

#include "broker/gateway/manage.h"

/* Finishes when every partition obeys at least that version, or the entity is gone. */
void inspection_await_version(struct gateway *gateway, uint64_t entity, uint64_t version, struct call *call);
