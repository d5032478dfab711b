#include "replication/replica.h"

struct buffer *repair_note_begin(struct host *host, uint32_t group, uint32_t node, enum repair_note kind)
{
    struct buffer *parcel = parcel_begin(&host->peers, node, slot_of_group(group), PARCEL_REPAIR);
    buffer_put_varint(parcel, group);
    buffer_put_u8(parcel, (uint8_t)kind);
    return parcel;
}

void repair_receive(struct group *group, uint32_t node, struct reader reader)
{
    switch (reader_u8(&reader)) {
    case REPAIR_BODIES_WANTED:
        mend_receive_wanted(group, node, reader);
        break;
    case REPAIR_BODIES:
        mend_receive_bodies(group, reader);
        break;
    case REPAIR_PLEA:
        succession_receive_plea(group, node, reader);
        break;
    case REPAIR_SUCCESSOR:
        succession_receive_successor(group, reader);
        break;
    case REPAIR_SCRUB_WANTED:
        compare_receive_wish(group, node);
        break;
    case REPAIR_SCRUB:
        scrub_receive_order(group, node, reader);
        break;
    case REPAIR_DIGEST:
        compare_receive_digest(group, reader);
        break;
    case REPAIR_DIFFERS:
        compare_receive_verdict(group, reader);
        break;
    default:
        break;
    }
}

struct repair_status host_repair_status(struct host *host)
{
    struct repair_status status = {.unverified = host->scrubber.wanted_count};
    for (struct group *group = NULL; (group = host_next_group(host, group)) != NULL;) {
        status.condemned += !group_is_sound(group);
        status.mending += group_is_sound(group) && state_next_damage(&group->state) != 0;
        status.stuck += mend_is_stuck(group);
        status.disputed += group->leading && group->repair.disputed;
    }
    return status;
}
