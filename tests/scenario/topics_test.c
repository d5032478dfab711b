/* What a fan-out costs. */
#include "replication/replica.h"
#include "tests/simulator/audit.h"
#include "tests/simulator/stories.h"

#include <stdio.h>

enum { SUBSCRIPTIONS = 40 };

struct audience {
    struct world *world;
    struct address topic, subscriptions[SUBSCRIPTIONS];
};

static struct audience gather_audience(const struct rule *rule)
{
    struct audience audience = {.world = scenario_begin((struct world_options){.node_count = 1})};
    audience.topic = story_create(audience.world, ENTITY_TOPIC, "news", standard_settings());
    for (size_t i = 0; i < SUBSCRIPTIONS; i++) {
        char name[16];
        snprintf(name, sizeof name, "s%zu", i);
        audience.subscriptions[i] = client_subscribe(audience.world, audience.topic.entity, name, NULL, rule);
        assert_int_not_equal(audience.subscriptions[i].subscription, 0);
    }
    return audience;
}

static bool add_size(void *sum, struct bytes key, struct bytes value)
{
    *(size_t *)sum += key.size + value.size;
    return true;
}

static size_t bytes_on_disk(struct world *world)
{
    struct storage *storage = &world->nodes[1].disk.storage;
    struct error error;
    size_t sum = 0;
    audit_rest(world);
    assert_int_equal(
        storage->scan(storage, NULL, STORAGE_STATE, (struct bytes){0}, bytes_of_text("\xff"), add_size, &sum, &error),
        RB_OK);
    assert_int_equal(
        storage->scan(storage, NULL, STORAGE_PACKS, (struct bytes){0}, bytes_of_text("\xff"), add_size, &sum, &error),
        RB_OK);
    return sum;
}

static void a_body_is_stored_once_and_stays_for_the_last_subscription(void **state)
{
    (void)state;
    enum { SIZE = 100 * 1024 };
    struct audience audience = gather_audience(&(struct rule){
        .name = bytes_of_text("stamp"), .has_action = true, .action.text = bytes_of_text("SET seen = 1")});
    struct world *world = audience.world;
    size_t before = bytes_on_disk(world);
    assert_int_equal(send_letter(world, 1, audience.topic, (struct letter_form){.serial = 1, .size = SIZE}), RB_OK);
    assert_in_range(bytes_on_disk(world) - before, SIZE, SIZE + SIZE / 10);
    for (size_t i = 0; i < SUBSCRIPTIONS; i++) {
        struct inbox inbox;
        if (i + 1 == SUBSCRIPTIONS)
            assert_in_range(bytes_on_disk(world) - before, SIZE, SIZE + SIZE / 10);
        inbox_open(&inbox, world, 1, audience.subscriptions[i], RECEIVE_AND_DELETE, 1);
        assert_true(inbox_await(&inbox, 1, SECOND_MS));
        assert_serials(&inbox.taken, "1");
        inbox_close(&inbox);
    }
    audit_emptiness(world);
    scenario_end(world);
}

/* Returns how many entries the batch took, besides its own. */
static uint64_t publish(const struct audience *audience, size_t count, const char *subject)
{
    struct world *world = audience->world;
    struct letter_form *letters = memory_zeroed(count, sizeof *letters);
    struct operation send = {0};
    for (size_t i = 0; i < count; i++)
        letters[i] = (struct letter_form){.serial = i + 1, .subject = subject};
    audit_rest(world);
    const struct log *log = &world_group(world, 1, audience->topic.entity)->consensus.log;
    uint64_t before = log->last;
    start_letters(world, 1, audience->topic, letters, count, &send);
    free(letters);
    assert_int_equal(operation_await(world, &send), RB_OK);
    audit_rest(world);
    return log->last - before - 1;
}

static void a_huge_fan_out_is_spread_over_several_commands(void **state)
{
    (void)state;
    enum { COUNT = 400 };
    struct audience audience = gather_audience(NULL);
    assert_int_equal(publish(&audience, 1, NULL), 0);
    assert_in_range(publish(&audience, COUNT, NULL), 2, 10);
    for (size_t i = 0; i < SUBSCRIPTIONS; i++)
        assert_int_equal(client_counts_at(audience.world, 1, audience.subscriptions[i]).active, COUNT + 1);
    scenario_end(audience.world);
}

static void so_are_costly_filters_that_take_nothing(void **state)
{
    (void)state;
    char subject[4096] = {0};
    memset(subject, 'a', sizeof subject - 1);
    struct audience audience = gather_audience(&(struct rule){
        .name = bytes_of_text("never"), .filter = FILTER_SQL, .sql.text = bytes_of_text("sys.Label LIKE '%a_b%'")});
    assert_in_range(publish(&audience, 160, subject), 2, 160);
    audit_emptiness(audience.world);
    scenario_end(audience.world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_body_is_stored_once_and_stays_for_the_last_subscription),
        cmocka_unit_test(a_huge_fan_out_is_spread_over_several_commands),
        cmocka_unit_test(so_are_costly_filters_that_take_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
