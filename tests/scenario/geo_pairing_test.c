/* Making and ending a pairing, and how the secondary's catalog follows. */
#include "broker/gateway/access.h"
#include "tests/simulator/audit.h"
#include "tests/simulator/backups.h"
#include "tests/simulator/region_stories.h"

static void a_secondary_with_entities_is_refused_and_a_paired_one_passes_changes_on(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    struct operation operation = {0};
    uint64_t own = scenario_queue(regions.b, "own");
    assert_int_equal(regions_pair(regions.a, regions.b, GEO_SYNC, LAG_CAP_MS), RB_EXISTS);
    start_delete(regions.b, 1, own, &operation);
    assert_int_equal(operation_await(regions.b, &operation), RB_OK);
    regions_sync(regions, GEO_SYNC);
    struct address topic = story_create(regions.b, ENTITY_TOPIC, "events", standard_settings());
    story_subscribe(regions.b, topic, "audit", standard_settings());
    assert_int_equal(send_to(regions.b, "events", 1), RB_OK);
    assert_holds(regions.a, "events/Subscriptions/audit", "1");
    start_inspect(regions.b, 1, topic.entity, &operation);
    assert_int_equal(operation_await(regions.b, &operation), RB_OK);
    assert_int_equal(operation.inspect.leaders[0], world_leader(regions.b, topic.entity));
    operation = (struct operation){0};
    start_create_queue(regions.b, 1, "events", NULL, &operation);
    assert_int_equal(operation_await(regions.b, &operation), RB_EXISTS);
    start_delete(regions.b, 1, scenario_queue(regions.b, "brief"), &operation);
    assert_int_equal(operation_await(regions.b, &operation), RB_OK);
    assert_int_equal(client_find(regions.a, 1, "brief") + client_find(regions.b, 1, "brief"), 0);
    regions_end_equal(regions);
}

static const struct catalog *catalog_of(struct world *world)
{
    return gateway_catalog(world_gateway(world, 1));
}

static const struct entity *entity_named(struct world *world, const char *name)
{
    return catalog_find_entity(catalog_namespace(catalog_of(world), world->namespace_id), bytes_of_text(name));
}

static void create_relay(struct world *world, const char *name)
{
    struct settings settings;
    settings_init(&settings);
    settings.values[SETTING_REQUIRES_CLIENT_AUTHORIZATION] = false;
    struct operation creation = {0};
    manage_create_entity(world_gateway(world, 1), world->namespace_id, ENTITY_RELAY, bytes_of_text(name), &settings,
                         NULL, operation_call(&creation));
    assert_int_equal(operation_await(world, &creation), RB_OK);
}

static void relays_follow_a_pairing_and_outlast_a_promotion(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    create_relay(regions.a, "before");
    scenario_queue(regions.a, "orders");
    regions_sync(regions, GEO_SYNC);
    create_relay(regions.a, "after");
    create_relay(regions.b, "asked-of-the-secondary");
    assert_true(region_promote(regions.b));
    static const char *const names[] = {"before", "after", "asked-of-the-secondary"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        const struct entity *relay = entity_named(regions.b, names[i]);
        assert_non_null(relay);
        assert_ptr_equal(catalog_entity(catalog_of(regions.b), relay->id), relay);
        assert_int_equal(relay->kind, ENTITY_RELAY);
        assert_false(relay->settings.values[SETTING_REQUIRES_CLIENT_AUTHORIZATION]);
    }
    struct operation deletion = {0};
    start_delete(regions.a, 1, entity_named(regions.a, "before")->id, &deletion);
    assert_int_equal(operation_await(regions.a, &deletion), RB_OK);
    assert_null(entity_named(regions.b, "before"));
    assert_int_equal(send_to(regions.b, "orders", 1), RB_OK);
    assert_holds(regions.b, "orders", "1");
    regions_end_equal((struct regions){regions.b, regions.a});
}

/* NULL for a backup without the queue. */
static void assert_restores(struct world *source, const char *serials)
{
    struct safe safe;
    safe_init(&safe);
    if (safe_create(&safe, source) != RB_OK)
        fail_msg("%s", safe.error.text);
    struct world *world = world_after(source, 1);
    assert_int_equal(safe_restore(&safe, world, (struct selection){0}), RB_OK);
    assert_null(region_pairing(world));
    if (serials != NULL) {
        assert_int_equal(send_to(world, "front", 9), RB_OK);
        world_run_for(world, SECOND_MS);
        assert_holds(world, "orders", serials);
    } else {
        assert_int_equal(client_find(world, 1, "orders"), 0);
    }
    safe_free(&safe);
    scenario_end(world);
}

/* A primary's holds a journal, trails and, after a promotion, entities that were made elsewhere. A secondary's holds a
 * pairing whose messages are not its own. */
static void a_backup_of_either_side_restores_as_an_unpaired_namespace(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    scenario_queue(regions.a, "orders");
    story_create(regions.a, ENTITY_QUEUE, "front", settings_forwarding("orders"));
    regions_sync(regions, GEO_ASYNC);
    regions_cut(regions.a, true);
    assert_int_equal(send_to(regions.a, "front", 1), RB_OK);
    assert_restores(regions.a, "1 9");
    regions_cut(regions.a, false);
    assert_true(region_promote(regions.b));
    regions_cut(regions.a, true);
    assert_int_equal(send_to(regions.b, "front", 2), RB_OK);
    assert_restores(regions.b, "1 2 9");
    assert_restores(regions.a, NULL);
    regions_end(regions);
}

static bool are_unpaired(void *regions)
{
    return region_pairing(((struct regions *)regions)->a) == NULL &&
           region_pairing(((struct regions *)regions)->b) == NULL;
}

static void a_backup_follows_a_forced_promotion_and_a_restore_of_it(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    scenario_queue(regions.a, "orders");
    story_create(regions.a, ENTITY_QUEUE, "front", settings_forwarding("orders"));
    regions_sync(regions, GEO_ASYNC);
    assert_int_equal(send_to(regions.a, "front", 1), RB_OK);
    world_run_for(regions.a, SECOND_MS);
    regions_cut(regions.a, true);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    world_run_for(regions.b, SECOND_MS);
    struct safe safe;
    safe_init(&safe);
    assert_int_equal(safe_create(&safe, regions.b), RB_OK);
    struct world *restored = world_after(regions.b, 1);
    assert_int_equal(safe_restore(&safe, restored, (struct selection){0}), RB_OK);
    assert_restores(restored, "1 9");
    safe_free(&safe);
    scenario_end(restored);
    regions_end(regions);
}

static void move_to_namespace(struct world *world, const char *name)
{
    struct operation operation = {0};
    struct quotas quotas;
    quotas_init(&quotas);
    manage_create_namespace(world_gateway(world, 1), bytes_of_text(name), &quotas, operation_call(&operation));
    assert_int_equal(operation_await(world, &operation), RB_OK);
    world->namespace_id = catalog_find_namespace(gateway_catalog(world_gateway(world, 1)), bytes_of_text(name))->id;
}

static bool stop_while_loading(struct safe *safe)
{
    return strcmp(safe->stage, "Returning locked messages") != 0;
}

static void a_restore_into_the_promoted_twin_keeps_its_keys_and_is_not_shipped_in_part(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    struct operation operation = {0};
    const struct selection shop = {.namespace_name = "shop"};
    move_to_namespace(regions.a, "shop");
    move_to_namespace(regions.b, "other");
    move_to_namespace(regions.b, "shop");
    assert_int_not_equal(regions.a->namespace_id, regions.b->namespace_id);
    uint64_t queue = scenario_queue(regions.a, "orders");
    struct safe safe;
    safe_init(&safe);
    assert_int_equal(safe_create(&safe, regions.a), RB_OK);
    start_delete(regions.a, 1, queue, &operation);
    assert_int_equal(operation_await(regions.a, &operation), RB_OK);
    regions_sync(regions, GEO_ASYNC);
    assert_true(region_promote(regions.b));
    assert_int_equal(safe_restore(&safe, regions.b, shop), RB_NOT_ALLOWED);
    assert_int_equal(region_steer(regions.b, ORDER_SUSPEND), RB_OK);

    safe.meddle = stop_while_loading;
    assert_int_not_equal(safe_restore(&safe, regions.b, shop), RB_OK);
    assert_int_equal(region_steer(regions.b, ORDER_RESUME), RB_CONFLICT);
    safe.meddle = NULL;
    assert_int_equal(safe_restore(&safe, regions.b, shop), RB_OK);
    assert_int_equal(safe.plan.namespaces[0].keys, KEYS_KEPT);
    assert_int_equal(region_steer(regions.b, ORDER_RESUME), RB_OK);
    safe_free(&safe);
    regions_end_equal(regions);
}

static void unpairing_from_either_side_deletes_the_copy(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    scenario_queue(regions.a, "orders");
    for (uint64_t round = 1; round <= 2; round++) {
        regions_sync(regions, GEO_SYNC);
        assert_int_equal(send_to(regions.b, "orders", round), RB_OK);
        assert_int_equal(region_steer(round == 1 ? regions.a : regions.b, ORDER_UNPAIR), RB_OK);
        assert_true(world_run_until(regions.a, 5 * SECOND_MS, are_unpaired, &regions));
        assert_int_equal(client_find(regions.b, 1, "orders"), 0);
    }
    assert_holds(regions.a, "orders", "1 2");
    world_run_for(regions.a, 15 * SECOND_MS);
    assert_null(catalog_of(regions.a)->partners[1].cluster);
    audit_emptiness(regions.b);
    regions_end(regions);
}

static void unpairing_by_force_keeps_both_copies(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    scenario_queue(regions.a, "orders");
    regions_sync(regions, GEO_SYNC);
    assert_int_equal(send_to(regions.b, "orders", 1), RB_OK);
    regions_cut(regions.a, true);
    assert_int_equal(region_steer(regions.a, ORDER_UNPAIR_BY_FORCE), RB_OK);
    assert_int_equal(region_steer(regions.b, ORDER_UNPAIR_BY_FORCE), RB_OK);
    assert_int_equal(send_to(regions.a, "orders", 2), RB_OK);
    assert_int_equal(send_to(regions.b, "orders", 3), RB_OK);
    assert_holds(regions.a, "orders", "1 2");
    assert_holds(regions.b, "orders", "1 3");
    regions_end(regions);
}

static void start_setting_key(struct world *world, struct access_rule rule, struct operation *operation)
{
    const struct name_space *space = catalog_namespace(catalog_of(world), world->namespace_id);
    manage_update_namespace(world_gateway(world, 1), space->id, 0, &(struct access_rules){&rule, 1}, &space->quotas,
                            operation_call(operation));
}

static enum status log_in(struct world *world, const char *key, struct grant *grant)
{
    return access_verify_key(catalog_of(world), (struct realm){0}, bytes_of_text("app"), bytes_of_text(key), grant,
                             &(struct error){0});
}

static void in_sync_mode_a_revoked_key_and_a_deleted_queue_stay_gone(void **state)
{
    (void)state;
    for (int deletes = 0; deletes <= 1; deletes++) {
        struct regions regions = regions_begin(1);
        struct operation change = {0};
        struct grant grant;
        uint64_t queue = scenario_queue(regions.a, "orders");
        start_setting_key(regions.a, (struct access_rule){"app", RIGHT_SEND, {"leaked"}}, &change);
        assert_int_equal(operation_await(regions.a, &change), RB_OK);
        regions_sync(regions, GEO_SYNC);
        assert_int_equal(log_in(regions.b, "leaked", &grant), RB_OK);
        if (deletes)
            start_delete(regions.a, 1, queue, &change);
        else
            start_setting_key(regions.a, (struct access_rule){"app", RIGHT_SEND, {"fresh"}}, &change);
        assert_int_equal(operation_await(regions.a, &change), RB_OK);
        assert_int_equal(client_find(regions.b, 1, "orders") == 0, deletes);
        assert_int_equal(log_in(regions.b, "leaked", &grant), deletes ? RB_OK : RB_UNAUTHORIZED);
        regions_end(regions);
    }
}

static void a_change_that_the_secondary_lacks_is_in_force_and_not_acknowledged(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    struct operation change = {0};
    struct grant grant;
    regions_sync(regions, GEO_SYNC);
    regions_cut(regions.a, true);
    start_setting_key(regions.a, (struct access_rule){"app", RIGHT_SEND, {"first"}}, &change);
    assert_int_equal(operation_await(regions.a, &change), RB_TIMEOUT);
    assert_int_equal(log_in(regions.a, "first", &grant), RB_OK);
    regions_cut(regions.a, false);
    regions_sync(regions, GEO_ASYNC);
    assert_int_equal(log_in(regions.b, "first", &grant), RB_OK);
    regions_cut(regions.a, true);
    start_setting_key(regions.a, (struct access_rule){"app", RIGHT_SEND, {"second"}}, &change);
    assert_int_equal(operation_await(regions.a, &change), RB_OK);
    regions_end(regions);
}

static void set_queues_key(struct world *world, uint64_t queue, struct access_rule rule)
{
    struct operation change = {0};
    manage_update_entity(world_gateway(world, 1), queue, 0, &catalog_entity(catalog_of(world), queue)->settings,
                         &(struct access_rules){&rule, 1}, operation_call(&change));
    assert_int_equal(operation_await(world, &change), RB_OK);
}

static void a_fresh_copy_keeps_an_entitys_key_good_and_is_no_deletion(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    struct operation change = {0};
    set_queues_key(regions.a, scenario_queue(regions.a, "Orders"), (struct access_rule){"app", RIGHT_SEND, {"own"}});
    regions_sync(regions, GEO_SYNC);
    struct grant grant;
    assert_int_equal(log_in(regions.b, "own", &grant), RB_OK);
    for (int deletes = 0; deletes <= 1; deletes++) {
        struct inbox inbox;
        inbox_open(&inbox, regions.b, 1, address_of(regions.b, "orders"), RECEIVE_PEEK_LOCK, 1);
        if (deletes) {
            start_delete(regions.a, 1, address_of(regions.a, "orders").entity, &change);
            assert_int_equal(operation_await(regions.a, &change), RB_OK);
        } else {
            assert_int_equal(region_steer(regions.a, ORDER_SUSPEND), RB_OK);
            assert_int_equal(region_steer(regions.a, ORDER_RESUME), RB_OK);
        }
        assert_true(region_await_in_sync(regions.a));
        assert_int_equal(inbox.failure.code, deletes ? RB_NOT_FOUND : RB_BUSY);
        assert_int_equal(access_recheck(catalog_of(regions.b), NULL, &grant, &(struct error){0}),
                         deletes ? RB_UNAUTHORIZED : RB_OK);
        inbox_close(&inbox);
    }
    regions_end(regions);
}

static bool is_staging(void *world)
{
    return pairing_is_staging(region_pairing(world));
}

static void a_key_that_is_revoked_during_a_fresh_copy_leaves_the_old_one_too(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    struct grant grant;
    uint64_t queue = scenario_queue(regions.a, "orders");
    set_queues_key(regions.a, queue, (struct access_rule){"app", RIGHT_SEND, {"leaked"}});
    regions_sync(regions, GEO_SYNC);
    assert_int_equal(region_steer(regions.a, ORDER_SUSPEND), RB_OK);
    assert_int_equal(region_steer(regions.a, ORDER_RESUME), RB_OK);
    assert_true(world_run_until(regions.a, SECOND_MS, is_staging, regions.b));
    assert_int_equal(region_steer(regions.a, ORDER_SUSPEND), RB_OK);
    set_queues_key(regions.a, queue, (struct access_rule){"app", RIGHT_SEND, {"fresh"}});
    world_run_for(regions.a, SECOND_MS);
    assert_true(is_staging(regions.b));
    assert_int_equal(log_in(regions.b, "leaked", &grant), RB_UNAUTHORIZED);
    assert_int_equal(log_in(regions.b, "fresh", &grant), RB_OK);
    regions_end(regions);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_secondary_with_entities_is_refused_and_a_paired_one_passes_changes_on),
        cmocka_unit_test(relays_follow_a_pairing_and_outlast_a_promotion),
        cmocka_unit_test(a_backup_of_either_side_restores_as_an_unpaired_namespace),
        cmocka_unit_test(a_backup_follows_a_forced_promotion_and_a_restore_of_it),
        cmocka_unit_test(a_restore_into_the_promoted_twin_keeps_its_keys_and_is_not_shipped_in_part),
        cmocka_unit_test(unpairing_from_either_side_deletes_the_copy),
        cmocka_unit_test(unpairing_by_force_keeps_both_copies),
        cmocka_unit_test(in_sync_mode_a_revoked_key_and_a_deleted_queue_stay_gone),
        cmocka_unit_test(a_change_that_the_secondary_lacks_is_in_force_and_not_acknowledged),
        cmocka_unit_test(a_fresh_copy_keeps_an_entitys_key_good_and_is_no_deletion),
        cmocka_unit_test(a_key_that_is_revoked_during_a_fresh_copy_leaves_the_old_one_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
