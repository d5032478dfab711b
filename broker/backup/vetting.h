/* Checks that a partition's export is a state that the machine could have made, as far as the machine relies on that.
 * Anyone can give a file right checksums, and a node that met a lock without its message would stop at every start.
 *
 * It sees each item once. Its memory grows with the partition's sessions and with the gaps between its sequence
 * numbers, not with its messages. */
#pragma once

#include "broker/catalog/catalog.h"
#include "storage/state/export.h"

/* The catalog has that group, has passed `topology_vet`, and is borrowed. */
struct vetting *vetting_new(const struct catalog *catalog, uint32_t group);
/* Takes NULL. */
void vetting_free(struct vetting *vetting);

/* RB_CORRUPT names the entity and the fault. Most faults show only at the end. */
enum status vetting_add(struct vetting *vetting, const struct export_item *item, struct error *error);
/* After the last item: whether records name that lane although it does not exist. */
bool vetting_lane_has_vanished(const struct vetting *vetting, uint32_t number);
enum status vetting_finish(struct vetting *vetting, struct error *error);
