#include "tests/simulator/scenario.h"

struct world *scenario_begin(struct world_options options)
{
    options.node_count = options.node_count != 0 ? options.node_count : 3;
    options.verbose = getenv("RAFTBUS_VERBOSE") != NULL;
    struct world *world = world_new(options);
    assert_true(client_open_cluster(world));
    return world;
}

void scenario_end(struct world *world)
{
    assert_string_equal(world->timeline.violation, "");
    world_free(world);
}

uint64_t scenario_queue(struct world *world, const char *name)
{
    struct settings settings;
    settings_init(&settings);
    settings.values[SETTING_LOCK_DURATION] = 5 * SECOND_MS;
    uint64_t queue = client_create_queue(world, 1, name, &settings);
    assert_int_not_equal(queue, 0);
    return queue;
}

uint32_t other_node(uint32_t a, uint32_t b)
{
    uint32_t node = 1;
    while (node == a || node == b)
        node++;
    return node;
}

void assert_bodies(const struct messages *messages, const char *expected)
{
    struct buffer joined = {0};
    for (size_t i = 0; i < messages->count; i++)
        buffer_put_format(&joined, "%s%.*s", i > 0 ? " " : "", BYTES_FORMAT(messages->list[i].encoded));
    buffer_put_u8(&joined, '\0');
    assert_string_equal((const char *)joined.data, expected);
    buffer_free(&joined);
}

void assert_contents(struct world *world, uint32_t node, struct address address, const char *expected)
{
    struct messages messages = client_browse(world, node, address);
    assert_bodies(&messages, expected);
    messages_free(&messages);
}
