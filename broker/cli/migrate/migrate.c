/* `raftbus migrate`: the plan, the passes over the source, and the report. */
#include <uv.h>
#include <xxhash.h>

#include "base/quantity.h"
#include "base/suggestion.h"
#include "broker/admin/messages/adoption.h"
#include "broker/cli/migrate/atlas.h"
#include "broker/cli/migrate/haul.h"
#include "broker/cli/topology/plan.h"

/* Further passes take what has arrived or failed meanwhile. They end although senders may not. */
enum { PASSES_MAX = 6, PAUSE_MS = 1000, NAP_MS = 100 };

static const char *const CARGO_KEYS[CARGO_KINDS] = {"active", "scheduled", "deferred", "dead_lettered",
                                                    "session_states"};

static const char *const NOT_KEPT[] = {
    "Sequence numbers, by which deferred messages are fetched and scheduled ones cancelled.",
    "The namespace's own keys, roles and network rules, which a connection string cannot read.",
    "The history of duplicate detection.",
    "A raftbus source's retry-delay, retry-factor and max-retry-delay, which Azure's API does not show.",
};

struct run {
    struct migration migration;
    const struct invocation *invocation;
    json_object *source;   /* its latest outline */
    json_object *waited;   /* by path: its locks have been waited out */
    json_object *problems; /* by path: why its last haul failed */
    json_object *left;
    bool may_succeed; /* something has failed in this pass that need not fail again */
};

/* A queue, topic or subscription of the source. */
struct depot {
    enum target_kind kind;
    json_object *item, *entity; /* the same, but for a subscription */
    const char *path;
};

typedef void depot_visitor(struct run *run, const struct depot *depot);

static bool is_chosen(const struct run *run, json_object *entity)
{
    const struct texts *names = &run->invocation->options[OPTION_ENTITY];
    bool chosen = names->count == 0;
    for (size_t i = 0; i < names->count; i++)
        chosen |=
            bytes_equal_ignoring_case(bytes_of_text(names->list[i]), bytes_of_text(json_member_text(entity, "name")));
    return chosen && !invocation_has(run->invocation, OPTION_NO_MESSAGES);
}

static void visit_depots(struct run *run, depot_visitor *visit)
{
    for (enum target_kind kind = TARGET_QUEUE; kind <= TARGET_TOPIC; kind++) {
        for (size_t i = 0; i < json_member_length(run->source, outline_plural(kind)); i++) {
            json_object *entity = json_member_element(run->source, outline_plural(kind), i);
            if (!is_chosen(run, entity))
                continue;
            visit(run, &(struct depot){kind, entity, entity, json_member_text(entity, "name")});
            for (size_t j = 0; j < json_member_length(entity, "subscriptions"); j++) {
                json_object *item = json_member_element(entity, "subscriptions", j);
                char *path = text_format("%s/Subscriptions/%s", json_member_text(entity, "name"),
                                         json_member_text(item, "name"));
                visit(run, &(struct depot){TARGET_SUBSCRIPTION, item, entity, path});
                free(path);
            }
        }
    }
}

static uint64_t count_of(json_object *item, enum atlas_count count)
{
    return json_member_number(json_object_object_get(item, "counts"), ATLAS_COUNT_KEYS[count]);
}

static uint64_t total_of(json_object *item)
{
    uint64_t total = 0;
    for (enum atlas_count count = 0; count < COUNT_KINDS; count++)
        total += count_of(item, count);
    return total;
}

static uint64_t setting_of(json_object *item, enum setting_id id)
{
    return json_object_get_uint64(json_object_object_get(json_object_object_get(item, "settings"), SETTINGS[id].name));
}

static bool forwards(json_object *item)
{
    bool does =
        json_member_text(json_object_object_get(item, "settings"), SETTINGS[SETTING_FORWARD_TO].name)[0] != '\0';
    for (size_t i = 0; i < json_member_length(item, "subscriptions"); i++)
        does |= forwards(json_member_element(item, "subscriptions", i));
    return does;
}

static void note_holdings(struct run *run, const struct depot *depot)
{
    const char *problem = json_member_text(run->problems, depot->path);
    if (total_of(depot->item) == 0 && problem[0] == '\0')
        return;
    json_object *entry = json_append_object(run->left);
    json_set_text(entry, "name", depot->path);
    json_set(entry, "counts", json_object_get(json_object_object_get(depot->item, "counts")));
    if (problem[0] != '\0')
        json_set_text(entry, "problem", problem);
    run->migration.expected += total_of(depot->item);
}

static void take_stock(struct run *run, json_object *result)
{
    run->left = json_set_array(result, "left");
    run->migration.expected = migration_messages_moved(&run->migration);
    visit_depots(run, note_holdings);
}

/* Moving */

static struct api_request adoption_request(const struct run *run, const struct depot *depot)
{
    struct api_request request = command_request("POST", run->invocation, run->migration.client);
    const char **segment = &request.path[2];
    *segment++ = depot->kind == TARGET_QUEUE ? "queues" : "topics";
    *segment++ = json_member_text(depot->entity, "name");
    if (depot->kind == TARGET_SUBSCRIPTION) {
        *segment++ = "subscriptions";
        *segment++ = json_member_text(depot->item, "name");
    }
    *segment++ = "messages";
    *segment = "adopt";
    return request;
}

static uint64_t source_of(const struct run *run, const struct depot *depot)
{
    const struct endpoint *endpoint = &run->migration.origin.endpoint;
    char *host = outline_key(endpoint->host);
    char *identity = text_format("%s:%u %s", host, endpoint->port, json_member_text(depot->entity, "created"));
    uint64_t source = XXH3_64bits(identity, strlen(identity));
    free(identity);
    free(host);
    return source;
}

static void pause_for(const struct run *run, uint64_t duration_ms)
{
    for (uint64_t slept_ms = 0; slept_ms < duration_ms && !*run->migration.interrupted; slept_ms += NAP_MS)
        uv_sleep(NAP_MS);
}

/* The locks of a run that was killed must run out first, or their messages would be overtaken. */
static enum status haul_in_order(struct run *run, const struct depot *depot, struct haul_order order,
                                 struct error *error)
{
    order.minds_locks = !json_member_flag(run->waited, order.path);
    enum status status = haul(&run->migration, &order, error);
    if (status != RB_SESSION_LOCKED)
        return status;
    uint64_t lock_ms = setting_of(depot->item, SETTING_LOCK_DURATION);
    progress_end(&run->migration.progress);
    terminal_line(stderr, "Waiting %s for the locks on %s to run out.", duration_format(lock_ms).text, order.path);
    pause_for(run, lock_ms + PAUSE_MS);
    json_set_flag(run->waited, order.path, true);
    order.minds_locks = false;
    return haul(&run->migration, &order, error);
}

static void move_depot(struct run *run, const struct depot *depot)
{
    static const char *const suffixes[] = {"", "/$DeadLetterQueue", "/$Transfer/$DeadLetterQueue"};
    static const enum atlas_count counts[] = {COUNT_ACTIVE, COUNT_DEAD, COUNT_TRANSFER_DEAD};
    json_object_object_del(run->problems, depot->path);
    for (enum subqueue subqueue = SUBQUEUE_MAIN; subqueue <= SUBQUEUE_TRANSFER_DEAD_LETTER; subqueue++) {
        char *path = text_format("%s%s", depot->path, suffixes[subqueue]);
        struct haul_order order = {
            .path = path,
            .source = source_of(run, depot),
            .subqueue = subqueue,
            .adopt = adoption_request(run, depot),
            .has_scheduled = subqueue == SUBQUEUE_MAIN && count_of(depot->item, COUNT_SCHEDULED) > 0,
            .has_others = depot->kind != TARGET_TOPIC && count_of(depot->item, counts[subqueue]) > 0,
            .has_sessions = subqueue == SUBQUEUE_MAIN && setting_of(depot->item, SETTING_REQUIRES_SESSION),
            .is_partitioned = setting_of(depot->entity, SETTING_PARTITIONS) > 1,
            .may_be_large = setting_of(depot->entity, SETTING_MAX_MESSAGE_SIZE_KB) * KIB > BATCH_BYTES_MAX,
            .forwards = forwards(depot->item),
        };
        struct error error;
        if ((order.has_scheduled || order.has_others || order.has_sessions) && !*run->migration.interrupted &&
            haul_in_order(run, depot, order, &error) != RB_OK) {
            json_set(run->problems, depot->path, json_of_bytes(bytes_of_text(error.text)));
            run->may_succeed |= error.code == RB_IO || error.code == RB_BUSY || error.code == RB_TIMEOUT ||
                                error.code == RB_LOCK_LOST || error.code == RB_SESSION_LOCK_LOST;
        }
        free(path);
    }
}

static void conclude(struct run *run, const struct depot *depot)
{
    uint64_t left = total_of(depot->item);
    for (size_t i = 0; i < json_member_length(depot->item, "subscriptions"); i++)
        left += total_of(json_member_element(depot->item, "subscriptions", i));
    if (depot->kind == TARGET_SUBSCRIPTION || left > 0)
        return;
    struct api_request request = adoption_request(run, depot);
    struct error error;
    struct bytes body = bytes_of((const uint8_t[]){ADOPTION_FORMAT, ADOPTION_CONCLUSION}, 2);
    json_object *reply = NULL;
    if (api_client_deliver(run->migration.client, &request, body, &reply, &error) != RB_OK &&
        error.code != RB_NOT_FOUND)
        json_set(run->problems, depot->path, json_of_bytes(bytes_of_text(error.text)));
    json_object_put(reply);
}

static enum status count_again(struct run *run, json_object *result, struct error *error)
{
    json_object_put(run->source);
    enum status status = atlas_read(&run->migration.origin, false, &run->source, error);
    take_stock(run, result);
    return status;
}

static enum status move_all(struct run *run, json_object *result, struct error *error)
{
    struct migration *migration = &run->migration;
    migration->interrupted = catch_interruption();
    enum status status = count_again(run, result, error);
    for (unsigned pass = 1; status == RB_OK; pass++) {
        uint64_t before = migration_messages_moved(migration);
        run->may_succeed = false;
        visit_depots(run, move_depot);
        pause_for(run, run->may_succeed ? (uint64_t)PAUSE_MS << (pass - 1) : 0);
        status = count_again(run, result, error);
        bool is_worth_it = run->may_succeed || migration_messages_moved(migration) > before || pass == 1;
        if (json_object_array_length(run->left) == 0 || !is_worth_it || pass == PASSES_MAX || *migration->interrupted)
            break;
    }
    progress_end(&migration->progress);
    if (status == RB_OK && !*migration->interrupted) {
        visit_depots(run, conclude);
        take_stock(run, result);
    }
    return status;
}

/* The plan and the report */

static void print_holdings(json_object *result, const char *key, FILE *stream)
{
    if (json_member_length(result, key) == 0)
        return;
    struct table table = TABLE_HEADED("AT THE SOURCE", "ACTIVE OR DEFERRED", "SCHEDULED", "DEAD", "TRANSFERRING");
    for (size_t i = 0; i < json_member_length(result, key); i++) {
        json_object *entry = json_member_element(result, key, i);
        table_add(&table, "%s", json_member_text(entry, "name"));
        table_add(&table, "%" PRIu64, count_of(entry, COUNT_ACTIVE));
        table_add(&table, "%" PRIu64, count_of(entry, COUNT_SCHEDULED));
        table_add(&table, "%" PRIu64, count_of(entry, COUNT_DEAD) + count_of(entry, COUNT_TRANSFER_DEAD));
        table_add(&table, "%" PRIu64, count_of(entry, COUNT_TRANSFERRING));
    }
    table_print(&table, stream);
    for (size_t i = 0; i < json_member_length(result, key); i++) {
        json_object *entry = json_member_element(result, key, i);
        if (json_object_object_get(entry, "problem") != NULL)
            terminal_line(stream, "%s: %s", json_member_text(entry, "name"), json_member_text(entry, "problem"));
    }
}

static void print_not_kept(FILE *stream)
{
    terminal_line(stream, "Not kept:");
    for (size_t i = 0; i < ARRAY_LENGTH(NOT_KEPT); i++)
        terminal_line(stream, "- %s", NOT_KEPT[i]);
}

static void print_plan(json_object *result, FILE *stream)
{
    topology_print_changes(json_object_object_get(result, "changes"), stream);
    print_holdings(result, "left", stream);
    print_not_kept(stream);
}

void migrate_print(const struct invocation *invocation, json_object *result)
{
    if (invocation_has(invocation, OPTION_DRY_RUN)) {
        print_plan(result, stdout);
        return;
    }
    json_object *moved = json_object_object_get(result, "moved");
    terminal_line(stdout,
                  "The topology is copied. Messages moved: %" PRIu64 " active, %" PRIu64 " scheduled, %" PRIu64
                  " deferred, %" PRIu64 " dead-lettered. Session states moved: %" PRIu64 ".",
                  json_member_number(moved, "active"), json_member_number(moved, "scheduled"),
                  json_member_number(moved, "deferred"), json_member_number(moved, "dead_lettered"),
                  json_member_number(moved, "session_states"));
    if (json_member_number(result, "repeats") > 0)
        terminal_line(stdout, "Messages that had arrived before, and were not stored again: %" PRIu64 ".",
                      json_member_number(result, "repeats"));
    for (size_t i = 0; i < json_member_length(result, "states_kept"); i++)
        terminal_line(stdout, "The session %s keeps the state that it has here. The source's differs, and stays there.",
                      json_object_get_string(json_member_element(result, "states_kept", i)));
    print_holdings(result, "left", stdout);
    if (json_member_number(moved, "scheduled") + json_member_number(moved, "deferred") > 0)
        terminal_line(stdout,
                      "The deferred and scheduled ones have new sequence numbers, and the old as their enqueued ones.");
}

static enum status check_choice(const struct run *run, const char *name, struct error *error)
{
    struct suggestion suggestion = {.typed = bytes_of_text(name)};
    for (enum target_kind kind = TARGET_QUEUE; kind <= TARGET_TOPIC; kind++) {
        for (size_t i = 0; i < json_member_length(run->source, outline_plural(kind)); i++) {
            json_object *entity = json_member_element(run->source, outline_plural(kind), i);
            struct bytes known = bytes_of_text(json_member_text(entity, "name"));
            if (bytes_equal_ignoring_case(known, suggestion.typed))
                return RB_OK;
            suggestion_consider(&suggestion, known);
        }
    }
    error_set(error, RB_NOT_FOUND, "the source has no queue or topic '%s'", name);
    return suggestion_offer(&suggestion, error);
}

/* A namespace that moved into itself would only renumber its messages. */
static enum status check_distinct(const struct run *run, struct error *error)
{
    struct api_request request = command_request("GET", run->invocation, run->migration.client);
    json_object *space = NULL;
    enum status status = api_client_insist(run->migration.client, &request, &space, error);
    for (size_t i = 0; i < json_member_length(space, "keys"); i++) {
        json_object *key = json_member_element(space, "keys", i);
        if (strcmp(json_member_text(key, "primary_key"), run->migration.origin.key) == 0 ||
            strcmp(json_member_text(key, "secondary_key"), run->migration.origin.key) == 0)
            status =
                error_set(error, RB_NOT_ALLOWED,
                          "the source's key is one of the namespace '%s' here: name another source, or another key",
                          request.path[1]);
    }
    json_object_put(space);
    return status;
}

static enum status prepare(struct run *run, struct topology_plan *plan, json_object *result, struct error *error)
{
    const struct invocation *invocation = run->invocation;
    struct origin *origin = &run->migration.origin;
    const char *text = invocation->name != NULL ? invocation->name : getenv("RAFTBUS_SOURCE");
    origin->ca_file = invocation_value(invocation, OPTION_CA, NULL);
    if (origin_parse(origin, text != NULL ? text : "", error) != RB_OK || check_distinct(run, error) != RB_OK ||
        atlas_read(origin, true, &run->source, error) != RB_OK)
        return error->code;
    for (size_t i = 0; i < invocation->options[OPTION_ENTITY].count; i++)
        if (check_choice(run, invocation->options[OPTION_ENTITY].list[i], error) != RB_OK)
            return error->code;
    if (topology_plan_make(plan, invocation, run->migration.client, run->source, PLAN_ADDS, error) != RB_OK)
        return error->code;
    json_set(result, "changes", json_object_get(plan->changes));
    take_stock(run, result);
    json_object *not_kept = json_set_array(result, "not_kept");
    for (size_t i = 0; i < ARRAY_LENGTH(NOT_KEPT); i++)
        json_object_array_add(not_kept, json_object_new_string(NOT_KEPT[i]));
    return RB_OK;
}

static enum status confirm(const struct run *run, json_object *result, struct error *error)
{
    const struct invocation *invocation = run->invocation;
    print_plan(result, stderr);
    if (invocation_has(invocation, OPTION_YES))
        return RB_OK;
    char *question =
        text_format("%s %s to the namespace '%s'?",
                    invocation_has(invocation, OPTION_NO_MESSAGES) ? "Copy this from"
                                                                   : "Move all this, removing its messages, from",
                    run->migration.origin.endpoint.host, command_namespace(invocation, run->migration.client));
    enum status answer = terminal_confirm(question, error);
    free(question);
    return answer;
}

static enum status carry_out(struct run *run, const struct topology_plan *plan, json_object *result,
                             struct error *error)
{
    if (confirm(run, result, error) != RB_OK || topology_plan_carry_out(plan, error) != RB_OK)
        return error->code;
    enum status status = invocation_has(run->invocation, OPTION_NO_MESSAGES) ? RB_OK : move_all(run, result, error);
    json_object *moved = json_set_object(result, "moved");
    for (enum cargo cargo = 0; cargo < CARGO_KINDS; cargo++)
        json_set_number(moved, CARGO_KEYS[cargo], run->migration.moved[cargo]);
    json_set_number(result, "repeats", run->migration.repeats);
    json_object *states_kept = json_set_array(result, "states_kept");
    json_object_iter kept;
    json_object_object_foreachC(run->migration.states_kept, kept)
        json_object_array_add(states_kept, json_of_bytes(bytes_of_text(kept.key)));
    if (status == RB_OK && json_member_length(result, "left") == 0 && !*run->migration.interrupted)
        return RB_OK;
    command_print_result(run->invocation, result);
    if (status == RB_OK)
        error_set(error, RB_BUSY, *run->migration.interrupted ? "it was cancelled" : "the source is not empty yet");
    return error_wrap(error, "nothing is lost, and the same command goes on from here");
}

enum status migrate_run(const struct invocation *invocation, struct api_client *client, json_object **result,
                        struct error *error)
{
    static const sig_atomic_t never = 0;
    struct run run = {.migration = {.client = client, .interrupted = &never, .states_kept = json_object_new_object()},
                      .invocation = invocation,
                      .waited = json_object_new_object(),
                      .problems = json_object_new_object()};
    struct topology_plan plan = {0};
    enum status status = prepare(&run, &plan, *result = json_object_new_object(), error);
    if (status == RB_OK && !invocation_has(invocation, OPTION_DRY_RUN))
        status = carry_out(&run, &plan, *result, error);
    topology_plan_free(&plan);
    json_object_put(run.source);
    json_object_put(run.waited);
    json_object_put(run.problems);
    json_object_put(run.migration.states_kept);
    origin_free(&run.migration.origin);
    return status;
}
