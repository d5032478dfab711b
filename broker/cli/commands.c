#include "broker/cli/commands.h"

#include <errno.h>

#include "base/file.h"
#include "base/release.h"
#include "base/suggestion.h"
#include "broker/cli/helps.h"
#include "broker/cli/setting_flags.h"
#include "broker/cli/terminal.h"

#define BIT(name) ((option_set)1 << OPTION_##name)
/* From --match-all to --action-parameter. */
#define RULE_BITS (2 * BIT(ACTION_PARAMETER) - BIT(MATCH_ALL))
#define OWN_CA_BITS (BIT(CA) | BIT(CA_KEY))
#define OWN_CERTIFICATE_BITS (BIT(CERTIFICATE) | BIT(CERTIFICATE_KEY) | BIT(CERTIFICATE_CA))
#define PERIMETER_BITS (BIT(SAS) | BIT(ALLOW_FROM) | BIT(HOST_NAME) | BIT(CERTIFICATE) | BIT(CERTIFICATE_KEY))
/* From --audience to --issuer-ca. */
#define ISSUER_BITS (2 * BIT(ISSUER_CA) - BIT(AUDIENCE))
#define ROLE_BITS (BIT(SUBJECT) | BIT(GROUP) | BIT(ISSUER) | BIT(ENTITY) | BIT(SUBSCRIPTION))
#define FAULT_LIMIT_BITS (BIT(ON) | BIT(HOW_MANY) | BIT(RATE) | BIT(AFTER) | BIT(FOR))
/* From --correlation-id to --property, and one more. */
#define CONTENT_BITS (2 * BIT(PROPERTY) - BIT(FIRST_FIELD) + BIT(PARTITION_KEY))
#define SELECTION_BITS (BIT(STATE) | BIT(FILTER) | BIT(CONTAINS) | BIT(REASON) | BIT(OLDER_THAN) | BIT(FROM))

enum { EXIT_USAGE = 2 };

_Static_assert(OPTION_COUNT <= 8 * sizeof(option_set), "each option needs a bit");

/* clang-format off */
/* For queues, topics and subscriptions alike. */
#define MESSAGE_COMMANDS(noun, name, kind) \
    {noun, "send", name " [BODY...]", "Send messages: the arguments, a file or standard input", \
     CONTENT_BITS | BIT(FILE) | BIT(TTL) | BIT(DELAY), \
     .ask = place_run, messages_print_sent, kind, .work = messages_send, CONTENT_HELPS}, \
    {noun, "peek", name, "List or search messages, and leave them as they are", SELECTION_BITS | BIT(HOW_MANY), \
     .ask = place_run, messages_print_page, kind, .work = messages_peek, PEEK_HELPS}, \
    {noun, "count", name, "Count messages by state, and dead letters by reason", SELECTION_BITS, \
     .ask = place_run, messages_print_tally, kind, .work = messages_count}, \
    {noun, "tail", name, "Show messages as they arrive, without taking them", \
     BIT(FILTER) | BIT(CONTAINS) | BIT(HOW_MANY), .ask = place_run, NULL, kind, .work = messages_tail, TAIL_HELPS}, \
    {noun, "purge", name, "Delete all messages, or those selected", SELECTION_BITS | BIT(RATE) | BIT(NO_WAIT), \
     .ask = place_run, sweep_print, kind, .work = messages_sweep, SWEEP_HELPS}, \
    {noun, "export", name " FILE", "Write messages as JSON Lines, for - to standard output", SELECTION_BITS, \
     .ask = place_run, messages_print_exported, kind, .work = messages_export}, \
    {noun, "import", name " FILE", "Send the messages of a file that `export` wrote", BIT(SKIP), \
     .ask = place_run, messages_print_sent, kind, .work = messages_import}

#define RECEIVING_COMMANDS(noun, name, kind) \
    {noun, "receive", name, "Print messages, and complete them", \
     BIT(HOW_MANY) | BIT(WAIT) | BIT(STATE) | BIT(SESSION_ID) | BIT(OUTCOME) | BIT(REASON), \
     .ask = place_run, NULL, kind, .work = messages_receive, RECEIVE_HELPS}, \
    {noun, "redrive", name, "Move dead letters back, or elsewhere", \
     SELECTION_BITS | BIT(TO) | BIT(RATE) | BIT(NO_WAIT), \
     .ask = place_run, sweep_print, kind, .work = messages_sweep, SWEEP_HELPS}

static const struct command COMMANDS[] = {
    {"init", NULL, "HOST...", "Write certificates and a configuration for each host of a new cluster",
     BIT(DIR) | BIT(CLUSTER) | BIT(PUBLIC_NAME) | BIT(ZONE) | BIT(PORTS) | BIT(PEER_PORT) | BIT(LISTEN) |
     BIT(DATA_DIR) | BIT(OPERATOR) | BIT(VALID_FOR) | BIT(SET) | OWN_CA_BITS | OWN_CERTIFICATE_BITS,
     .run = init_run, .helps = INIT_HELPS},
    {"serve", NULL, NULL, "Run one node of a cluster", BIT(CONFIG), .run = serve_run},
    {"config", "check", NULL, "Check a node's configuration and certificates, as `serve` would",
     BIT(CONFIG), .run = config_check_run},
    {"dev", NULL, NULL, "Run a whole cluster on this machine, for development",
     BIT(DIR) | BIT(PORT) | BIT(NODES) | BIT(REGIONS) | BIT(QUEUE) | BIT(SET) |
     BIT(EMULATOR) | BIT(EPHEMERAL) | BIT(LISTEN), .run = dev_run, .helps = DEV_HELPS},

    {"cluster", "found", NULL, "Make a cluster of new nodes, once all of them run",
     .ask = cluster_found, cluster_print_founded},
    {"cluster", "status", NULL, "Show whether the cluster and each node are well",
     .ask = cluster_status, cluster_print_status},
    {"cluster", "upgrade", "finalize", "End an upgrade once every node runs the new release; there is no way back",
     .ask = cluster_upgrade, cluster_print_upgraded},

    {"node", "drain", "ID", "Move a node's leaders and clients to the others, and wait until it has none",
     BIT(FORCE), .ask = node_drain, node_print_drain},
    {"node", "undrain", "ID", "Let a drained node take clients and leadership again",
     .ask = node_undrain, node_print_drain},
    {"cluster", "verify", NULL, "Check every stored message, compare the replicas, and repair what is damaged",
     .ask = cluster_verify, cluster_print_verified},
    {"cluster", "recover", NULL, "Go on from what is left after a majority of nodes has lost its data",
     .ask = cluster_recover, cluster_print_recovered},

    {"node", "list", NULL, "List the nodes, with their addresses, zones and replicas",
     .ask = node_list, node_print_list},
    {"node", "add", "ID", "Add a node, which joins once it runs",
     BIT(ADDRESS) | BIT(ZONE), .ask = node_add, node_print_added},
    {"node", "update", "ID", "Change a node's address or zone",
     BIT(ADDRESS) | BIT(ZONE), .ask = node_update, command_print_done},
    {"node", "remove", "ID", "Move a node's replicas to the others, and remove it",
     BIT(NO_WAIT), .ask = node_remove, node_print_removal},
    {"node", "replace", "ID", "Add a node, and remove this one once that has joined",
     BIT(WITH) | BIT(ADDRESS) | BIT(ZONE) | BIT(NO_WAIT), .ask = node_replace, node_print_removal},
    {"node", "issue", "HOST", "Write the folder of a further node, in the directory of `init`",
     BIT(DIR) | BIT(ZONE), .run = node_issue_run},

    {"certificate", "list", NULL, "List the certificates and CAs that the nodes use",
     .ask = certificate_list, certificate_print_list},
    {"certificate", "renew", NULL, "Write new certificates for all nodes, in the directory of `init`",
     BIT(DIR) | BIT(VALID_FOR) | OWN_CERTIFICATE_BITS, .run = certificate_renew_run, .helps = RENEW_HELPS},
    {"ca", "add", NULL, "Rotate the CA, step 1: trust a new one beside the old",
     BIT(DIR) | OWN_CA_BITS, .run = ca_add_run},
    {"ca", "switch", NULL, "Rotate the CA, step 2: have the new one sign new certificates",
     BIT(DIR) | BIT(CONTEXT) | BIT(UNCHECKED) | BIT(YES), .run = ca_switch_run},
    {"ca", "drop", NULL, "Rotate the CA, step 3: stop trusting the old one",
     BIT(DIR) | BIT(CONTEXT) | BIT(UNCHECKED) | BIT(YES), .run = ca_drop_run},

    {"operator", "create", "NAME", "Create an operator, and print its token",
     BIT(SAVE), .ask = operator_create, operator_print_created},
    {"operator", "list", NULL, "List the operators",
     .ask = operator_list, operator_print_list},
    {"operator", "revoke", "NAME", "Revoke an operator's token, on all nodes",
     .ask = operator_revoke, command_print_done},

    {"namespace", "create", "NAME", "Create a namespace, and print its connection string",
     BIT(QUOTAS), .ask = namespace_create, command_print_connection_string},
    {"namespace", "list", NULL, "List the namespaces",
     .ask = namespace_get, namespace_print_list},
    {"namespace", "show", "NAME", "Show a namespace's connection string, tier and quotas",
     .ask = namespace_get, namespace_print},
    {"namespace", "update", "NAME", "Change a namespace's tier or quotas, or how it may be reached",
     BIT(QUOTAS) | PERIMETER_BITS, .ask = namespace_update, command_print_done, .helps = NAMESPACE_HELPS},
    {"namespace", "delete", "NAME", "Delete a namespace with all its keys, entities and messages",
     .ask = namespace_delete, command_print_done},

    {"queue", "create", "NAME", "Create a queue",
     BIT(SETTINGS) | BIT(PARTITIONED), .ask = entity_create, command_print_done, TARGET_QUEUE},
    {"queue", "list", NULL, "List the queues",
     .ask = entity_list, entity_print_list, TARGET_QUEUE},
    {"queue", "show", "NAME", "Show a queue's counts, settings and replicas",
     .ask = entity_show, entity_print, TARGET_QUEUE},
    {"queue", "update", "NAME", "Change a queue's settings",
     BIT(SETTINGS), .ask = entity_update, command_print_done, TARGET_QUEUE},
    {"queue", "delete", "NAME", "Delete a queue with all its messages",
     .ask = entity_delete, command_print_done, TARGET_QUEUE},
    MESSAGE_COMMANDS("queue", "NAME", TARGET_QUEUE),
    RECEIVING_COMMANDS("queue", "NAME", TARGET_QUEUE),

    {"topic", "create", "NAME", "Create a topic",
     BIT(SETTINGS) | BIT(PARTITIONED), .ask = entity_create, command_print_done, TARGET_TOPIC},
    {"topic", "list", NULL, "List the topics",
     .ask = entity_list, entity_print_list, TARGET_TOPIC},
    {"topic", "show", "NAME", "Show a topic's counts, settings and replicas",
     .ask = entity_show, entity_print, TARGET_TOPIC},
    {"topic", "update", "NAME", "Change a topic's settings",
     BIT(SETTINGS), .ask = entity_update, command_print_done, TARGET_TOPIC},
    {"topic", "delete", "NAME", "Delete a topic with all its subscriptions and messages",
     .ask = entity_delete, command_print_done, TARGET_TOPIC},
    MESSAGE_COMMANDS("topic", "NAME", TARGET_TOPIC),

    {"subscription", "create", "TOPIC/NAME", "Create a subscription, with the rule $Default",
     BIT(SETTINGS) | RULE_BITS, .ask = entity_create, command_print_done, TARGET_SUBSCRIPTION},
    {"subscription", "list", "TOPIC", "List a topic's subscriptions",
     .ask = entity_list, entity_print_list, TARGET_SUBSCRIPTION},
    {"subscription", "show", "TOPIC/NAME", "Show a subscription's counts, settings and replicas",
     .ask = entity_show, entity_print, TARGET_SUBSCRIPTION},
    {"subscription", "update", "TOPIC/NAME", "Change a subscription's settings",
     BIT(SETTINGS), .ask = entity_update, command_print_done, TARGET_SUBSCRIPTION},
    {"subscription", "delete", "TOPIC/NAME", "Delete a subscription with all its messages",
     .ask = entity_delete, command_print_done, TARGET_SUBSCRIPTION},
    MESSAGE_COMMANDS("subscription", "TOPIC/NAME", TARGET_SUBSCRIPTION),
    RECEIVING_COMMANDS("subscription", "TOPIC/NAME", TARGET_SUBSCRIPTION),

    {"rule", "create", "TOPIC/SUBSCRIPTION/NAME", "Add a rule to a subscription",
     RULE_BITS, .ask = entity_create, command_print_done, TARGET_RULE},
    {"rule", "list", "TOPIC/SUBSCRIPTION", "List a subscription's rules",
     .ask = entity_list, entity_print_list, TARGET_RULE},
    {"rule", "show", "TOPIC/SUBSCRIPTION/NAME", "Show a rule's filter and action",
     .ask = entity_show, entity_print, TARGET_RULE},
    {"rule", "delete", "TOPIC/SUBSCRIPTION/NAME", "Delete a rule",
     .ask = entity_delete, command_print_done, TARGET_RULE},
    {"rule", "replace", "TOPIC/SUBSCRIPTION", "Replace all of a subscription's rules in one step",
     RULE_BITS | BIT(FILE), .ask = rule_replace, entity_print_list, TARGET_RULE, .helps = REPLACE_HELPS},
    {"rule", "try", "FILE", "Try a rule on the message in a file, as `message show --json` prints it",
     RULE_BITS, .ask = rule_try, rule_print_trial},

    {"message", "show", "ENTITY SEQUENCE", "Show a message of a queue, topic or subscription, and who has locked it",
     .ask = place_run, message_print, TARGET_ENTITY, .work = message_run_show},
    {"message", "edit", "ENTITY SEQUENCE", "Change a message where it is",
     CONTENT_BITS | BIT(BODY) | BIT(FILE) | BIT(REMOVE_PROPERTY),
     .ask = place_run, message_print_done, TARGET_ENTITY, .work = message_run_edit, CONTENT_HELPS},
    {"message", "delete", "ENTITY SEQUENCE", "Delete a message, whatever its state",
     .ask = place_run, message_print_done, TARGET_ENTITY, .work = message_run_delete},
    {"message", "move", "ENTITY SEQUENCE", "Move a message to the back of its queue, or elsewhere",
     BIT(TO), .ask = place_run, message_print_done, TARGET_ENTITY, .work = message_run_move, SWEEP_HELPS},
    {"message", "release", "ENTITY SEQUENCE", "Break a message's lock",
     .ask = place_run, message_print_done, TARGET_ENTITY, .work = message_run_verb},
    {"message", "activate", "ENTITY SEQUENCE", "Make a deferred, scheduled or waiting message active now",
     .ask = place_run, message_print_done, TARGET_ENTITY, .work = message_run_verb},

    {"session", "list", "ENTITY", "List the sessions that are locked, and by whom",
     .ask = place_run, session_print_list, TARGET_ENTITY, .work = session_run_list},
    {"session", "release", "ENTITY ID", "Break a session's lock",
     .ask = place_run, message_print_done, TARGET_ENTITY, .work = session_run_release},

    {"sweep", "list", "ENTITY", "List the latest purges and redrives, with their progress",
     .ask = place_run, sweep_print_list, TARGET_ENTITY, .work = sweep_run_list},
    {"sweep", "cancel", "ENTITY ID", "Stop a purge or redrive",
     .ask = place_run, sweep_print, TARGET_ENTITY, .work = sweep_run_cancel},

    {"relay", "create", "NAME", "Create a relay",
     BIT(SETTINGS), .ask = entity_create, command_print_done, TARGET_RELAY},
    {"relay", "list", NULL, "List the relays, the dynamic ones too, and count their listeners",
     .ask = entity_list, entity_print_list, TARGET_RELAY},
    {"relay", "show", "NAME", "Show a relay's settings, and count its listeners",
     .ask = entity_show, entity_print, TARGET_RELAY},
    {"relay", "update", "NAME", "Change a relay's settings",
     BIT(SETTINGS), .ask = entity_update, command_print_done, TARGET_RELAY},
    {"relay", "delete", "NAME", "Delete a relay, and end its connections",
     .ask = entity_delete, command_print_done, TARGET_RELAY},
    {"relay", "expose", "NAME HOST:PORT", "Listen on a relay, and join its senders to a TCP service",
     BIT(CONTEXT) | BIT(NAMESPACE) | BIT(YES) | BIT(TRUST), .run = relay_expose_run},
    {"relay", "forward", "NAME LOCALPORT", "Carry the connections to a local port through a relay",
     BIT(CONTEXT) | BIT(NAMESPACE) | BIT(YES) | BIT(TRUST), .run = relay_forward_run},

    {"key", "create", "NAME", "Create a pair of keys, and print a connection string",
     BIT(ENTITY) | BIT(RIGHTS), .ask = key_create, command_print_connection_string, .helps = KEY_HELPS},
    {"key", "list", NULL, "List the keys' names and rights",
     BIT(ENTITY), .ask = key_get, key_print_list, .helps = KEY_HELPS},
    {"key", "show", "NAME", "Show a pair's rights and connection strings",
     BIT(ENTITY), .ask = key_get, key_print, .helps = KEY_HELPS},
    {"key", "rotate", "NAME", "Replace one key of a pair, and print its connection string",
     BIT(ENTITY) | BIT(SECONDARY), .ask = key_rotate, command_print_connection_string, .helps = KEY_HELPS},
    {"key", "delete", "NAME", "Delete a pair of keys",
     BIT(ENTITY), .ask = key_delete, command_print_done, .helps = KEY_HELPS},

    {"issuer", "add", "NAME", "Take access tokens from an OpenID Connect issuer",
     BIT(URL) | ISSUER_BITS, .ask = issuer_add, issuer_print},
    {"issuer", "list", NULL, "List the issuers",
     .ask = issuer_get, issuer_print_list},
    {"issuer", "show", "NAME", "Show an issuer's settings",
     .ask = issuer_get, issuer_print},
    {"issuer", "update", "NAME", "Change an issuer's settings, and fetch its keys again",
     ISSUER_BITS, .ask = issuer_update, issuer_print},
    {"issuer", "remove", "NAME", "Remove an issuer, with all its roles",
     .ask = issuer_remove, command_print_done},

    {"role", "assign", "ROLE", "Make a subject or group an owner, sender or receiver",
     ROLE_BITS, .ask = role_assign, role_print_change, .helps = ROLE_HELPS},
    {"role", "list", NULL, "List the namespace's roles",
     .ask = role_list, role_print_list},
    {"role", "remove", "ROLE", "Take a role away, and end the links that rest on it",
     ROLE_BITS, .ask = role_remove, role_print_change, .helps = ROLE_HELPS},

    {"geo", "pair", NULL, "Pair the namespace with one in another cluster, or change the mode; run on the primary",
     BIT(SECONDARY_CONTEXT) | BIT(MODE) | BIT(LAG_CAP) | BIT(UNCHECKED) | BIT(NO_WAIT),
     .ask = geo_pair, geo_print, .helps = PAIR_HELPS},
    {"geo", "status", NULL, "Show this side's role, and whether the secondary is in sync",
     .ask = geo_status, geo_print},
    {"geo", "promote", NULL, "Make this side the primary; run on the secondary",
     BIT(FORCE) | BIT(SET_ASIDE), .ask = geo_promote, geo_print, .helps = PROMOTE_HELPS},
    {"geo", "suspend", NULL, "Let the primary go on without its secondary",
     .ask = geo_suspend, geo_print},
    {"geo", "resume", NULL, "Give the secondary a fresh copy, and ship to it again",
     BIT(NO_WAIT), .ask = geo_resume, geo_print},
    {"geo", "unpair", NULL, "End the pairing, from either side",
     BIT(FORCE), .ask = geo_unpair, geo_print, .helps = UNPAIR_HELPS},
    {"geo", "drill", NULL, "Fail over and back under a canary's traffic, and report what clients saw",
     BIT(SECONDARY_CONTEXT) | BIT(LIVE) | BIT(SCENARIO) | BIT(MODE) | BIT(RPO) | BIT(RTO) | BIT(DURATION) | BIT(DIR),
     .ask = geo_drill, geo_print_drill, .helps = DRILL_HELPS, .reports_failure = true},
    {"geo", "drills", NULL, "List the results of past drills",
     BIT(DIR), .ask = geo_drills, geo_print_drills, .helps = DRILL_HELPS},

    {"event-subscription", "create", "NAME", "Post the namespace's events to a webhook, once it has agreed",
     BIT(URL) | BIT(SCHEMA) | BIT(EVENT_TYPE) | BIT(ENTITY) | BIT(SUBSCRIPTION) | BIT(SECRET_FILE) | BIT(WEBHOOK_CA),
     .ask = event_subscription_create, event_subscription_print_created, .helps = WEBHOOK_HELPS},
    {"event-subscription", "list", NULL, "List the webhooks, with their counts and last failures",
     .ask = event_subscription_list, event_subscription_print_list},
    {"event-subscription", "delete", "NAME", "Stop posting to a webhook",
     .ask = event_subscription_delete, command_print_done},

    {"backup", "create", "PATH", "Write all of a running cluster's namespaces, keys and messages to a file",
     BIT(KEY_FILE), .ask = backup_run_create, backup_print},
    {"backup", "verify", "PATH", "Check a backup and say what it holds, without a cluster",
     BIT(KEY_FILE) | BIT(JSON) | BIT(YES) | BIT(CONTEXT), .run = backup_run_verify, .print = backup_print},
    {"backup", "restore", "PATH", "Restore a backup, or what --namespace and --entity name of it",
     BIT(KEY_FILE) | BIT(ENTITY) | BIT(AS), .ask = backup_run_restore, backup_print_restored, .helps = RESTORE_HELPS},

    {"topology", "export", "[FILE]", "Write the namespace's queues, topics, subscriptions and rules as JSON",
     .ask = topology_export},
    {"topology", "diff", "FILE", "Show what `topology apply` would change",
     BIT(PRUNE), .ask = topology_diff, topology_print_diff},
    {"topology", "apply", "FILE", "Create and change entities and rules as the file says",
     BIT(PRUNE), .ask = topology_apply, topology_print_applied},
    {"migrate", NULL, "[CONNECTION_STRING]", "Move a Service Bus namespace here, by default that of RAFTBUS_SOURCE",
     BIT(CA) | BIT(ENTITY) | BIT(DRY_RUN) | BIT(NO_MESSAGES), .ask = migrate_run, migrate_print,
     .helps = MIGRATE_HELPS},

    {"fault", "busy", "ENTITY", "Answer \"server busy\" for a queue, topic or subscription",
     FAULT_LIMIT_BITS, .ask = fault_set, fault_print_set},
    {"fault", "delay", "ENTITY", "Hold an entity's replies and deliveries back",
     FAULT_LIMIT_BITS | BIT(BY), .ask = fault_set, fault_print_set},
    {"fault", "expire-locks", "ENTITY", "Expire an entity's locks: those held now, and others as they are settled",
     FAULT_LIMIT_BITS, .ask = fault_set, fault_print_set},
    {"fault", "detach", "ENTITY", "Detach an entity's links",
     FAULT_LIMIT_BITS, .ask = fault_set, fault_print_set},
    {"fault", "drop", "ENTITY", "Drop the connections that use an entity",
     FAULT_LIMIT_BITS, .ask = fault_set, fault_print_set},
    {"fault", "cut", "ENTITY", "Cut the connection between a commit and its reply",
     FAULT_LIMIT_BITS, .ask = fault_set, fault_print_set},
    {"fault", "kill", "NODE", "Kill a node of a `dev` cluster",
     BIT(FOR), .ask = fault_set, fault_print_set},
    {"fault", "pause", "NODE", "Pause a node",
     BIT(FOR), .ask = fault_set, fault_print_set},
    {"fault", "isolate", "NODE", "Cut a node off from the other nodes",
     BIT(FOR), .ask = fault_set, fault_print_set},
    {"fault", "sever", NULL, "Cut the link between this region and the other",
     BIT(FOR), .ask = fault_set, fault_print_set},
    {"fault", "resume", "NODE", "End a node's pause or isolation",
     .ask = fault_set, fault_print_set},
    {"fault", "restart", "NODE", "Kill a node if it runs, and start it again",
     .ask = fault_set, fault_print_set},
    {"fault", "list", NULL, "List the faults, and how often each has struck",
     .ask = fault_list, fault_print_list},
    {"fault", "clear", "[ID]", "End and forget one fault, or all",
     .ask = fault_clear, fault_print_cleared},
    {"fault", "run", "-- COMMAND...", "Run a command on a cluster of its own, under a repeatable schedule of faults",
     BIT(SEED) | BIT(FAULTS) | BIT(DURATION) | BIT(PORT) | BIT(NODES) | BIT(QUEUE) | BIT(SETTINGS) | BIT(SET) |
     BIT(JSON) | BIT(YES), .kind = TARGET_QUEUE, .wrap = fault_run, .helps = FAULT_RUN_HELPS},

    {"bench", NULL, NULL, "Measure a cluster's throughput and latency",
     BIT(QUEUE) | BIT(QUEUES) | BIT(SIZE) | BIT(IN_FLIGHT) | BIT(RATE) | BIT(DURATION) | BIT(TIMEOUT),
     .ask = bench_run, bench_print, .helps = BENCH_HELPS, .reports_failure = true},

    {"completion", NULL, "SHELL", "Print the completions for bash, zsh or fish", .run = completion_run},
    {"manual", NULL, NULL, "Print the man page", .run = manual_run},
};
/* clang-format on */

static bool takes(const struct command *command, enum option_id id)
{
    option_set shared = command->ask != NULL ? BIT(CONTEXT) | BIT(NAMESPACE) | BIT(JSON) | BIT(YES) : 0;
    return ((command->options | shared | BIT(HELP)) >> id & 1) != 0;
}

static bool takes_setting(const struct command *command, const struct setting *setting)
{
    return takes(command, OPTION_SETTINGS) && (setting->kinds & TARGET_KINDS[command->kind].settings) != 0;
}

struct synopsis synopsis_of(const struct command *command)
{
    struct synopsis synopsis;
    snprintf(synopsis.text, sizeof synopsis.text, "%s%s%s%s%s", command->noun, command->verb != NULL ? " " : "",
             command->verb != NULL ? command->verb : "", command->argument != NULL ? " " : "",
             command->argument != NULL ? command->argument : "");
    return synopsis;
}

/* Those of one noun, or all for NULL. */
static void list_commands(FILE *stream, const char *noun)
{
    fputs("raftbus is a clustered message broker for Azure Service Bus clients.\n\n"
          "Usage: raftbus COMMAND [OPTIONS]\n\nCommands:\n",
          stream);
    struct table table = {.columns = 2};
    for (const struct command *command = COMMANDS; command < COMMANDS + ARRAY_LENGTH(COMMANDS); command++) {
        if (noun != NULL && strcmp(noun, command->noun) != 0)
            continue;
        table_add(&table, "  %s", synopsis_of(command).text);
        table_add(&table, "%s", command->summary);
    }
    table_print(&table, stream);
    fputs("\n`raftbus COMMAND --help` lists a command's options. `raftbus --version` prints the version.\n", stream);
}

static void list_setting_flags(struct table *table, const struct command *command)
{
    for (const struct setting *setting = SETTINGS; setting < SETTINGS + SETTING_COUNT; setting++)
        if (takes_setting(command, setting) && !(setting->fixed && command->ask == entity_update))
            setting_flag_explain(table, setting);
    for (size_t id = 0; id < QUOTA_COUNT && takes(command, OPTION_QUOTAS); id++)
        setting_flag_explain(table, &QUOTAS[id]);
}

struct table command_options(const struct command *command)
{
    struct table table = {.columns = 2};
    list_setting_flags(&table, command);
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        if (!takes(command, id) || OPTIONS[id].flag == NULL)
            continue;
        table_add(&table, "  --%s %s", OPTIONS[id].flag, OPTIONS[id].argument != NULL ? OPTIONS[id].argument : "");
        table_add(&table, "%s",
                  command->helps != NULL && command->helps[id] != NULL ? command->helps[id] : OPTIONS[id].help);
    }
    return table;
}

static void explain(const struct command *command)
{
    printf("%s.\n\nUsage: raftbus ", command->summary);
    if (command->wrap != NULL) /* What follows the dashes is the other program's. */
        printf("%s %s [OPTIONS] %s", command->noun, command->verb, command->argument);
    else
        printf("%s [OPTIONS]", synopsis_of(command).text);
    printf("\n\nOptions:\n");
    struct table table = command_options(command);
    table_print(&table, stdout);
}

const struct command *commands_next(const struct command *previous)
{
    const struct command *next = previous != NULL ? previous + 1 : COMMANDS;
    return next < COMMANDS + ARRAY_LENGTH(COMMANDS) ? next : NULL;
}

/* A NULL verb matches any. */
static const struct command *find_command(const char *noun, const char *verb)
{
    for (const struct command *command = COMMANDS; command < COMMANDS + ARRAY_LENGTH(COMMANDS); command++)
        if (strcmp(noun, command->noun) == 0 && (verb == NULL || command->verb == NULL || !strcmp(verb, command->verb)))
            return command;
    return NULL;
}

/* NULL if the command takes all that were given. */
static const char *find_stray_flag(const struct command *command, const struct invocation *invocation)
{
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        if (invocation_has(invocation, id) && !takes(command, id))
            return OPTIONS[id].flag != NULL ? OPTIONS[id].flag : invocation->options[id].list[0];
    for (const struct setting *setting = SETTINGS; setting < SETTINGS + SETTING_COUNT; setting++)
        if (json_object_object_get_ex(invocation->settings, setting->name, NULL) && !takes_setting(command, setting))
            return setting->flag;
    return NULL;
}

/* An argument is a word in capitals, in brackets if it is optional. */
static size_t count_arguments(const struct command *command, bool optional_too)
{
    size_t count = 0;
    for (const char *at = command->argument; at != NULL && *at != '\0'; at++)
        count += (at == command->argument || at[-1] == ' ') && *at != '-' && (*at != '[' || optional_too);
    return count;
}

static enum status check_form(const struct command *command, struct invocation *invocation, struct error *error)
{
    const struct texts *words = &invocation->words;
    size_t own = command->verb != NULL ? 2U : 1U, expected = own + count_arguments(command, true);
    if (words->count < own + count_arguments(command, false))
        return error_set(error, RB_INVALID, "%s is missing: raftbus %s",
                         words->count > own      ? "an argument"
                         : command->wrap != NULL ? "the command"
                                                 : "the name",
                         synopsis_of(command).text);
    if (words->count > expected && (command->argument == NULL || strstr(command->argument, "...") == NULL))
        return error_set(error, RB_INVALID, "unexpected argument '%s'", words->list[expected]);
    invocation->command = command;
    invocation->name = words->count > own ? words->list[own] : NULL;
    const char *stray = find_stray_flag(command, invocation);
    if (stray != NULL)
        return error_set(error, RB_INVALID, "`%s` does not take --%s", synopsis_of(command).text, stray);
    if (takes(command, OPTION_RIGHTS) && !invocation_has(invocation, OPTION_RIGHTS))
        return error_set(error, RB_INVALID, "`%s` needs --rights", synopsis_of(command).text);
    if (takes(command, OPTION_CONFIG) && !invocation_has(invocation, OPTION_CONFIG))
        return error_set(error, RB_INVALID, "`%s` needs --config FILE", synopsis_of(command).text);
    return RB_OK;
}

static enum status ask_cluster(const struct command *command, const struct invocation *invocation, struct error *error)
{
    struct context context;
    if (command_load_context(invocation, &context, error) != RB_OK)
        return error->code;
    struct api_client *client = api_client_new(&context);
    json_object *result = NULL;
    enum status status = command->ask(invocation, client, &result, error);
    if (result != NULL && (status == RB_OK || command->reports_failure))
        command_print_result(invocation, result);
    json_object_put(result);
    api_client_free(client);
    context_free(&context);
    return status;
}

static int report_misuse(const struct error *error)
{
    terminal_line(stderr, "raftbus: %s (see --help)", error->text);
    return EXIT_USAGE;
}

static int carry_out(const struct command *command, struct invocation *invocation)
{
    struct error error;
    if (invocation_has(invocation, OPTION_HELP)) {
        explain(command);
        return EXIT_SUCCESS;
    }
    if (check_form(command, invocation, &error) != RB_OK)
        return report_misuse(&error);
    if (command->wrap != NULL)
        return command->wrap(invocation);
    if ((command->run != NULL ? command->run(invocation, &error) : ask_cluster(command, invocation, &error)) == RB_OK)
        return EXIT_SUCCESS;
    terminal_line(stderr, "raftbus: %s", error.text);
    return EXIT_FAILURE;
}

static void suggest_command(const char *noun, const char *verb, struct error *error)
{
    bool knows_noun = verb != NULL && find_command(noun, NULL) != NULL;
    struct suggestion suggestion = {.typed = bytes_of_text(knows_noun ? verb : noun)};
    for (const struct command *command = COMMANDS; command < COMMANDS + ARRAY_LENGTH(COMMANDS); command++)
        if (!knows_noun || strcmp(noun, command->noun) == 0)
            suggestion_consider(&suggestion, bytes_of_text(knows_noun ? command->verb : command->noun));
    suggestion_offer(&suggestion, error);
}

static int choose(struct invocation *invocation)
{
    if (invocation_has(invocation, OPTION_VERSION)) {
        printf("raftbus %s\n", release_format(&RELEASE).text);
        return EXIT_SUCCESS;
    }
    const struct texts *words = &invocation->words;
    const char *noun = words->count > 0 ? words->list[0] : NULL, *verb = words->count > 1 ? words->list[1] : NULL;
    const struct command *command = noun != NULL ? find_command(noun, verb) : NULL;
    if (noun != NULL && command == NULL) {
        struct error error;
        error_set(&error, RB_INVALID, "unknown command '%s%s%s'", noun, verb != NULL ? " " : "",
                  verb != NULL ? verb : "");
        suggest_command(noun, verb, &error);
        return report_misuse(&error);
    }
    if (command != NULL && (command->verb == NULL || verb != NULL))
        return carry_out(command, invocation);
    bool asked = invocation_has(invocation, OPTION_HELP);
    list_commands(asked ? stdout : stderr, noun);
    return asked ? EXIT_SUCCESS : EXIT_USAGE;
}

int commands_main(int argc, char **argv, struct inheritance inherited)
{
    struct invocation invocation;
    struct error error;
    enum status parsed = invocation_parse(&invocation, argc, argv, &error);
    invocation.inherited = inherited;
    int status = parsed == RB_OK ? choose(&invocation) : report_misuse(&error);
    invocation_free(&invocation);
    if (status == EXIT_SUCCESS && fflush(stdout) != 0) {
        terminal_line(stderr, "raftbus: cannot write the output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
