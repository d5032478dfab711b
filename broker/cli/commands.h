/* The table of commands, and what each runs. */
#pragma once

#include "broker/cli/api_client.h"
#include "broker/cli/invocation.h"

/* Runs on this machine. */
typedef enum status local_action(const struct invocation *invocation, struct error *error);
/* Asks the context's cluster. `*result` is what --json prints; the caller releases it, after a failure too. */
typedef enum status remote_action(const struct invocation *invocation, struct api_client *client, json_object **result,
                                  struct error *error);
/* Prints a result for people. */
typedef void result_printer(json_object *result);

struct command {
    const char *noun;
    const char *verb; /* NULL for a command of one word */
    bool takes_name;
    const char *summary;
    unsigned options; /* a bit for each option_id, beside those that all of its kind take */

    local_action *run;
    remote_action *ask;
    result_printer *print;
};

local_action serve_run, dev_run;
remote_action cluster_found, cluster_status, namespace_create, namespace_list, namespace_show;
remote_action queue_create, queue_get, queue_delete;
result_printer cluster_print_founded, cluster_print_status, namespace_print, namespace_print_list;
result_printer queue_print_created, queue_print_list, queue_print, queue_print_deleted;

/* Carries out a command line, and returns the exit status: 0, 1 for a failure, or 2 for a mistake in its form. */
int commands_main(int argc, char **argv);
