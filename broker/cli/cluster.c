#include "broker/cli/commands.h"
#include "broker/cli/terminal.h"

enum status cluster_found(const struct invocation *invocation, struct api_client *client, json_object **result,
                          struct error *error)
{
    (void)invocation;
    return api_client_call(client, &(struct api_request){"POST", .path = {"cluster", "found"}}, result, error);
}

void cluster_print_founded(const struct invocation *invocation, json_object *result)
{
    (void)invocation, (void)result;
    puts("Founded the cluster. Next: raftbus namespace create NAME");
}

enum status cluster_status(const struct invocation *invocation, struct api_client *client, json_object **result,
                           struct error *error)
{
    (void)invocation;
    return api_client_call(client, &(struct api_request){"GET", .path = {"cluster"}}, result, error);
}

static const char *node_state(const json_object *node)
{
    if (!json_member_flag(node, "reachable"))
        return "unreachable";
    if (json_member_flag(node, "draining"))
        return "draining";
    if (!json_member_flag(node, "admitted"))
        return "not admitted";
    return strcmp(json_member_text(node, "state"), "member") == 0 ? "up" : json_member_text(node, "state");
}

static void print_findings(const json_object *result)
{
    for (size_t i = 0; i < json_member_length(result, "findings"); i++) {
        const json_object *finding = json_member_element(result, "findings", i);
        const char *remedy = json_member_text(finding, "remedy");
        putchar('\n');
        terminal_line(stdout, "%-8s %s", json_member_text(finding, "severity"), json_member_text(finding, "cause"));
        if (remedy[0] != '\0')
            terminal_line(stdout, "%-8s %s", "", remedy);
    }
}

void cluster_print_status(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    bool has_fault = strcmp(json_member_text(json_member_element(result, "findings", 0), "severity"), "fault") == 0;
    if (!json_member_flag(result, "founded"))
        puts("The cluster is not founded. Once all its nodes are reachable, run: raftbus cluster found\n");
    else if (json_member_flag(result, "healthy") && has_fault)
        puts("Every group has a leader and current replicas, but operations may fail. See below for what to do.\n");
    else if (json_member_flag(result, "healthy"))
        printf("Healthy: every group (%" PRIu64 " in all) has a leader and current replicas.\n\n",
               json_member_number(result, "groups"));
    else if (has_fault)
        puts("Not healthy: operations may fail. See below for what to do.\n");
    else
        puts("Not healthy, but serving: a replica is away, behind or on the move.\n");

    struct table table = TABLE_HEADED("NODE", "ZONE", "STATE", "RELEASE", "REPLICAS", "LEADS", "OF THOSE DEGRADED");
    for (size_t i = 0; i < json_member_length(result, "nodes"); i++) {
        const json_object *node = json_member_element(result, "nodes", i);
        table_add(&table, "%" PRIu64, json_member_number(node, "id"));
        table_add(&table, "%s", node_zone_text(node));
        table_add(&table, "%s", node_state(node));
        table_add(&table, "%s", json_member_text(node, "release"));
        table_add(&table, "%" PRIu64, json_member_number(node, "replicas"));
        table_add(&table, "%" PRIu64, json_member_number(node, "leaders"));
        table_add(&table, "%" PRIu64, json_member_number(node, "leaders_degraded"));
    }
    table_print(&table, stdout);
    print_findings(result);
}
