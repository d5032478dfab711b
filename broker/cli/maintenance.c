/* Drains and upgrades. */
#include <uv.h>

#include "broker/cli/commands.h"
#include "broker/cli/terminal.h"

enum { POLL_MS = 100, POLLS_PER_REPORT = 20 };

static enum status ask_drain(const struct invocation *invocation, struct api_client *client, const char *method,
                             json_object *body, json_object **result, struct error *error)
{
    json_object_put(*result);
    *result = NULL;
    return api_client_call(client, &(struct api_request){method, {"nodes", invocation->name, "drain"}, body}, result,
                           error);
}

static enum status await_drain(const struct invocation *invocation, struct api_client *client, json_object **result,
                               struct error *error)
{
    for (unsigned polls = 1; !json_member_flag(*result, "drained"); polls++) {
        uint64_t leaders = json_member_number(*result, "leaders"), clients = json_member_number(*result, "clients");
        if (!json_member_flag(*result, "draining"))
            return error_set(error, RB_CONFLICT, "node %s was restarted or undrained meanwhile", invocation->name);
        if (json_member_flag(*result, "overdue"))
            return error_set(error, RB_TIMEOUT,
                             "after its drain_timeout node %s still leads %" PRIu64 " groups, and goes on trying: "
                             "see `raftbus cluster status`",
                             invocation->name, leaders);
        if (polls % POLLS_PER_REPORT == 0)
            terminal_line(stderr, "Node %s still leads %" PRIu64 " groups and has %" PRIu64 " clients.",
                          invocation->name, leaders, clients);
        uv_sleep(POLL_MS);
        if (ask_drain(invocation, client, "GET", NULL, result, error) != RB_OK)
            return error->code;
    }
    return RB_OK;
}

enum status node_drain(const struct invocation *invocation, struct api_client *client, json_object **result,
                       struct error *error)
{
    json_object *body = json_object_new_object();
    json_set_flag(body, "force", invocation_has(invocation, OPTION_FORCE));
    enum status status = ask_drain(invocation, client, "PUT", body, result, error);
    json_object_put(body);
    return status == RB_OK ? await_drain(invocation, client, result, error) : status;
}

enum status node_undrain(const struct invocation *invocation, struct api_client *client, json_object **result,
                         struct error *error)
{
    return ask_drain(invocation, client, "DELETE", NULL, result, error);
}

void node_print_drain(const struct invocation *invocation, json_object *result)
{
    const char *node = invocation->name;
    uint64_t leaders = json_member_number(result, "leaders");
    if (!json_member_flag(result, "draining")) {
        terminal_line(stdout, "Node %s takes clients and leadership again.", node);
        return;
    }
    if (leaders == 0)
        terminal_line(stdout, "Node %s is drained: it leads nothing and has no clients.", node);
    else
        terminal_line(stdout, "Node %s has no clients, but leads %" PRIu64 " groups that no other node can take.", node,
                      leaders);
    terminal_line(stdout, "Restart it, or run: raftbus node undrain %s", node);
}

enum status cluster_upgrade(const struct invocation *invocation, struct api_client *client, json_object **result,
                            struct error *error)
{
    if (strcmp(invocation->name, "finalize") != 0)
        return error_set(error, RB_INVALID, "unknown step '%s': the command is `raftbus cluster upgrade finalize`",
                         invocation->name);
    if (command_confirm(invocation, error,
                        "Finalize the upgrade? No node can be rolled back to an older release afterwards.") != RB_OK)
        return error->code;
    return api_client_call(client, &(struct api_request){"POST", .path = {"cluster", "upgrade", "finalize"}}, result,
                           error);
}

void cluster_print_upgraded(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    printf("The cluster is at version %" PRIu64 ".\n", json_member_number(result, "version"));
}
