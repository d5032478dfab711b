/* `cluster verify` and `cluster recover`. */
#include <uv.h>

#include "broker/cli/commands.h"
#include "broker/cli/terminal.h"
#include "proto/atom/schema.h"

enum { POLL_MS = 250, POLLS_PER_REPORT = 8, POLLS_WITHOUT_PROGRESS_MAX = 240, GROUPS_SHOWN_MAX = 20 };

static const char *const TOTALS[] = {"replicas",      "bytes",        "mismatches",
                                     "damaged_packs", "mended_packs", "condemned_replicas"};

static enum status ask_progress(struct api_client *client, const char *method, json_object **progress,
                                struct error *error)
{
    json_object_put(*progress);
    *progress = NULL;
    if (api_client_call(client, &(struct api_request){method, .path = {"cluster", "verify"}}, progress, error) != RB_OK)
        return error->code;
    if (json_member_number(*progress, "silent_node") != 0)
        return error_set(error, RB_BUSY, "node %" PRIu64 " does not answer, so its replicas cannot be verified",
                         json_member_number(*progress, "silent_node"));
    return RB_OK;
}

/* What has been counted since `start`. A node that starts again to repair its store counts from zero. */
static json_object *totals_since(const json_object *start, const json_object *progress)
{
    json_object *totals = json_object_new_object();
    for (size_t i = 0; i < ARRAY_LENGTH(TOTALS); i++) {
        uint64_t before = json_member_number(json_member(start, "totals", json_type_object), TOTALS[i]);
        uint64_t now = json_member_number(json_member(progress, "totals", json_type_object), TOTALS[i]);
        json_set_number(totals, TOTALS[i], now - MIN(before, now));
    }
    return totals;
}

static enum status check_outcome(const json_object *progress, struct error *error)
{
    if (json_member_number(progress, "stuck") > 0)
        return error_set(error, RB_CORRUPT, "messages are damaged on every replica: see `raftbus cluster status`");
    if (json_member_number(progress, "disputed") > 0)
        return error_set(error, RB_CORRUPT, "replicas differ, and no majority agrees: see `raftbus cluster status`");
    return RB_OK;
}

static uint64_t count_unfinished(const json_object *progress)
{
    return json_member_number(progress, "unverified") + json_member_number(progress, "condemned") +
           json_member_number(progress, "mending") - json_member_number(progress, "stuck");
}

/* A node that falls silent may have met a damaged table. It has forgotten the verification when it is back. */
static enum status await_verification(struct api_client *client, json_object **progress, struct error *error)
{
    uint64_t seen = 0;
    enum status status = ask_progress(client, "POST", progress, error);
    for (unsigned polls = 1, idle_polls = 0; status != RB_OK || count_unfinished(*progress) > 0; polls++) {
        const json_object *totals = json_member(*progress, "totals", json_type_object);
        uint64_t done = json_member_number(totals, "bytes") + json_member_number(totals, "replicas") +
                        json_member_number(totals, "mended_packs");
        idle_polls = done == seen ? idle_polls + 1 : 0;
        seen = done;
        if (idle_polls == POLLS_WITHOUT_PROGRESS_MAX)
            return status != RB_OK ? status
                                   : error_set(error, RB_TIMEOUT,
                                               "%" PRIu64 " replicas get no further: see `raftbus cluster status`",
                                               count_unfinished(*progress));
        if (polls % POLLS_PER_REPORT == 0)
            terminal_line(stderr, "%" PRIu64 " replicas to go.", count_unfinished(*progress));
        uv_sleep(POLL_MS);
        status = ask_progress(client, status == RB_OK ? "GET" : "POST", progress, error);
    }
    return check_outcome(*progress, error);
}

enum status cluster_verify(const struct invocation *invocation, struct api_client *client, json_object **result,
                           struct error *error)
{
    (void)invocation;
    json_object *start = NULL;
    enum status status = ask_progress(client, "GET", &start, error);
    json_object *progress = json_object_get(start);
    if (status == RB_OK)
        status = await_verification(client, &progress, error);
    *result = totals_since(start, progress);
    json_object_put(start);
    json_object_put(progress);
    return status;
}

void cluster_print_verified(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    uint64_t packs = json_member_number(result, "damaged_packs");
    uint64_t replicas = json_member_number(result, "condemned_replicas");
    terminal_line(stdout, "Read and compared %" PRIu64 " replicas, %" PRIu64 " MB in all.",
                  json_member_number(result, "replicas"), json_member_number(result, "bytes") / MIB);
    if (packs + replicas == 0)
        terminal_line(stdout, "Nothing is damaged.");
    else
        terminal_line(stdout, "Mended %" PRIu64 " damaged packs of messages, and replaced %" PRIu64 " replicas.", packs,
                      replicas);
}

/* Only the node with the best catalog can answer, and it need not be one that can serve. An empty one may not
 * know the operator. */
static enum status ask_recovery(struct api_client *client, const char *method, json_object **plan, struct error *error)
{
    struct api_request request = {method, .path = {"cluster", "recover"}};
    struct error refusal = {0};
    json_object_put(*plan);
    *plan = NULL;
    for (size_t endpoint = 0; endpoint < api_client_context(client)->endpoint_count; endpoint++) {
        enum status status = api_client_call_node(client, endpoint, &request, plan, error);
        if (status != RB_CONFLICT && status != RB_IO && status != RB_UNAUTHORIZED)
            return status;
        if (refusal.code != RB_CONFLICT)
            refusal = *error;
    }
    *error = refusal;
    return error->code;
}

static void print_stranded(const json_object *plan, FILE *stream)
{
    struct table table = TABLE_HEADED("GROUP", "GOES ON FROM", "MAY HAVE LOST");
    size_t count = json_member_length(plan, "stranded");
    for (size_t i = 0; i < MIN(count, (size_t)GROUPS_SHOWN_MAX); i++) {
        const json_object *group = json_member_element(plan, "stranded", i);
        uint64_t survivor = json_member_number(group, "survivor");
        if (json_member_text(group, "entity")[0] == '\0')
            table_add(&table, "the catalog");
        else
            table_add(&table, "%s/%s, partition %" PRIu64, json_member_text(group, "namespace"),
                      json_member_text(group, "entity"), json_member_number(group, "partition"));
        if (survivor == 0) {
            table_add(&table, "nothing");
            table_add(&table, "every message");
            continue;
        }
        table_add(&table, "node %" PRIu64, survivor);
        table_add(&table, "what happened after %s",
                  schema_format_time((int64_t)json_member_number(group, "complete_until_ms")).text);
    }
    table_print(&table, stream);
    if (count > GROUPS_SHOWN_MAX)
        terminal_line(stream, "and %zu more.", count - GROUPS_SHOWN_MAX);
}

static enum status confirm_recovery(const struct invocation *invocation, const json_object *plan, struct error *error)
{
    size_t count = json_member_length(plan, "stranded"), emptied = 0;
    for (size_t i = 0; i < count; i++)
        emptied += json_member_number(json_member_element(plan, "stranded", i), "survivor") == 0;
    terminal_line(stderr, "%zu groups have lost their majority, and %zu of them every replica.", count, emptied);
    print_stranded(plan, stderr);
    terminal_lines(stderr,
                   "Messages that were sent after those times may be gone, and those that were settled may come\n"
                   "again. The lost nodes' old data can never be used again.");
    return command_confirm(invocation, error, "Recover the cluster?");
}

static enum status take_steps(struct api_client *client, struct error *error)
{
    json_object *plan = NULL;
    enum status status;
    size_t left = SIZE_MAX;
    for (unsigned idle_polls = 0; (status = ask_recovery(client, "POST", &plan, error)) == RB_OK; idle_polls++) {
        size_t count = json_member_length(plan, "stranded");
        if (count == 0)
            break;
        if (count != left) {
            terminal_line(stderr, "%zu groups to go.", count);
            idle_polls = 0;
        }
        left = count;
        if (idle_polls == POLLS_WITHOUT_PROGRESS_MAX) {
            status = error_set(error, RB_TIMEOUT, "the recovery gets no further: see `raftbus cluster status`");
            break;
        }
        uv_sleep(POLL_MS);
    }
    json_object_put(plan);
    return status;
}

enum status cluster_recover(const struct invocation *invocation, struct api_client *client, json_object **result,
                            struct error *error)
{
    if (ask_recovery(client, "GET", result, error) != RB_OK)
        return error->code;
    if (json_member_length(*result, "stranded") == 0)
        return RB_OK;
    if (confirm_recovery(invocation, *result, error) != RB_OK)
        return error->code;
    return take_steps(client, error);
}

void cluster_print_recovered(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    if (json_member_length(result, "stranded") == 0)
        terminal_line(stdout, "Every group has its majority, so there is nothing to recover.");
    else
        terminal_line(stdout, "Recovered. The empty nodes are being refilled: see `raftbus cluster status`.");
}
