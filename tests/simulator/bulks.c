#include "tests/simulator/bulks.h"

#include <xxhash.h>

#include "tests/simulator/letter.h"

struct reading {
    struct world *world;
    uint32_t node;
    struct bulk *bulk;
    uint64_t seed;
    struct call more;
    struct world_watcher watcher;
};

static uint8_t byte_at(uint64_t seed, uint64_t offset)
{
    return (uint8_t)((seed + offset) * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

struct incoming_message bulks_upload(struct gateway *gateway, struct address address, const struct address *via,
                                     const struct transaction *transaction, struct bytes letter)
{
    uint64_t size = letter_bulk_bytes(letter), seed = XXH3_64bits(letter.data, letter.size);
    struct bulk *bulk = size > 0 ? bulk_start(gateway, address, via, transaction, letter) : NULL;
    while (bulk_size(bulk) < size) {
        uint8_t piece[SMALL_PIECE_BYTES];
        for (size_t i = 0; i < sizeof piece; i++)
            piece[i] = byte_at(seed, bulk_size(bulk) + i);
        bulk_append(bulk, bytes_of(piece, MIN(sizeof piece, size - bulk_size(bulk))));
    }
    return (struct incoming_message){letter, bulk};
}

static void end_reading(struct reading *reading)
{
    reading->world->bulks_being_read--;
    reading->world->bulks_read += bulk_unread(reading->bulk) == 0;
    call_cancel(&reading->more);
    bulk_release(reading->bulk);
    world_unwatch(&reading->watcher);
    free(reading);
}

/* In uneven bites, as a socket takes them. */
static void read_on(struct call *call, const struct error *failure)
{
    (void)failure;
    struct reading *reading = CONTAINER_OF(call, struct reading, more);
    struct bulk *bulk = reading->bulk;
    while (bulk_unread(bulk) > 0 && bulk_failure(bulk) == NULL) {
        struct bytes next = bulk_peek(bulk);
        if (next.size == 0) {
            bulk_await(bulk, call);
            return;
        }
        next.size = MIN(next.size, 2 * SMALL_PIECE_BYTES / 3);
        for (uint64_t i = 0, offset = bulk_size(bulk) - bulk_unread(bulk); i < next.size; i++)
            if (next.data[i] != byte_at(reading->seed, offset + i))
                timeline_fail(&reading->world->timeline, "byte %" PRIu64 " of a bulk is wrong", offset + i);
        bulk_consume(bulk, next.size);
    }
    end_reading(reading);
}

static void on_stopping(struct world_watcher *watcher, uint32_t node)
{
    struct reading *reading = CONTAINER_OF(watcher, struct reading, watcher);
    if (node == reading->node)
        end_reading(reading);
}

void bulks_check(struct world *world, uint32_t node, const struct outgoing_message *message)
{
    if (bulk_size(message->bulk) != letter_bulk_bytes(message->encoded))
        timeline_fail(&world->timeline, "letter %" PRIu64 " has a bulk of %" PRIu64 " bytes",
                      letter_serial(message->encoded), bulk_size(message->bulk));
    if (message->bulk == NULL)
        return;
    struct reading *reading = NEW(struct reading);
    *reading = (struct reading){.world = world,
                                .node = node,
                                .bulk = bulk_retain(message->bulk),
                                .seed = XXH3_64bits(message->encoded.data, message->encoded.size),
                                .more.done = read_on,
                                .watcher.stopping = on_stopping};
    world->bulks_being_read++;
    world_watch(world, &reading->watcher);
    read_on(&reading->more, NULL);
}

static bool none_is_being_read(void *world)
{
    return ((const struct world *)world)->bulks_being_read == 0;
}

void bulks_await(struct world *world)
{
    if (!world_run_until(world, 300 * SECOND_MS, none_is_being_read, world))
        timeline_fail(&world->timeline, "a bulk is never read to its end");
}
