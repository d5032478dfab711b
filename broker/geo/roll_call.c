#include "broker/geo/roll_call.h"

#include "broker/geo/envoy.h"
#include "broker/geo/shipper.h"
#include "broker/geo/syphon.h"

enum { FIRST_POLL_MS = 10 };

struct present {
    uint32_t group;
    UT_hash_handle hh;
};

static bool is_present(const struct roll_call *roll, uint32_t group)
{
    struct present *present;
    HASH_FIND(hh, roll->present, &group, sizeof group, present);
    return present != NULL;
}

void roll_call_start(struct roll_call *roll, struct border *border, const struct pairing *pairing, bool drains)
{
    uint64_t now_ms = scheduler_now_ms(border->host->scheduler);
    *roll = (struct roll_call){.number = platform_random_u64(border->host->platform) | 1,
                               .version = pairing->version,
                               .catalog_version = border->catalog->version,
                               .last_group = border->catalog->last_group,
                               .drains = drains,
                               .started_ms = now_ms,
                               .next_poll_ms = now_ms};
}

static void count_done(struct roll_call *roll, const struct name_space *space)
{
    roll->figures.partitions = roll->figures.done = 0;
    for (const struct entity *entity = space->entities; entity != NULL; entity = entity->by_name.next) {
        for (size_t i = 0; i < entity->partition_count && entity->id <= roll->last_group; i++) {
            roll->figures.partitions++;
            roll->figures.done += is_present(roll, entity->partitions[i].group);
        }
    }
}

bool roll_call_review(struct roll_call *roll, struct border *border, const struct pairing *pairing)
{
    struct peers *peers = &border->host->peers;
    uint64_t now_ms = scheduler_now_ms(peers->scheduler), spent_ms = now_ms - roll->started_ms;
    count_done(roll, catalog_namespace(border->catalog, pairing->namespace_id));
    if (roll->figures.done == roll->figures.partitions || spent_ms >= ROLL_CALL_MS)
        return true;
    if (now_ms < roll->next_poll_ms)
        return false;
    roll->next_poll_ms = now_ms + FIRST_POLL_MS + spent_ms / 2;
    roll->polled = (struct roll_figures){0};
    roll->poll++;
    for (uint32_t node = 0; (node = peers_next_alive(peers, 0, node)) != 0;) {
        struct buffer *parcel = parcel_begin(peers, node, EVERY_SLOT, PARCEL_ROLL_CALL);
        buffer_put_varint(parcel, pairing->namespace_id);
        buffer_put_u64(parcel, roll->number);
        buffer_put_varint(parcel, roll->version);
        buffer_put_varint(parcel, roll->poll);
        buffer_put_u8(parcel, roll->drains);
        parcel_end(peers, node);
    }
    return false;
}

void roll_call_take_answer(struct roll_call *roll, struct reader *reader)
{
    uint64_t number = reader_u64(reader), poll = reader_varint(reader);
    uint64_t lag_ms = reader_varint(reader), copied_bytes = reader_varint(reader), stranded = reader_varint(reader);
    if (number != roll->number)
        return;
    if (poll == roll->poll) {
        roll->figures.lag_ms = MAX(roll->figures.lag_ms, lag_ms);
        roll->polled.copied_bytes += copied_bytes;
        roll->polled.stranded += stranded;
        roll->figures.copied_bytes = MAX(roll->figures.copied_bytes, roll->polled.copied_bytes);
        roll->figures.stranded = MAX(roll->figures.stranded, roll->polled.stranded);
    }
    while (reader_has_more(reader)) {
        uint32_t group = reader_varint32(reader);
        uint64_t recovered = reader_varint(reader), set_aside = reader_varint(reader);
        if (is_present(roll, group))
            continue;
        struct present *present = NEW(struct present);
        present->group = group;
        HASH_ADD(hh, roll->present, group, sizeof present->group, present);
        roll->syphoned.recovered += recovered;
        roll->syphoned.set_aside += set_aside;
    }
}

void roll_call_end(struct roll_call *roll)
{
    struct present *present = roll->present;
    HASH_CLEAR(hh, roll->present);
    while (present != NULL) {
        struct present *following = present->hh.next;
        free(present);
        present = following;
    }
    roll->number = 0;
}

static bool has_shipped(struct twin *twin, uint64_t number, uint64_t version)
{
    const struct standing *standing = &twin->standing;
    if (standing->terms.version != version || !standing_serves(standing))
        return false;
    if (twin->roll_call != number) {
        twin->roll_call = number;
        twin->roll_position = standing->position;
    }
    return standing->role == TWIN_ALONE || (!shipper_is_stranded(twin) && twin->acknowledged >= twin->roll_position);
}

void roll_call_answer(struct border *border, uint32_t node, struct reader *reader)
{
    uint64_t namespace_id = reader_varint(reader), number = reader_u64(reader), version = reader_varint(reader);
    uint64_t poll = reader_varint(reader);
    bool drains = reader_u8(reader) != 0;
    struct roll_figures figures = {0};
    struct buffer done = {0};
    for (struct twin *twin = border->twins; twin != NULL; twin = twin->hh.next) {
        struct syphon_counts counts = {0};
        if (twin->namespace_id != namespace_id)
            continue;
        if (drains)
            twin_drain(twin);
        figures.lag_ms = MAX(figures.lag_ms, twin_lag_ms(twin));
        figures.copied_bytes += shipper_copied_bytes(twin);
        figures.stranded += shipper_is_stranded(twin);
        if (syphon_result(twin, &counts) || has_shipped(twin, number, version)) {
            buffer_put_varint(&done, twin->group);
            buffer_put_varint(&done, counts.recovered);
            buffer_put_varint(&done, counts.set_aside);
        }
    }
    struct buffer *parcel = parcel_begin(&border->host->peers, node, FIRST_SLOT, PARCEL_ENVOY);
    buffer_put_varint(parcel, namespace_id);
    buffer_put_u8(parcel, ENVOY_PRESENT);
    buffer_put_u64(parcel, number);
    const uint64_t numbers[] = {poll, figures.lag_ms, figures.copied_bytes, figures.stranded};
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
        buffer_put_varint(parcel, numbers[i]);
    buffer_put(parcel, buffer_bytes(&done));
    parcel_end(&border->host->peers, node);
    buffer_free(&done);
}
