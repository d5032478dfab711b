/* One old message must not keep its neighbours on the disk. */
#include "storage/keys.h"
#include "tests/simulator/audit.h"
#include "tests/simulator/scenario.h"

enum { BATCHES = 8, BATCH = 40, SIZE = 500 };

static bool add_size(void *total, struct bytes key, struct bytes value)
{
    (void)key;
    *(size_t *)total += value.size;
    return true;
}

static size_t packed_bytes(struct world *world, uint32_t node)
{
    struct storage *storage = &world->nodes[node].disk.storage;
    struct storage_key from = pack_key(0, 0), to = pack_key(UINT64_MAX, 0);
    struct error error;
    size_t total = 0;
    assert_int_equal(storage->scan(storage, NULL, STORAGE_PACKS, storage_key_bytes(&from), storage_key_bytes(&to),
                                   add_size, &total, &error),
                     RB_OK);
    return total;
}

/* The first message of each batch is dead-lettered, and the rest are completed. */
static void leave_stragglers(struct world *world, uint64_t queue, char texts[BATCHES][SIZE])
{
    for (size_t batch = 0; batch < BATCHES; batch++) {
        struct bytes bodies[BATCH];
        memset(texts[batch], 'a' + (int)batch, SIZE);
        for (size_t i = 0; i < BATCH; i++)
            bodies[i] = bytes_of(texts[batch], SIZE);
        struct operation send = {0};
        start_send(world, 1, queue, bodies, BATCH, &send);
        assert_int_equal(operation_await(world, &send), RB_OK);
    }
    struct inbox inbox;
    inbox_open(&inbox, world, 1, main_queue(queue), RECEIVE_PEEK_LOCK, BATCHES * BATCH);
    assert_true(inbox_await(&inbox, BATCHES * BATCH, 10 * SECOND_MS));
    for (size_t i = 0; i < inbox.taken.count; i++)
        assert_int_equal(client_settle(world, 1, main_queue(queue),
                                       i % BATCH == 0 ? SETTLE_DEAD_LETTER : SETTLE_COMPLETE,
                                       inbox.taken.list[i].token),
                         RB_OK);
    inbox_close(&inbox);
}

static void stragglers_are_moved_and_their_packs_deleted(void **state)
{
    (void)state;
    for (size_t cache_bytes = 16 * KIB; cache_bytes <= 16 * MIB; cache_bytes *= 1024) {
        char texts[BATCHES][SIZE];
        struct world *world = scenario_begin((struct world_options){.limits.cache_bytes = cache_bytes});
        uint64_t queue = client_create_queue(world, 1, "orders", NULL);
        leave_stragglers(world, queue, texts);
        assert_in_range(packed_bytes(world, 1), BATCHES * BATCH * SIZE, SIZE_MAX);

        world_crash(world, 2, CRASH_KILL); /* It forgets that it has released anything. */
        world_start(world, 2);
        world_run_for(world, 50 * SECOND_MS);
        audit_rest(world);
        for (uint32_t node = 1; node <= 3; node++) {
            assert_in_range(packed_bytes(world, node), BATCHES * SIZE, 2 * BATCHES * SIZE);
            world_crash(world, node, CRASH_KILL);
            world_start(world, node);
        }

        struct inbox inbox;
        inbox_open(&inbox, world, 2, dead_letters(queue), RECEIVE_AND_DELETE, BATCHES);
        assert_true(inbox_await(&inbox, BATCHES, 10 * SECOND_MS));
        for (size_t batch = 0; batch < BATCHES; batch++)
            assert_bytes_equal(inbox.taken.list[batch].encoded, bytes_of(texts[batch], SIZE));
        inbox_close(&inbox);
        audit_emptiness(world);
        scenario_end(world);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(stragglers_are_moved_and_their_packs_deleted)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
