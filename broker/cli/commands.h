/* The table of commands, and what each runs. */
#pragma once

#include "broker/admin/target.h"
#include "broker/cli/api_client.h"
#include "broker/cli/invocation.h"
#include "broker/cli/terminal.h"

/* Runs on this machine. */
typedef enum status local_action(const struct invocation *invocation, struct error *error);
/* Asks the context's cluster. `*result` is what --json prints; the caller releases it, after a failure too. */
typedef enum status remote_action(const struct invocation *invocation, struct api_client *client, json_object **result,
                                  struct error *error);
/* Runs another program, and returns the exit status. */
typedef int wrapping_action(const struct invocation *invocation);
/* Likewise, for the messages of what the command names. One that prints as it goes leaves no result. */
struct place;
typedef enum status place_action(struct place *place, json_object **result, struct error *error);
/* Prints a result for people. */
typedef void result_printer(const struct invocation *invocation, json_object *result);

/* A bit for each option_id. */
typedef unsigned __int128 option_set;

struct command {
    const char *noun;
    const char *verb;     /* NULL for a command of one word */
    const char *argument; /* what the help calls it; NULL if it takes none, and in brackets if it need not */
    const char *summary;
    option_set options; /* beside those that all of its kind take */

    local_action *run;
    remote_action *ask;
    result_printer *print;
    enum target_kind kind; /* for the commands that queues, topics, subscriptions and rules share */
    wrapping_action *wrap;
    place_action *work;       /* for `place_run` */
    const char *const *helps; /* by option, for those that mean something of its own here; may be NULL */
    bool reports_failure;     /* a result that it leaves after a failure says how bad that is, and is printed */
};

local_action serve_run, dev_run;
local_action init_run, node_issue_run, config_check_run;
local_action certificate_renew_run, ca_add_run, ca_switch_run, ca_drop_run;
remote_action certificate_list, operator_create, operator_list, operator_revoke;
result_printer certificate_print_list, operator_print_created, operator_print_list;
remote_action cluster_found, cluster_status;
remote_action node_list, node_add, node_update, node_remove, node_replace;
remote_action namespace_create, namespace_get, namespace_update, namespace_delete;
remote_action entity_create, entity_list, entity_show, entity_update, entity_delete;
remote_action key_create, key_get, key_rotate, key_delete;
remote_action issuer_add, issuer_get, issuer_update, issuer_remove, role_assign, role_list, role_remove;
result_printer issuer_print, issuer_print_list, role_print_change, role_print_list;
remote_action event_subscription_create, event_subscription_list, event_subscription_delete;
result_printer event_subscription_print_created, event_subscription_print_list;
remote_action backup_run_create, backup_run_restore;
local_action backup_run_verify;
result_printer backup_print, backup_print_restored;
local_action completion_run, manual_run;
remote_action node_drain, node_undrain, cluster_upgrade;
result_printer node_print_drain, cluster_print_upgraded;
remote_action cluster_verify, cluster_recover;
result_printer cluster_print_verified, cluster_print_recovered;
remote_action fault_set, fault_list, fault_clear;
result_printer fault_print_set, fault_print_list, fault_print_cleared;
wrapping_action fault_run;
remote_action geo_pair, geo_status, geo_promote, geo_suspend, geo_resume, geo_unpair, geo_drill, geo_drills;
result_printer geo_print, geo_print_drill, geo_print_drills;

local_action relay_expose_run, relay_forward_run;
remote_action topology_export, topology_diff, topology_apply, migrate_run;
result_printer topology_print_diff, topology_print_applied, migrate_print;
remote_action bench_run;
result_printer bench_print;
result_printer cluster_print_founded, cluster_print_status;
result_printer node_print_list, node_print_added, node_print_removal;
result_printer namespace_print_list, namespace_print;
result_printer entity_print_list, entity_print, key_print_list, key_print;
/* Without a kind of its own, a command takes the queue or topic of the name, and else the subscription. */
remote_action place_run;
place_action messages_send, messages_receive, messages_peek, messages_count, messages_tail;
place_action messages_sweep, messages_export, messages_import, sweep_run_list, sweep_run_cancel;
place_action message_run_show, message_run_edit, message_run_delete, message_run_move, message_run_verb;
place_action session_run_list, session_run_release;
result_printer messages_print_sent, messages_print_page, messages_print_tally, messages_print_exported;
result_printer message_print, message_print_done, session_print_list, sweep_print, sweep_print_list;
remote_action rule_replace, rule_try;
result_printer rule_print_trial;
/* "Created the queue orders.", and so on. */
result_printer command_print_done;
result_printer command_print_connection_string;

/* As JSON or for people, as the invocation asks. */
result_printer command_print_result;

/* A node's zone, or a dash. */
const char *node_zone_text(const json_object *node);

/* NULL if neither the option nor the environment names one. */
const char *command_context_path(const struct invocation *invocation);
const char *command_namespace(const struct invocation *invocation, const struct api_client *client);
/* A request whose path so far names the invocation's namespace. */
struct api_request command_request(const char *method, const struct invocation *invocation,
                                   const struct api_client *client);
/* Sets the member to the option's argument, if it was given. */
void command_copy_option(const struct invocation *invocation, enum option_id id, json_object *body, const char *key);
/* Likewise each of its uses, into an array, which it returns; NULL if there is none. */
json_object *command_copy_options(const struct invocation *invocation, enum option_id id, json_object *body,
                                  const char *key);
/* Likewise the text of the file that it names. */
enum status command_copy_file(const struct invocation *invocation, enum option_id id, json_object *body,
                              const char *key, struct error *error);
/* Likewise that file's certificates as "ca", without any key that it holds. An empty path stands for the system's. */
enum status command_copy_authorities(const struct invocation *invocation, enum option_id id, json_object *body,
                                     struct error *error);
/* Adds the words of each use, which has commas between them, to the array. */
void command_split_lists(const struct texts *uses, json_object *array);
/* The one that --context or the environment names. After a failure there is nothing to free. */
enum status command_load_context(const struct invocation *invocation, struct context *context, struct error *error);
/* Of the namespace's keys that have all those rights, the one with the most, for the caller to release. */
enum status command_find_key(const struct invocation *invocation, struct api_client *client, unsigned rights,
                             json_object **key, struct error *error);
/* Like `terminal_confirm`, but RB_OK at once with --yes. */
enum status command_confirm(const struct invocation *invocation, struct error *error, const char *format, ...)
    PRINTF_LIKE(3);
/* Likewise whether to delete what the invocation names. `consequence` ends the question. */
enum status command_confirm_deletion(const struct invocation *invocation, const struct api_client *client,
                                     const char *consequence, struct error *error);

/* Pass NULL for the first. */
const struct command *commands_next(const struct command *previous);
bool command_takes(const struct command *command, enum option_id id);

struct synopsis {
    char text[64];
};

/* "queue create NAME" */
struct synopsis synopsis_of(const struct command *command);
/* Rows of two cells, as the help shows them: "  --flag ARGUMENT", and what it means. */
struct table command_options(const struct command *command);

/* Carries out a command line, and returns the exit status: 0, 1 for a failure, or 2 for a mistake in its form. */
int commands_main(int argc, char **argv, struct inheritance inherited);
