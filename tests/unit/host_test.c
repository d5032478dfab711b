/* One node's host on RocksDB, with a group in which it is the only voter. Node 2 holds no replica. */
#include "replication/replica.h"
#include "storage/state/bodies.h"
#include "tests/support/stepped_storage.h"
#include "tests/support/still_platform.h"

enum { GROUP = 7, REPLICA = 10, BACKLOG = 1500, TICK_MS = 50 };

struct node {
    struct still_platform clock;
    struct scheduler scheduler;
    struct stepped_storage *disk;
    struct network network;
    struct crew crew;
    struct switchboard switchboard;
    struct host host;
    struct group_handler handler;
};

static void drop_packet(struct network *network, uint32_t node, struct bytes packet)
{
    (void)network, (void)node, (void)packet;
}

static size_t nothing_queued(struct network *network, uint32_t node)
{
    (void)network, (void)node;
    return 0;
}

/* A command is '+' to keep itself as a body, or '-' to release one; then the body's id. */
static void apply(struct group_handler *handler, struct state *state, const struct entry_stamp *stamp,
                  struct bytes command)
{
    (void)handler, (void)stamp;
    if (command.data[0] == '+')
        body_keep(state, load_u64(command.data + 1), command);
    else
        body_release(state, load_u64(command.data + 1));
}

static void ignore_event(struct group_handler *handler)
{
    (void)handler;
}

static void ignore_leading(struct group_handler *handler, bool leading)
{
    (void)handler, (void)leading;
}

static void settle(struct node *node)
{
    do
        scheduler_run(&node->scheduler);
    while (stepped_storage_finish_write(node->disk) || stepped_storage_step_job(node->disk, 0));
}

static void wait_ms(struct node *node, uint64_t duration_ms)
{
    for (uint64_t end_ms = node->clock.now_ms + duration_ms; node->clock.now_ms < end_ms; node->clock.now_ms += TICK_MS)
        settle(node);
}

static void start_host(struct node *node)
{
    static const uint32_t nodes[] = {1, 2};
    struct error error;
    node->crew.count = 1;
    node->switchboard.crew = &node->crew;
    struct peers_options peers = {&node->switchboard, 0, &node->scheduler, &node->network, 1, nodes,
                                  ARRAY_LENGTH(nodes)};
    host_init(&node->host, &(struct host_options){peers, &node->disk->storage, MIB, MIB, 0});
    assert_ok(host_load(&node->host, &error), &error);
}

static void stop_host(struct node *node)
{
    settle(node);
    host_stop(&node->host);
    host_free(&node->host);
}

static struct group *start_group(struct node *node, struct group *group)
{
    struct error error;
    assert_non_null(group);
    assert_ok(group_start(group, &node->handler, false, &error), &error);
    wait_ms(node, 1000);
    assert_true(group_is_leading(group));
    return group;
}

static struct node *node_new(struct stepped_storage *disk)
{
    struct node *node = NEW(struct node);
    node->network = (struct network){.send = drop_packet, .queued_bytes = nothing_queued};
    node->handler = (struct group_handler){apply, ignore_event, ignore_leading, ignore_event};
    still_platform_init(&node->clock);
    scheduler_init(&node->scheduler, &node->clock.platform);
    node->disk = disk;
    start_host(node);
    return node;
}

static void node_free(struct node *node)
{
    stop_host(node);
    scheduler_free(&node->scheduler);
    free(node);
}

static void commit_command(struct node *node, struct group *group, char verb, uint64_t id)
{
    struct buffer *command = group_command_begin(group);
    buffer_put_u8(command, (uint8_t)verb);
    buffer_put_u64(command, id);
    group_command_end(group);
    settle(node);
}

static void rule_12_a_replica_id_is_not_used_again_after_its_data_is_gone(void **state)
{
    struct node *node = node_new(*state);
    struct members founders = {&(struct member){.replica = REPLICA, .node = 1, .voter = true}, .count = 1};
    struct group *group = start_group(node, host_create_group(&node->host, GROUP, REPLICA, &founders));
    commit_command(node, group, '+', 1);
    host_delete_group(&node->host, group);
    stop_host(node);
    assert_int_equal(stepped_storage_count(node->disk, STORAGE_PACKS), 0);
    start_host(node);
    assert_null(host_find_group(&node->host, GROUP));
    assert_null(host_create_group(&node->host, GROUP, REPLICA, &founders));
    node_free(node);
}

/* Trimming asks of each entry whether it still holds a body, and an idle group keeps hardly any record in memory. */
static void an_idle_group_trims_a_long_log_and_then_stops_writing(void **state)
{
    struct node *node = node_new(*state);
    struct member list[] = {{.replica = REPLICA, .node = 1, .voter = true}, {.replica = REPLICA + 1, .node = 2}};
    struct group *group =
        start_group(node, host_create_group(&node->host, GROUP, REPLICA, &(struct members){list, .count = 2}));
    for (uint64_t id = 0; id < BACKLOG; id++)
        commit_command(node, group, '+', id);
    for (uint64_t id = 0; id < BACKLOG; id += 3)
        commit_command(node, group, '-', id);
    wait_ms(node, 3000);
    stop_host(node);

    start_host(node);
    group = start_group(node, host_find_group(&node->host, GROUP));
    assert_int_equal(group->consensus.log.base, 1); /* The absent standby has held it back. */
    group_set_target(group, &(struct members){list, .count = 1});
    wait_ms(node, 3000);
    assert_int_equal(group->consensus.log.base, group->consensus.log.last);
    assert_int_equal(stepped_storage_count(node->disk, STORAGE_PACKS), BACKLOG - BACKLOG / 3);
    size_t write_count = node->disk->write_count;
    wait_ms(node, 10000);
    assert_int_equal(node->disk->write_count, write_count);
    node_free(node);
}

static void hear_boot(struct node *node, uint64_t boot)
{
    struct buffer header = {0};
    buffer_put_u8(&header, 0);
    const uint64_t fields[7] = {boot};
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
        buffer_put_u64(&header, fields[i]);
    buffer_put(&header, bytes_of(&RELEASE, sizeof RELEASE));
    node->network.handler->received(node->network.handler, 2, buffer_bytes(&header));
    buffer_free(&header);
}

static void a_late_packet_of_a_dead_process_does_not_end_its_successor(void **state)
{
    enum { OLD_BOOT = 0x100, NEW_BOOT = 0x200 };
    struct node *node = node_new(*state);
    const struct peers *peers = &node->host.peers;
    hear_boot(node, OLD_BOOT);
    hear_boot(node, NEW_BOOT);
    hear_boot(node, OLD_BOOT);
    assert_int_equal(peers_find_boot(peers, NEW_BOOT), 2);
    assert_false(peers_boot_is_over(peers, NEW_BOOT));

    wait_ms(node, 2000); /* Had the two been taken in the wrong order, the silence would put that right. */
    hear_boot(node, OLD_BOOT);
    assert_int_equal(peers_find_boot(peers, OLD_BOOT), 2);
    node_free(node);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stepped_storage_test(rule_12_a_replica_id_is_not_used_again_after_its_data_is_gone),
        stepped_storage_test(an_idle_group_trims_a_long_log_and_then_stops_writing),
        stepped_storage_test(a_late_packet_of_a_dead_process_does_not_end_its_successor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
