#include "tests/simulator/scenario.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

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

void scenario_set_quota(struct world *world, enum quota_id id, uint64_t value)
{
    struct gateway *gateway = world_gateway(world, 1);
    const struct name_space *space = catalog_namespace(gateway_catalog(gateway), world->namespace_id);
    struct quotas quotas = space->quotas;
    quotas.values[id] = value;
    quotas_complete(&quotas, UINT64_C(1) << id);
    struct operation change = {0};
    manage_update_namespace(gateway, space->id, 0, &space->access, &quotas, operation_call(&change));
    assert_int_equal(operation_await(world, &change), RB_OK);
    world_run_for(world, 500);
}

uint32_t other_node(uint32_t a, uint32_t b)
{
    uint32_t node = 1;
    while (node == a || node == b)
        node++;
    return node;
}

static char *filling(size_t number, size_t size)
{
    return text_format("%-*zu", (int)size, number);
}

void scenario_fill(struct world *world, uint32_t node, uint64_t queue, size_t first, size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++) {
        char *text = filling(first + i, size);
        assert_int_equal(client_send(world, node, queue, text), RB_OK);
        free(text);
    }
}

void scenario_settle(struct world *world, uint32_t node, uint64_t queue, uint32_t count, enum settlement settlement)
{
    struct inbox inbox;
    inbox_open(&inbox, world, node, main_queue(queue), RECEIVE_PEEK_LOCK, count);
    assert_true(inbox_await(&inbox, count, SECOND_MS));
    for (size_t i = 0; i < count; i++)
        assert_int_equal(client_settle(world, node, main_queue(queue), settlement, inbox.taken.list[i].token), RB_OK);
    inbox_close(&inbox);
}

void assert_filled(const struct messages *messages, size_t count, size_t size)
{
    assert_int_equal(messages->count, count);
    for (size_t i = 0; i < count; i++) {
        char *text = filling(i, size);
        assert_bytes_equal(messages->list[i].encoded, bytes_of_text(text));
        free(text);
    }
}

void assert_stops(struct world *world, void (*story)(struct world *world, uint64_t queue), uint64_t queue,
                  const char *words)
{
    int ends[2], status;
    assert_int_equal(pipe(ends), 0);
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDERR_FILENO);
        world->timeline.verbose = false;
        story(world, queue);
        _exit(EXIT_SUCCESS);
    }
    close(ends[1]);
    char said[1024] = "";
    FILE *stream = fdopen(ends[0], "r");
    CHECK(stream != NULL);
    assert_true(fread(said, 1, sizeof said - 1, stream) < sizeof said - 1);
    fclose(stream);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_contains(said, words);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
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
