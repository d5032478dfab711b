#include "broker/cli/commands.h"
#include "broker/cli/terminal.h"
#include "broker/node/keyring.h"
#include "broker/node/node.h"

enum status serve_run(const struct invocation *invocation, struct error *error)
{
    struct config config;
    if (config_load(invocation_value(invocation, OPTION_CONFIG, NULL), &config, error) != RB_OK)
        return error->code;
    enum status status = node_run(&config, error);
    config_free(&config);
    return status;
}

enum status config_check_run(const struct invocation *invocation, struct error *error)
{
    struct config config;
    if (config_load(invocation_value(invocation, OPTION_CONFIG, NULL), &config, error) != RB_OK)
        return error->code;
    enum status status = keyring_check(&config, error);
    if (status == RB_OK)
        terminal_line(stdout, "The files of node %" PRIu64 " of the cluster %s are in order.", config.node,
                      config.cluster);
    config_free(&config);
    return status;
}
