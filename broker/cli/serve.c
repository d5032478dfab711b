#include "broker/cli/commands.h"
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
