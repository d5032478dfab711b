/* How a partition learns what the catalog says of its entity. The leader proposes what has changed since the version
 * in force, as one command or, if that is a lot, several. Applying an item twice, or from an older base, does no harm.
 *
 *     OWN_DESCRIPTION | base version | version | item... */
#pragma once

#include "broker/partition/records.h"

enum description_item {
    ITEM_LANE = 1,       /* lane | sized policy */
    ITEM_RULE = 2,       /* lane | id | sized rule */
    ITEM_RULES_LEFT = 3, /* lane | count | id...: its other rules up to this version are gone */
    ITEM_LANES_LEFT = 4, /* last lane | count | lane...: likewise */
    ITEM_ENTITY = 5,     /* group | index | kind: 1 | last lane | quotas; comes last, and brings the version in force */
    ITEM_SUCCESSION = 6, /* 0: the entity began in another region, and its messages were not copied to here */
};

void description_apply(struct partition *partition, struct reader *reader);
/* Removes some of what a deleted lane held. */
void description_purge_lane(struct partition *partition, uint32_t number);
