/* Fetching an issuer's keys, and what backups do with issuers, roles and perimeters. */
#include "broker/gateway/access.h"
#include "broker/gateway/refresher.h"
#include "tests/simulator/backups.h"
#include "tests/simulator/regions.h"
#include "tests/simulator/stories.h"
#include "tests/support/signer.h"

#define KEYS_URL "https://issuer.invalid/keys"
#define CLIENT "10.0.0.1:1"

enum { ANSWER_DELAY_MS = 50 };

/* The issuer, as one node sees it. */
struct fake_web {
    struct web web;
    struct world *world;
    uint32_t node;
    struct call *call;
    bool asks_for_keys;
    unsigned key_fetches;
    struct timer delay;
};

static struct signer FIRST, SECOND;
static const char *PUBLISHED; /* NULL while the issuer is down */

static void answer(struct timer *timer)
{
    struct fake_web *fake = CONTAINER_OF(timer, struct fake_web, delay);
    const char *discovery = "{\"issuer\":\"" TEST_ISSUER "\",\"jwks_uri\":\"" KEYS_URL "\"}";
    if (fake->call != NULL && PUBLISHED != NULL)
        CONTAINER_OF(fake->call, struct web_call, call)->body =
            bytes_of_text(fake->asks_for_keys ? PUBLISHED : discovery);
    call_finish(&fake->call, PUBLISHED == NULL ? &(struct error){RB_IO, "it is down"} : NULL);
}

static void get(struct web *web, const char *url, const char *authorities, struct web_call *call)
{
    (void)authorities;
    struct fake_web *fake = CONTAINER_OF(web, struct fake_web, web);
    fake->asks_for_keys = strcmp(url, KEYS_URL) == 0;
    fake->key_fetches += fake->asks_for_keys;
    assert_true(fake->asks_for_keys || strcmp(url, TEST_ISSUER "/.well-known/openid-configuration") == 0);
    call_start(&fake->call, &call->call);
    timer_init(&fake->delay, &fake->world->nodes[fake->node].process.scheduler, answer);
    timer_start(&fake->delay, ANSWER_DELAY_MS);
}

static struct world *begin(struct fake_web webs[WORLD_NODES_MAX + 1], uint64_t seed)
{
    struct world *world = world_new((struct world_options){.seed = seed, .node_count = 3});
    for (uint32_t node = 1; node <= world->node_count; node++) {
        webs[node] = (struct fake_web){.web.get = get, .world = world, .node = node};
        world->nodes[node].options.web = &webs[node].web;
    }
    world_run_for(world, seed * SECOND_MS); /* so that no namespace passes for another world's */
    assert_true(client_open_cluster(world));
    PUBLISHED = FIRST.key_set;
    return world;
}

static const struct catalog *catalog_of(struct world *world)
{
    return gateway_catalog(world_gateway(world, 1));
}

static void add_issuer(struct world *world, const char *name, const char *url)
{
    struct operation operation = {0};
    struct issuer issuer = issuer_standard();
    issuer.name = name;
    issuer.url = url;
    issuer.keys_are_given = strcmp(url, TEST_ISSUER) != 0;
    issuer.keys = issuer.keys_are_given ? SECOND.key_set : "";
    manage_put_issuer(world_gateway(world, 1), &issuer, 0, operation_call(&operation));
    assert_int_equal(operation_await(world, &operation), RB_OK);
}

static void change_role(struct world *world, __typeof__(manage_assign_role) *change)
{
    struct operation operation = {0};
    change(world_gateway(world, 1), world->namespace_id,
           &(struct role_assignment){{"test", false, "app"}, ROLE_SENDER, "orders", ""}, operation_call(&operation));
    assert_int_equal(operation_await(world, &operation), RB_OK);
}

static struct world *begin_with_role(struct fake_web webs[WORLD_NODES_MAX + 1], uint64_t seed)
{
    struct world *world = begin(webs, seed);
    add_issuer(world, "test", TEST_ISSUER);
    change_role(world, manage_assign_role);
    return world;
}

/* As a protocol does it. */
static enum status present(struct world *world, uint32_t node, const struct signer *signer, const char *host)
{
    char *token = signer_sign(signer, "ES256", "{" TEST_CLAIMS ",\"sub\":\"app\"}");
    struct realm realm = {.host = bytes_of_text(host), .client = CLIENT};
    struct operation wait = {0};
    struct news awaited = {0};
    enum status status;
    do {
        struct grant grant;
        struct gateway *gateway = world_gateway(world, node);
        status = access_verify_token(gateway_catalog(gateway), realm, bytes_of_text(token), gateway_time_ms(gateway),
                                     &grant, &(struct error){0});
        assert_int_equal(access_allows(gateway_catalog(gateway), &grant, "orders", RIGHT_SEND, 0), status == RB_OK);
        grant_free(&grant);
    } while (status != RB_OK &&
             gateway_awaits_news(world_gateway(world, node), bytes_of_text(token), &awaited, operation_call(&wait)) &&
             (status = operation_await(world, &wait)) == RB_OK);
    free(token);
    return status;
}

static void a_new_key_is_fetched_when_it_is_named_and_an_old_one_lapses_by_itself(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 4; seed++) {
        struct fake_web webs[WORLD_NODES_MAX + 1];
        struct world *world = begin_with_role(webs, seed);
        assert_int_equal(present(world, 2, &FIRST, ""), RB_OK);
        world_run_for(world, SECOND_MS);
        PUBLISHED = SECOND.key_set;
        assert_int_equal(present(world, 3, &SECOND, ""), RB_OK);
        unsigned fetches = webs[1].key_fetches;
        assert_int_equal(present(world, 1, &SECOND, ""), RB_OK);
        assert_int_equal(webs[1].key_fetches, fetches);
        if (seed == 1) {
            PUBLISHED = FIRST.key_set;
            world_run_for(world, REFRESH_PERIOD_MS + SECOND_MS);
            assert_int_equal(present(world, 1, &SECOND, ""), RB_UNAUTHORIZED);
        }
        scenario_end(world);
    }
}

static void unknown_keys_cannot_make_a_node_fetch_more_often(void **state)
{
    (void)state;
    enum { WAITS = 300, SPACING_MS = 100 };
    struct fake_web webs[WORLD_NODES_MAX + 1];
    struct world *world = begin_with_role(webs, 1);
    world_run_for(world, SECOND_MS);
    uint64_t version = catalog_of(world)->version;
    struct operation *waits = memory_zeroed(WAITS, sizeof *waits);
    for (size_t i = 0; i < WAITS; i++) {
        gateway_await_signing_keys(world_gateway(world, 1), "test", operation_call(&waits[i]));
        world_run_for(world, SPACING_MS);
    }
    for (size_t i = 0; i < WAITS; i++)
        assert_int_equal(operation_await(world, &waits[i]), RB_OK);
    assert_in_range(webs[1].key_fetches, 2, 2 + WAITS * SPACING_MS / REFRESH_SPACING_MS);
    assert_int_equal(catalog_of(world)->version, version);
    free(waits);
    scenario_end(world);
}

static void keys_outlast_an_issuer_that_is_down_or_confused_and_a_power_cut(void **state)
{
    (void)state;
    struct fake_web webs[WORLD_NODES_MAX + 1];
    struct world *world = begin_with_role(webs, 2);
    assert_int_equal(present(world, 1, &FIRST, ""), RB_OK);
    PUBLISHED = "{\"keys\":[]}";
    assert_int_equal(present(world, 1, &SECOND, ""), RB_BUSY);
    PUBLISHED = NULL;
    world_run_for(world, SECOND_MS);
    for (uint32_t node = 1; node <= 3; node++)
        world_crash(world, node, CRASH_POWER_CUT);
    world_heal(world);
    assert_int_equal(present(world, 2, &FIRST, ""), RB_OK);
    assert_int_equal(present(world, 2, &SECOND, ""), RB_BUSY);
    PUBLISHED = SECOND.key_set;
    assert_int_equal(present(world, 2, &SECOND, ""), RB_OK);
    scenario_end(world);
}

static void removing_an_issuer_releases_those_who_wait_for_it(void **state)
{
    (void)state;
    struct fake_web webs[WORLD_NODES_MAX + 1];
    struct world *world = begin_with_role(webs, 3);
    struct operation wait = {0}, removal = {0};
    world_run_for(world, SECOND_MS);
    gateway_await_signing_keys(world_gateway(world, 2), "test", operation_call(&wait));
    manage_remove_issuer(world_gateway(world, 1), bytes_of_text("TEST"), operation_call(&removal));
    assert_int_equal(operation_await(world, &removal), RB_OK);
    assert_int_equal(operation_await(world, &wait), RB_OK);
    add_issuer(world, "test", TEST_ISSUER);
    assert_int_equal(present(world, 1, &FIRST, ""), RB_UNAUTHORIZED); /* The role went with it. */
    world_run_for(world, SECOND_MS);
    scenario_end(world);
}

static struct world *back_up(struct fake_web webs[WORLD_NODES_MAX + 1], struct safe *safe)
{
    struct world *world = begin_with_role(webs, 1);
    struct operation operation = {0};
    struct subnet range;
    add_issuer(world, "unused", "urn:unused");
    assert_int_equal(subnet_parse("10.0.0.0/8", &range, &(struct error){0}), RB_OK);
    manage_set_perimeter(world_gateway(world, 1), world->namespace_id, 0,
                         &(struct perimeter){true, {&range, 1}, "bus.invalid", "PEM"}, operation_call(&operation));
    assert_int_equal(operation_await(world, &operation), RB_OK);
    world_run_for(world, SECOND_MS);
    safe_init(safe);
    assert_int_equal(safe_create(safe, world), RB_OK);
    return world;
}

static const struct perimeter *restored_perimeter(struct world *world, const char *name)
{
    const struct perimeter *perimeter = &catalog_find_namespace(catalog_of(world), bytes_of_text(name))->perimeter;
    assert_true(perimeter->refuses_keys && perimeter_admits(perimeter, CLIENT) &&
                !perimeter_admits(perimeter, "11.0.0.1:1"));
    return perimeter;
}

static void a_restore_brings_back_issuers_roles_and_perimeters(void **state)
{
    (void)state;
    struct fake_web old_webs[WORLD_NODES_MAX + 1], webs[WORLD_NODES_MAX + 1];
    struct safe safe;
    struct world *old = back_up(old_webs, &safe), *world = begin(webs, 5);
    for (int run = 0; run < 2; run++)
        assert_int_equal(safe_restore(&safe, world, (struct selection){0}), RB_OK);
    assert_int_equal(present(world, 2, &FIRST, "bus.invalid"), RB_OK);
    assert_string_equal(restored_perimeter(world, "default")->certificate, "PEM");
    assert_int_equal(issuers_find(&catalog_of(world)->issuers, bytes_of_text("unused"))->key_set.count, 1);
    world_run_for(world, SECOND_MS);
    scenario_end(world);

    world = begin(webs, 6);
    add_issuer(world, "test", "urn:namesake");
    assert_int_equal(safe_restore(&safe, world, (struct selection){.namespace_name = "default"}), RB_EXISTS);
    add_issuer(world, "renamed", TEST_ISSUER);
    assert_int_equal(safe_restore(&safe, world, (struct selection){.namespace_name = "default"}), RB_OK);
    assert_int_equal(present(world, 1, &FIRST, ""), RB_OK);
    assert_null(issuers_find(&catalog_of(world)->issuers, bytes_of_text("unused")));
    world_run_for(world, SECOND_MS);
    safe_free(&safe);
    scenario_end(world);
    scenario_end(old);
}

static void a_role_that_was_removed_opens_neither_the_original_nor_a_copy(void **state)
{
    (void)state;
    struct fake_web webs[WORLD_NODES_MAX + 1];
    struct safe safe;
    struct world *world = back_up(webs, &safe);
    change_role(world, manage_remove_role);
    assert_int_equal(safe_restore(&safe, world, (struct selection){0}), RB_OK);
    assert_int_equal(safe_restore(&safe, world, (struct selection){"default", NULL, "drill"}), RB_OK);
    assert_int_equal(present(world, 1, &FIRST, ""), RB_UNAUTHORIZED);
    assert_null(restored_perimeter(world, "drill")->host_name);
    safe_free(&safe);
    scenario_end(world);
}

static void a_role_follows_a_pairing_by_its_issuers_url_and_not_by_its_name(void **state)
{
    (void)state;
    struct fake_web webs[WORLD_NODES_MAX + 1];
    struct world *a = begin(webs, 1), *b = world_new((struct world_options){.seed = 2, .node_count = 3});
    regions_join(a, b, 25);
    assert_true(client_open_cluster(b));
    add_issuer(a, "test", "urn:ours");
    change_role(a, manage_assign_role);
    add_issuer(b, "test", "urn:namesake");
    assert_int_equal(regions_pair(a, b, GEO_SYNC, 10000), RB_OK);
    assert_true(region_await_in_sync(a));
    change_role(a, manage_assign_role); /* It changes nothing, and is confirmed all the same. */
    add_issuer(b, "renamed", "urn:ours");
    const struct name_space *copy = catalog_namespace(catalog_of(b), b->namespace_id);
    const struct issuers *issuers = &catalog_of(b)->issuers;
    assert_int_equal(principal_rights(&(struct principal){"urn:namesake", .subject = "app"}, issuers, copy, NULL), 0);
    assert_true(principal_rights(&(struct principal){"urn:ours", .subject = "app"}, issuers, copy, NULL) & RIGHT_SEND);
    regions_free(a, b);
}

static void issuers_whose_names_start_alike_all_outlast_a_restart(void **state)
{
    (void)state;
    static const char *const names[] = {"entra", "entra2", "entra-test", "e"};
    struct world *world = scenario_begin((struct world_options){.node_count = 1});
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
        add_issuer(world, names[i], names[i]);
    world_run_for(world, 3 * SECOND_MS);
    world_crash(world, 1, CRASH_REBOOT);
    world_heal(world);
    assert_true(world_await_whole(world));
    assert_int_equal(catalog_of(world)->issuers.count, ARRAY_LENGTH(names));
    scenario_end(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_key_is_fetched_when_it_is_named_and_an_old_one_lapses_by_itself),
        cmocka_unit_test(unknown_keys_cannot_make_a_node_fetch_more_often),
        cmocka_unit_test(keys_outlast_an_issuer_that_is_down_or_confused_and_a_power_cut),
        cmocka_unit_test(removing_an_issuer_releases_those_who_wait_for_it),
        cmocka_unit_test(issuers_whose_names_start_alike_all_outlast_a_restart),
        cmocka_unit_test(a_restore_brings_back_issuers_roles_and_perimeters),
        cmocka_unit_test(a_role_that_was_removed_opens_neither_the_original_nor_a_copy),
        cmocka_unit_test(a_role_follows_a_pairing_by_its_issuers_url_and_not_by_its_name),
    };
    FIRST = signer_new("first", 0);
    SECOND = signer_new("second", 0);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    signer_free(&FIRST);
    signer_free(&SECOND);
    return failures;
}
