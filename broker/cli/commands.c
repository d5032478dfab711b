#include "broker/cli/commands.h"

#include "broker/cli/helps.h"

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

const struct command *commands_next(const struct command *previous)
{
    const struct command *next = previous != NULL ? previous + 1 : COMMANDS;
    return next < COMMANDS + ARRAY_LENGTH(COMMANDS) ? next : NULL;
}

bool command_takes(const struct command *command, enum option_id id)
{
    option_set shared = command->ask != NULL ? BIT(CONTEXT) | BIT(NAMESPACE) | BIT(JSON) | BIT(YES) : 0;
    return ((command->options | shared | BIT(HELP)) >> id & 1) != 0;
}
