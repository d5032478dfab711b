/* `raftbus init` and `raftbus node issue`: folders for new nodes. */
#include <dirent.h>
#include <unistd.h>

#include "base/file.h"
#include "broker/admin/operator.h"
#include "broker/cli/commands.h"
#include "broker/cli/init/furnish.h"
#include "broker/cli/terminal.h"

static bool is_empty(const char *directory)
{
    DIR *listing = opendir(directory);
    if (listing == NULL)
        return false;
    size_t count = 0;
    while (readdir(listing) != NULL)
        count++;
    closedir(listing);
    return count <= 2; /* . and .. */
}

/* For the nodes from `first` on. The plan goes last: until then nothing counts as issued. */
static enum status write_nodes(struct kit *kit, size_t first, const char *token, const struct invocation *invocation,
                               struct error *error)
{
    const struct plan *plan = &kit->plan;
    for (size_t i = first; i < plan->node_count; i++)
        if (directory_make(kit_path(kit, plan->nodes[i].id, "").text, error) != RB_OK)
            return error->code;
    if (kit_load_server(kit, invocation, error) != RB_OK || furnish_trust(kit, error) != RB_OK)
        return error->code;
    for (size_t i = first; i < plan->node_count; i++)
        if (furnish_certificates(kit, &plan->nodes[i], error) != RB_OK ||
            furnish_config(kit, &plan->nodes[i], error) != RB_OK)
            return error->code;
    if (furnish_context(kit, token, error) != RB_OK)
        return error->code;
    return json_write_file(kit_path(kit, 0, KIT_PLAN).text, plan->file, error);
}

static enum status write_kit(struct kit *kit, const char *token, const struct invocation *invocation,
                             struct error *error)
{
    struct folder_path authority = kit_path(kit, 0, KIT_AUTHORITY);
    if (directory_make(kit_path(kit, 0, "private").text, error) != RB_OK ||
        tls_identity_write(&kit->authority->identity, authority.text, authority.text, error) != RB_OK ||
        write_nodes(kit, 0, token, invocation, error) != RB_OK)
        return error->code;
    return kit_save_server(kit, error);
}

static enum status make_kit(struct kit *kit, const struct invocation *invocation, struct error *error)
{
    struct platform platform;
    platform_init_system(&platform);
    struct operator_digits token = operator_token_new(&platform);
    char invented[32];
    snprintf(invented, sizeof invented, "bus-%08" PRIx32, (uint32_t)platform_random_u64(&platform));
    bool existed = kit_has(kit, 0, "");
    if (plan_make(&kit->plan, invocation, invocation_value(invocation, OPTION_CLUSTER, invented),
                  operator_token_digest(token.text).text, error) != RB_OK ||
        kit_choose_authority(kit, invocation, &kit->authority, error) != RB_OK ||
        directory_make(kit->directory, error) != RB_OK || directory_lock(kit->directory, &kit->lock, error) != RB_OK)
        return error->code;
    if (!is_empty(kit->directory))
        return error_set(error, RB_EXISTS, "%s is not empty, and `init` overwrites nothing: choose another --dir",
                         kit->directory);
    if (write_kit(kit, token.text, invocation, error) == RB_OK)
        return RB_OK;
    (existed ? directory_empty : directory_remove)(kit->directory, &(struct error){0}); /* It held nothing before. */
    return error->code;
}

static void print_first_steps(const struct kit *kit)
{
    const struct plan *plan = &kit->plan;
    terminal_line(stdout, "Wrote the cluster %s to %s. Keep that directory, and keep it off the nodes:", plan->cluster,
                  kit->directory);
    puts("it holds the CA's key and an operator's token.");
    if (plan->node_count < 3)
        puts("With fewer than three nodes, the cluster stops when one does.");
    printf("\n1. Install raftbus on each host. Open port %u between them, and for clients", plan->peer_port);
    for (size_t i = 0; i < plan->port_count; i++)
        printf("%s %u", i > 0 ? " and" : "", plan->ports[i]);
    puts(".\n2. Copy each node's folder to /etc/raftbus, and start it:");
    for (size_t i = 0; i < plan->node_count; i++)
        furnish_print_copy(kit, &plan->nodes[i], true);
    char *context = terminal_shell_word(kit_path(kit, 0, KIT_CONTEXT).text);
    puts("3. Found the cluster, and get a connection string:");
    terminal_line(stdout, "     export RAFTBUS_CONTEXT=%s", context);
    free(context);
    puts("     raftbus cluster found\n     raftbus namespace create default");
    if (kit->server.key == NULL || kit->server_authorities != NULL)
        terminal_line(stdout, "4. Have your applications trust %s.", kit_path(kit, 0, "ca.pem").text);
}

enum status init_run(const struct invocation *invocation, struct error *error)
{
    struct kit kit;
    kit_init(&kit, invocation);
    enum status status = make_kit(&kit, invocation, error);
    if (status == RB_OK)
        print_first_steps(&kit);
    kit_close(&kit);
    return status;
}

static enum status issue_node(struct kit *kit, const struct invocation *invocation, struct error *error)
{
    struct plan *plan = &kit->plan;
    if (kit_open(kit, error) != RB_OK || kit_load_authorities(kit, KIT_AUTHORITY, error) != RB_OK)
        return error->code;
    for (const struct planned_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++)
        if (strcasecmp(node->host, invocation->name) == 0 && kit_has(kit, node->id, ""))
            return error_set(error, RB_EXISTS, "%s is node %" PRIu32 ": if that has left the cluster, delete %s",
                             node->host, node->id, kit_path(kit, node->id, "").text);
    if (plan_add_node(plan, invocation->name, invocation_value(invocation, OPTION_ZONE, ""), error) != RB_OK)
        return error->code;
    uint32_t id = plan->nodes[plan->node_count - 1].id;
    if (kit_has(kit, id, ""))
        return error_set(error, RB_EXISTS, "%s exists, but is not in " KIT_PLAN ": move it away",
                         kit_path(kit, id, "").text);
    if (write_nodes(kit, plan->node_count - 1, NULL, invocation, error) == RB_OK)
        return RB_OK;
    directory_remove(kit_path(kit, id, "").text, &(struct error){0});
    return error->code;
}

enum status node_issue_run(const struct invocation *invocation, struct error *error)
{
    struct kit kit;
    kit_init(&kit, invocation);
    enum status status = issue_node(&kit, invocation, error);
    if (status == RB_OK) {
        const struct planned_node *node = &kit.plan.nodes[kit.plan.node_count - 1];
        terminal_line(stdout, "Wrote %s.", kit_path(&kit, node->id, "").text);
        puts("\n1. Install raftbus on the host, copy the folder to /etc/raftbus, and start it:");
        furnish_print_copy(&kit, node, true);
        puts("2. Add it to the cluster:");
        terminal_line(stdout, "     raftbus node add %" PRIu32 " --address %s", node->id,
                      furnish_address(node->host, kit.plan.peer_port).text);
    }
    kit_close(&kit);
    return status;
}
