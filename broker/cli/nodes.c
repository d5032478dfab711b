/* The commands that change which nodes a cluster has. */
#include <uv.h>

#include "base/quantity.h"
#include "broker/cli/commands.h"
#include "broker/cli/terminal.h"
#include "replication/network.h"

enum { POLL_MS = 250, POLLS_PER_LINE = 8, FAILED_POLLS_MAX = 20 };

enum status node_list(const struct invocation *invocation, struct api_client *client, json_object **result,
                      struct error *error)
{
    (void)invocation;
    return api_client_call(client, &(struct api_request){"GET", .path = {"nodes"}}, result, error);
}

static enum status parse_id(const char *text, uint64_t *id, struct error *error)
{
    return number_parse(text, 1, NODES_MAX, id, error) == RB_OK ? RB_OK : error_wrap(error, "the node's id");
}

/* With the address and zone that the invocation has. `replaces` is 0 for none. */
static enum status send_node(const char *method, const char *id, uint64_t replaces, const struct invocation *invocation,
                             struct api_client *client, json_object **result, struct error *error)
{
    json_object *body = json_object_new_object();
    command_copy_option(invocation, OPTION_ADDRESS, body, "address");
    command_copy_option(invocation, OPTION_ZONE, body, "zone");
    if (replaces != 0)
        json_set_number(body, "replaces", replaces);
    enum status status = api_client_call(client, &(struct api_request){method, {"nodes", id}, body}, result, error);
    json_object_put(body);
    return status;
}

enum status node_add(const struct invocation *invocation, struct api_client *client, json_object **result,
                     struct error *error)
{
    if (!invocation_has(invocation, OPTION_ADDRESS))
        return error_set(error, RB_INVALID, "`node add` needs --address HOST:PORT");
    return send_node("PUT", invocation->name, 0, invocation, client, result, error);
}

enum status node_update(const struct invocation *invocation, struct api_client *client, json_object **result,
                        struct error *error)
{
    if (!invocation_has(invocation, OPTION_ADDRESS) && !invocation_has(invocation, OPTION_ZONE))
        return error_set(error, RB_INVALID, "`node update` needs --address or --zone");
    return send_node("PATCH", invocation->name, 0, invocation, client, result, error);
}

static bool has_state(const json_object *node, const char *state)
{
    return strcmp(json_member_text(node, "state"), state) == 0;
}

/* The first whose member has that value, or NULL. */
static const json_object *find_node(const json_object *list, const char *key, uint64_t value)
{
    for (size_t i = 0; i < json_member_length(list, "nodes"); i++)
        if (json_member_number(json_member_element(list, "nodes", i), key) == value)
            return json_member_element(list, "nodes", i);
    return NULL;
}

/* For the caller to free. */
static char *describe_progress(const json_object *list, const json_object *node)
{
    uint64_t id = json_member_number(node, "id"), replicas = json_member_number(node, "replicas");
    const json_object *successor = find_node(list, "replaces", id);
    if (successor != NULL)
        return text_format("Waiting for node %" PRIu64 " to start at %s.", json_member_number(successor, "id"),
                           json_member_text(successor, "address"));
    if (has_state(node, "departing"))
        return text_format("Node %" PRIu64 " holds nothing, and is stopping.", id);
    struct buffer text = {0};
    buffer_put_format(&text, "Node %" PRIu64 " has %" PRIu64 " replica%s left.", id, replicas,
                      replicas == 1 ? "" : "s");
    for (size_t i = 0; i < json_member_length(list, "nodes"); i++) {
        const json_object *other = json_member_element(list, "nodes", i);
        if (other != node && has_state(other, "member") && !json_member_flag(other, "reachable"))
            buffer_put_format(&text, " Node %" PRIu64 " does not answer: start or remove it.",
                              json_member_number(other, "id"));
    }
    return (char *)text.data;
}

struct progress {
    char *line; /* the last that was printed */
    unsigned polls_since;
};

/* Takes over the line. */
static void show_progress(struct progress *progress, char *line)
{
    if (progress->line != NULL && (++progress->polls_since < POLLS_PER_LINE || strcmp(line, progress->line) == 0)) {
        free(line);
        return;
    }
    terminal_line(stderr, "%s", line);
    free(progress->line);
    *progress = (struct progress){.line = line};
}

/* RB_BUSY while it is under way. */
static enum status check_removal(const json_object *list, uint64_t id, struct progress *progress, struct error *error)
{
    const json_object *node = find_node(list, "id", id);
    if (node == NULL)
        return RB_OK;
    if (has_state(node, "member") && find_node(list, "replaces", id) == NULL)
        return error_set(error, RB_CONFLICT, "node %" PRIu64 " stays, since its successor was removed", id);
    show_progress(progress, describe_progress(list, node));
    return RB_BUSY;
}

/* The node that answers may be the one that is leaving, so a poll may fail. */
static enum status await_removal(struct api_client *client, uint64_t id, struct error *error)
{
    struct progress progress = {0};
    enum status status = RB_BUSY;
    for (unsigned failures = 0; status == RB_BUSY; uv_sleep(POLL_MS)) {
        json_object *list = NULL;
        failures = node_list(NULL, client, &list, error) == RB_OK ? 0 : failures + 1;
        if (failures == 0)
            status = check_removal(list, id, &progress, error);
        json_object_put(list);
        if (failures == FAILED_POLLS_MAX)
            break;
    }
    free(progress.line);
    return status == RB_BUSY ? error_wrap(error, "the removal goes on, but cannot be watched") : status;
}

/* Replaces the result with the node that is removed. */
static enum status follow_removal(const struct invocation *invocation, struct api_client *client, uint64_t id,
                                  json_object **result, struct error *error)
{
    json_object_put(*result);
    *result = NULL;
    if (!invocation_has(invocation, OPTION_NO_WAIT) && await_removal(client, id, error) != RB_OK)
        return error->code;
    return api_client_call(client, &(struct api_request){"GET", .path = {"nodes", invocation->name}}, result, error);
}

static enum status confirm_removal(const struct invocation *invocation, uint64_t *id, struct error *error)
{
    if (parse_id(invocation->name, id, error) != RB_OK)
        return error->code;
    return command_confirm(
        invocation, error,
        "Remove node %" PRIu64 "? Its replicas move to other nodes, it stops, and its certificate is refused.", *id);
}

enum status node_remove(const struct invocation *invocation, struct api_client *client, json_object **result,
                        struct error *error)
{
    uint64_t id;
    struct api_request request = {"DELETE", .path = {"nodes", invocation->name}};
    if (confirm_removal(invocation, &id, error) != RB_OK || api_client_call(client, &request, result, error) != RB_OK)
        return error->code;
    return follow_removal(invocation, client, id, result, error);
}

enum status node_replace(const struct invocation *invocation, struct api_client *client, json_object **result,
                         struct error *error)
{
    const char *successor = invocation_value(invocation, OPTION_WITH, NULL);
    if (successor == NULL || !invocation_has(invocation, OPTION_ADDRESS))
        return error_set(error, RB_INVALID, "`node replace` needs the new node's --with ID and --address HOST:PORT");
    uint64_t id;
    if (confirm_removal(invocation, &id, error) != RB_OK ||
        send_node("PUT", successor, id, invocation, client, result, error) != RB_OK)
        return error->code;
    return follow_removal(invocation, client, id, result, error);
}

const char *node_zone_text(const json_object *node)
{
    const char *zone = json_member_text(node, "zone");
    return zone[0] != '\0' ? zone : "-";
}

void node_print_list(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    struct table table = TABLE_HEADED("NODE", "ADDRESS", "ZONE", "STATE", "CATALOG", "REPLICAS", "TO LEAD");
    for (size_t i = 0; i < json_member_length(result, "nodes"); i++) {
        const json_object *node = json_member_element(result, "nodes", i);
        table_add(&table, "%" PRIu64, json_member_number(node, "id"));
        table_add(&table, "%s", json_member_text(node, "address"));
        table_add(&table, "%s", node_zone_text(node));
        table_add(&table, "%s%s", json_member_text(node, "state"),
                  json_member_flag(node, "reachable") ? "" : ", unreachable");
        table_add(&table, "%s", json_member_flag(node, "catalog_voter") ? "voter" : "-");
        table_add(&table, "%" PRIu64, json_member_number(node, "replicas"));
        table_add(&table, "%" PRIu64, json_member_number(node, "preferred_leaders"));
    }
    table_print(&table, stdout);
}

void node_print_added(const struct invocation *invocation, json_object *result)
{
    terminal_line(stdout, "Added node %s. Once it runs at %s it joins, and replicas move to it: raftbus cluster status",
                  invocation->name, json_member_text(result, "address"));
}

void node_print_removal(const struct invocation *invocation, json_object *result)
{
    if (has_state(result, "removed"))
        terminal_line(stdout, "Removed node %s. Its data directory can be deleted.", invocation->name);
    else
        terminal_line(stdout, "Node %s will be removed. To watch: raftbus node list", invocation->name);
}
