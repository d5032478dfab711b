/* The state machine of one partition of an entity. */
#pragma once

#include "broker/catalog/catalog.h"
#include "broker/machine/machine.h"

extern const struct machine_class PARTITION_MACHINE;

/* For the leader, in a query. The catalog version of the settings that the partition obeys; 0 before it has any. */
uint64_t partition_configured_version(struct state *state);
/* The content of a COMMAND_CONFIGURE. */
void partition_write_configuration(struct buffer *command, const struct entity *entity, uint32_t group);
