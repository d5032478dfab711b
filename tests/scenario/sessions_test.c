/* Sessions, as their holders and the holders' nodes come and go. */
#include "tests/simulator/stories.h"

static struct address create_talks(struct world *world)
{
    struct address queue = story_create(world, ENTITY_QUEUE, "talks", settings_with(SETTING_REQUIRES_SESSION, true));
    for (uint64_t serial = 1; serial <= 3; serial++)
        assert_int_equal(send_letter(world, 1, queue, (struct letter_form){.serial = serial, .session = "s"}), RB_OK);
    return queue;
}

static bool is_accepted(void *inbox)
{
    return ((const struct inbox *)inbox)->locked_until_ms != 0;
}

/* The first holder closes while a message is on its way to it, which its gateway gives back only afterwards. */
static void the_next_holder_waits_for_what_the_last_gives_back(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct address queue = create_talks(world);
    uint32_t leader = world_await_leader(world, queue.entity), slow = other_node(leader, 0);
    struct inbox first, second;
    inbox_open_session(&first, world, slow, queue, RECEIVE_AND_DELETE, "s", 0);
    assert_true(world_run_until(world, SECOND_MS, is_accepted, &first));
    inbox_open_session(&second, world, leader, queue, RECEIVE_AND_DELETE, NULL, 3);
    wire_congest(&world->wire, leader, slow, 200);
    receiver_set_credit(inbox_receiver(&first), 1);
    world_run_for(world, 50);
    assert_int_equal(first.taken.count, 0);
    inbox_close(&first);
    assert_true(inbox_await(&second, 3, 2 * SECOND_MS));
    assert_serials(&second.taken, "1 2 3");
    inbox_close(&second);
    scenario_end(world);
}

static void a_node_that_was_given_up_while_idle_accepts_a_named_session(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct address queue = create_talks(world);
    struct inbox inbox;
    world_partition(world, NODE_BIT(1));
    world_run_for(world, 20 * SECOND_MS);
    world_heal(world);
    assert_true(world_await_whole(world));
    inbox_open_session(&inbox, world, 1, queue, RECEIVE_PEEK_LOCK, "s", 3);
    assert_true(inbox_await(&inbox, 3, SECOND_MS));
    inbox_close(&inbox);
    scenario_end(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_next_holder_waits_for_what_the_last_gives_back),
        cmocka_unit_test(a_node_that_was_given_up_while_idle_accepts_a_named_session),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
