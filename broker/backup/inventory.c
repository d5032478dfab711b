#include "broker/backup/inventory.h"

#include "broker/backup/vetting.h"
#include "broker/catalog/edit.h"
#include "broker/catalog/pairing.h"
#include "broker/partition/outbox.h"
#include "storage/state/export.h"

/* Partitions whose numbers were skipped within a minute of each other were recovered together. */
static const uint64_t ONE_RECOVERY_NUMBERS = (uint64_t)60 * 1000 * NUMBERS_PER_MS_MAX;

void holdings_add(struct holdings *sum, const struct holdings *part)
{
    sum->active += part->active;
    sum->deferred += part->deferred;
    sum->scheduled += part->scheduled;
    sum->dead_lettered += part->dead_lettered;
    sum->transferring += part->transferring;
    sum->sessions += part->sessions;
    sum->remembered_ids += part->remembered_ids;
    sum->body_bytes += part->body_bytes;
}

void inventory_free(struct inventory *inventory)
{
    struct stocked_partition *partition, *next_partition;
    HASH_ITER (hh, inventory->partitions, partition, next_partition) {
        HASH_DEL(inventory->partitions, partition);
        vetting_free(partition->vetting);
        free(partition);
    }
    struct stocked_stream *stream, *next_stream;
    HASH_ITER (hh, inventory->streams, stream, next_stream) {
        HASH_DEL(inventory->streams, stream);
        free(stream);
    }
    topology_free(&inventory->topology);
}

static struct stocked_partition *find_partition(const struct inventory *inventory, uint32_t group)
{
    struct stocked_partition *partition;
    HASH_FIND(hh, inventory->partitions, &group, sizeof group, partition);
    return partition;
}

struct holdings inventory_holdings(const struct inventory *inventory, const struct entity *entity)
{
    struct holdings sum = {0};
    for (size_t i = 0; i < entity->partition_count; i++)
        holdings_add(&sum, &find_partition(inventory, entity->partitions[i].group)->holdings);
    return sum;
}

bool inventory_lacks_entities(const struct name_space *space)
{
    return space->pairing != NULL && !pairing_is_primary(space->pairing);
}

static struct stocked_stream *stream_between(struct inventory *inventory, uint32_t source, uint32_t target)
{
    struct stocked_stream wanted = {.ends = {source, target}}, *stream;
    HASH_FIND(hh, inventory->streams, &wanted.ends, sizeof wanted.ends, stream);
    if (stream != NULL)
        return stream;
    stream = NEW(struct stocked_stream);
    *stream = wanted;
    HASH_ADD(hh, inventory->streams, ends, sizeof stream->ends, stream);
    return stream;
}

/* From the lane's figures, which leave out what is purged and not yet reaped. */
static void count_messages(struct holdings *holdings, struct reader *value)
{
    struct lane lane;
    lane_read(value, &lane);
    holdings->active += lane.counts[SUBQUEUE_MAIN] - lane.deferred;
    holdings->deferred += lane.deferred;
    holdings->scheduled += lane.scheduled;
    holdings->dead_lettered += lane.counts[SUBQUEUE_DEAD_LETTER] + lane.counts[SUBQUEUE_TRANSFER_DEAD_LETTER];
}

/* A partition's cut comes after the catalog was read, so it may know of a subscription's creation or deletion that the
 * catalog does not. Either way the backup is without that subscription, and its number stays used. */
static void note_lane(struct catalog *catalog, uint32_t group, uint32_t lane, struct reader *value)
{
    struct entity *topic = catalog_edit_entity(catalog, catalog_group_entity(catalog, group)->id);
    struct subscription *subscription = catalog_edit_subscription(topic, lane);
    struct policy policy;
    policy_read(value, &policy);
    topic->last_subscription = MAX(topic->last_subscription, lane);
    if (subscription != NULL && policy.deleted)
        catalog_remove_subscription(catalog, topic, subscription);
}

/* An alias that names nothing belongs to a deleted entity, or to one that is newer than the catalog. */
static uint32_t neighbour(const struct inventory *inventory, const struct stocked_partition *partition, uint32_t alias)
{
    const struct catalog *catalog = &inventory->topology.catalog;
    return alias > catalog->last_group
               ? alias
               : catalog_alias_group(catalog_group_entity(catalog, partition->group)->space, alias);
}

static void note_item(struct inventory *inventory, struct stocked_partition *partition, const struct export_item *item)
{
    struct reader value = reader_of(item->value);
    uint32_t owner = key_owner(&item->key);
    switch (item->key.bytes[0]) {
    case KIND_LANE:
        count_messages(&partition->holdings, &value);
        break;
    case KIND_SESSION:
        partition->holdings.sessions++;
        break;
    case KIND_SEEN:
        partition->holdings.remembered_ids++;
        break;
    case KIND_POLICY:
        note_lane(&inventory->topology.catalog, partition->group, owner, &value);
        break;
    case KIND_OUTBOX:
        partition->holdings.transferring++;
        stream_between(inventory, partition->group, neighbour(inventory, partition, owner))->waiting++;
        break;
    case KIND_OUTBOX_STREAM:
        if (owner == FIRST_NUMBER_STREAM)
            partition->skipped_to = reader_varint(&value);
        else
            stream_between(inventory, partition->group, neighbour(inventory, partition, owner))->issued =
                reader_varint(&value);
        break;
    case KIND_INBOX_STREAM:
        stream_between(inventory, neighbour(inventory, partition, owner), partition->group)->taken =
            reader_varint(&value);
        break;
    default:
        partition->holdings.body_bytes += export_item_is_body(item) ? item->value.size : 0;
    }
}

static enum status out_of_place(struct error *error)
{
    return error_set(error, RB_CORRUPT, "it is malformed or out of place");
}

/* As `note_lane`, for one that was deleted so early that only its outbox items are left. */
static void forget_vanished_lanes(struct catalog *catalog, const struct stocked_partition *partition)
{
    struct entity *topic = catalog_edit_entity(catalog, catalog_group_entity(catalog, partition->group)->id);
    struct subscription *subscription, *next;
    HASH_ITER (by_number, topic->subscriptions, subscription, next)
        if (vetting_lane_has_vanished(partition->vetting, subscription->number))
            catalog_remove_subscription(catalog, topic, subscription);
}

static enum status take_chunk(struct inventory *inventory, const struct frame *frame, struct error *error)
{
    struct stocked_partition *partition = find_partition(inventory, frame->group);
    if (partition == NULL || partition->is_complete)
        return out_of_place(error);
    if (partition->vetting == NULL)
        partition->vetting = vetting_new(&inventory->topology.catalog, frame->group);
    struct reader items = chunk_items(frame->content);
    for (struct export_item item; export_item_read(&items, &item);) {
        if (vetting_add(partition->vetting, &item, error) != RB_OK)
            return error->code;
        note_item(inventory, partition, &item);
    }
    if (items.failed)
        return out_of_place(error);
    if (!frame->is_last)
        return RB_OK;
    forget_vanished_lanes(&inventory->topology.catalog, partition);
    enum status status = vetting_finish(partition->vetting, error);
    vetting_free(partition->vetting);
    partition->vetting = NULL;
    partition->is_complete = true;
    return status;
}

static enum status take_contents(struct inventory *inventory, struct bytes content, struct error *error)
{
    struct catalog *catalog = &inventory->topology.catalog;
    struct reader reader = reader_of(content);
    if (topology_build(&inventory->topology, error) != RB_OK)
        return error->code;
    inventory->created_ms = reader_varint(&reader);
    while (reader_has_more(&reader)) {
        struct entity *left_out = catalog_edit_entity(catalog, reader_varint(&reader));
        if (left_out != NULL)
            catalog_remove_entity(catalog, left_out);
    }
    if (reader.failed || catalog->version == 0)
        return out_of_place(error);
    if (topology_vet(&inventory->topology, error) != RB_OK)
        return error->code;
    for (const struct entity *entity = catalog->entities; entity != NULL; entity = entity->by_id.next) {
        for (size_t i = 0; i < entity->partition_count; i++) {
            struct stocked_partition *partition = NEW(struct stocked_partition);
            partition->group = entity->partitions[i].group;
            HASH_ADD(hh, inventory->partitions, group, sizeof partition->group, partition);
        }
    }
    return RB_OK;
}

static bool is_complete(const struct inventory *inventory)
{
    for (const struct stocked_partition *each = inventory->partitions; each != NULL; each = each->hh.next)
        if (!each->is_complete)
            return false;
    return true;
}

static enum status take_frame(struct inventory *inventory, const struct frame *frame, struct error *error)
{
    bool has_contents = inventory->topology.catalog.version != 0;
    switch (frame->kind) {
    case FRAME_CATALOG:
        buffer_put_sized(&inventory->topology.chunks, frame->content);
        return has_contents ? out_of_place(error) : RB_OK;
    case FRAME_CONTENTS:
        return has_contents ? out_of_place(error) : take_contents(inventory, frame->content, error);
    case FRAME_PARTITION:
        return take_chunk(inventory, frame, error);
    case FRAME_END:
        break;
    }
    return has_contents && is_complete(inventory) ? RB_OK : out_of_place(error);
}

/* The proof of exactly once, which rests on no clock or lease: a target has taken all that its source has let go of,
 * and nothing that its source has yet to issue. A target that is newer than the backup's catalog has taken nothing. */
static bool is_cut_cleanly(const struct inventory *inventory, const struct stocked_stream *stream)
{
    const struct stocked_partition *source = find_partition(inventory, stream->ends.source);
    const struct stocked_partition *target = find_partition(inventory, stream->ends.target);
    if (source == NULL || (target == NULL && stream->ends.target <= inventory->topology.catalog.last_group))
        return true;
    /* Skipped numbers were never issued, and a target that was recovered without its source may have forgotten some. */
    bool may_have_forgotten = target != NULL && target->skipped_to > source->skipped_to + ONE_RECOVERY_NUMBERS;
    return (may_have_forgotten || stream->issued - stream->waiting <= MAX(stream->taken, source->skipped_to)) &&
           stream->taken <= MAX(stream->issued, source->skipped_to);
}

enum status inventory_take(struct inventory *inventory, struct archive *archive, struct backup_link *link,
                           struct error *error)
{
    if (archive_start_reading(archive, error) != RB_OK)
        return error->code;
    struct frame frame;
    do {
        uint64_t start = archive->position;
        if (archive_read(archive, &frame, error) != RB_OK ||
            link->progress(link, "Verifying", archive->position, archive->size, error) != RB_OK)
            return error->code;
        bool is_chunk = frame.kind == FRAME_CATALOG || frame.kind == FRAME_PARTITION;
        if (is_chunk && chunk_check_version(frame.content, error) != RB_OK)
            return error->code;
        if (take_frame(inventory, &frame, error) != RB_OK) {
            error->code = RB_CORRUPT;
            return error_wrap(error, "the backup makes no sense in the part that starts at byte %" PRIu64, start);
        }
    } while (frame.kind != FRAME_END);
    for (const struct stocked_stream *stream = inventory->streams; stream != NULL; stream = stream->hh.next)
        if (!is_cut_cleanly(inventory, stream))
            return error_set(error, RB_CONFLICT, "a message was forwarded across the backup's cut");
    return RB_OK;
}
