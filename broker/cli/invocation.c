#include "broker/cli/invocation.h"

#include <getopt.h>

#include "base/quantity.h"
#include "base/suggestion.h"
#include "broker/catalog/issuers.h"
#include "broker/cli/setting_flags.h"

const struct option_definition OPTIONS[OPTION_COUNT] = {
    [OPTION_CONFIG] = {"config", "FILE", "the node's configuration (required)"},
    [OPTION_DIR] = {"dir", "DIR", "the directory that `init` wrote (default raftbus-cluster)"},
    [OPTION_PORT] = {"port", "P", "the cluster's port, with the nodes' up to P+99; 0 picks free ones (default 5672)"},
    [OPTION_NODES] = {"nodes", "N", "1, 3, 5 or 7 (default 3, or as many as DIR holds)"},
    [OPTION_REGIONS] = {"regions", "N", "2 adds a second cluster, to pair with (default 1, or as many as DIR holds)"},
    [OPTION_QUEUE] = {"queue", "NAME", "create this queue if it is missing; may be repeated"},
    [OPTION_EMULATOR] = {"emulator", "[FILE]",
                         "stand in for Microsoft's emulator, with the entities of its Config.json"},
    [OPTION_EPHEMERAL] = {"ephemeral", NULL, "start clean, and keep nothing; the data of other runs stays in DIR"},
    [OPTION_CLUSTER] = {"cluster", "NAME", "the id that all nodes share (default: a random one)"},
    [OPTION_PUBLIC_NAME] = {"public-name", "LIST", "names or addresses that clients use, such as a load balancer's"},
    [OPTION_WITH] = {"with", "ID", "the new node's id (required)"},
    [OPTION_ADDRESS] = {"address", "HOST:PORT", "where the node listens for its peers"},
    [OPTION_NO_WAIT] = {"no-wait", NULL, "return once it has begun"},
    [OPTION_ZONE] = {"zone", "NAME", "the node's rack or availability zone"},
    [OPTION_PORTS] = {"ports", "LIST",
                      "for clients; applications get the first, operators the last (default 5671,443)"},
    [OPTION_PEER_PORT] = {"peer-port", "P", "where the nodes reach each other (default 7671)"},
    [OPTION_LISTEN] = {"listen", "LIST", "IP addresses to listen on (default 0.0.0.0)"},
    [OPTION_DATA_DIR] = {"data-dir", "DIR", "on the nodes (default /var/lib/raftbus)"},
    [OPTION_OPERATOR] = {"operator", "NAME", "of the first operator (default admin)"},
    [OPTION_VALID_FOR] = {"valid-for", "TIME", "how long the nodes' certificates last (default 730d)"},
    [OPTION_CA] = {"ca", "FILE", "your own CA's certificate, followed by any issuers (default: make a CA)"},
    [OPTION_CA_KEY] = {"ca-key", "FILE", "its key"},
    [OPTION_CERTIFICATE] = {"certificate", "FILE", "your own certificate for clients, followed by any intermediates"},
    [OPTION_CERTIFICATE_KEY] = {"certificate-key", "FILE", "its key"},
    [OPTION_CERTIFICATE_CA] = {"certificate-ca", "FILE", "its root, unless that is one of the system's CAs"},
    [OPTION_UNCHECKED] = {"unchecked", NULL, "do not ask the nodes whether they are ready for this step"},
    [OPTION_SAVE] = {"save", "FILE", "write a context file for the operator, instead of printing the token"},
    [OPTION_SET] = {"set", "KEY=VALUE", "add a setting to every node's configuration; may be repeated"},
    [OPTION_PARTITIONED] = {"partitioned", NULL, "the same as --partitions 16"},
    [OPTION_MATCH_ALL] = {"match-all", NULL, "filter: take every message (the default)"},
    [OPTION_MATCH_NONE] = {"match-none", NULL, "filter: take no message"},
    [OPTION_SQL] = {"sql", "EXPRESSION", "filter: take the messages for which this is true"},
    [OPTION_PARAMETER] = {"parameter", "@NAME[:TYPE]=VALUE", "a parameter of --sql; may be repeated"},
    [OPTION_FIRST_FIELD] = {"correlation-id", "TEXT", "correlation filter: the message must have this correlation id"},
    {"message-id", "TEXT", "likewise"},
    {"to", "TEXT", "likewise"},
    {"reply-to", "TEXT", "likewise"},
    {"subject", "TEXT", "likewise"},
    {"session-id", "TEXT", "likewise"},
    {"reply-to-session-id", "TEXT", "likewise"},
    {"content-type", "TEXT", "likewise"},
    [OPTION_PROPERTY] = {"property", "NAME[:TYPE]=VALUE", "likewise, for an application property; may be repeated"},
    [OPTION_ACTION] = {"action", "SQL", "what to change in each message that the filter takes"},
    [OPTION_ACTION_PARAMETER] = {"action-parameter", "@NAME[:TYPE]=VALUE", "a parameter of --action; may be repeated"},
    [OPTION_ENTITY] = {"entity", "NAME", "one queue, topic or relay, instead of the whole namespace"},
    [OPTION_RIGHTS] = {"rights", "LIST", "any of send, listen and manage, with commas between (required)"},
    [OPTION_SECONDARY] = {"secondary", NULL, "replace the secondary key instead of the primary"},
    [OPTION_SAS] = {"sas", "on|off", "whether shared access keys and their tokens are taken (default on)"},
    [OPTION_ALLOW_FROM] = {"allow-from", "LIST", "the addresses and CIDR ranges that clients may have (default any)"},
    [OPTION_HOST_NAME] = {"host-name", "NAME", "the namespace's own; an empty one takes it away"},
    [OPTION_URL] = {"url", "URL", "the issuer's, exactly as its tokens have it in `iss` (required)"},
    [OPTION_AUDIENCE] = {"audience", "TEXT", "what `aud` may be; may be repeated (default " SERVICE_BUS_AUDIENCE ")"},
    [OPTION_SUBJECT_CLAIM] = {"subject-claim", "NAME", "the claim that names a token's subject (default sub)"},
    [OPTION_GROUPS_CLAIM] = {"groups-claim", "NAME", "the claim that lists its groups (default groups)"},
    [OPTION_KEYS_URL] = {"keys-url", "URL", "where its signing keys are (default: as its discovery document says)"},
    [OPTION_KEYS_FILE] = {"keys-file", "FILE", "its signing keys as a JWK Set, for an issuer that nodes cannot reach"},
    [OPTION_ISSUER_CA] = {"issuer-ca", "FILE", "the CAs that vouch for its HTTPS server (default: the system's)"},
    [OPTION_ISSUER] = {"issuer", "NAME", "whose subject or group it is (default: the only one)"},
    [OPTION_GROUP] = {"group", "TEXT", "the group that holds the role"},
    [OPTION_SUBSCRIPTION] = {"subscription", "TOPIC/NAME", "one subscription, instead of the whole namespace"},
    [OPTION_SECONDARY_CONTEXT] = {"secondary", "CONTEXT",
                                  "the other cluster's context file (default: this one's partner)"},
    [OPTION_MODE] = {"mode", "MODE", "sync, async or metadata (default sync, or as it is)"},
    [OPTION_LIVE] = {"live", NULL, "promote the real namespace, and not a temporary one"},
    [OPTION_SCENARIO] = {"scenario", "NAME", "planned (default); on `dev`, also region-loss or cut-link"},
    [OPTION_RPO] = {"rpo", "TIME", "fail if the new primary lacks a longer stretch of acknowledged sends"},
    [OPTION_RTO] = {"rto", "TIME", "fail if clients wait for longer"},
    [OPTION_LAG_CAP] = {"lag-cap", "TIME", "how far the secondary may fall behind in async mode (default 5m)"},
    [OPTION_SET_ASIDE] = {"set-aside", NULL,
                          "with --force: put the messages that are recovered later into the queue geo-recovered"},
    [OPTION_SCHEMA] = {"schema", "NAME", "eventgrid (the default) or cloudevents"},
    [OPTION_EVENT_TYPE] = {"type", "TYPE", "a type of event to post; may be repeated (default: all)"},
    [OPTION_SECRET_FILE] = {"secret-file", "FILE", "the secret that signs each post (default: make one)"},
    [OPTION_WEBHOOK_CA] = {"webhook-ca", "FILE", "the CAs that vouch for its HTTPS server (default: the system's)"},
    [OPTION_KEY_FILE] = {"key-file", "FILE", "the secret with which the backup is encrypted: 32 or more random bytes"},
    [OPTION_AS] = {"as", "NAME", "a new name for the --entity or, without that, for the --namespace"},
    [OPTION_QUEUES] = {"queues", "N", "how many temporary queues to use, without --queue (default 1)"},
    [OPTION_SIZE] = {"size", "BYTES", "of each message's body (default 1024)"},
    [OPTION_IN_FLIGHT] = {"in-flight", "N", "the most messages that are sent and not yet completed (default 1000)"},
    [OPTION_RATE] = {"rate", "N", "strike only this share of the operations, such as 25% or 0.25"},
    [OPTION_DURATION] = {"duration", "TIME", "how long to send (default 10s)"},
    [OPTION_TIMEOUT] = {"timeout", "TIME", "give up after so long without progress (default 30s)"},
    [OPTION_ON] = {"on", "LIST", "strike only these: send, receive, settle, renew, peek, session-state"},
    [OPTION_HOW_MANY] = {"count", "N", "strike so many times in the whole cluster, and then end"},
    [OPTION_AFTER] = {"after", "N", "let so many operations pass first"},
    [OPTION_FOR] = {"for", "TIME", "end after so long"},
    [OPTION_BY] = {"by", "TIME", "the delay (default 1s)"},
    [OPTION_SEED] = {"seed", "N", "from which the schedule follows (default: a random one)"},
    [OPTION_FAULTS] = {"faults", "LIST", "the kinds to schedule, with commas between, or none (default: all)"},
    [OPTION_FORCE] = {"force", NULL, "go ahead even if some group would have no quorum without the node"},
    [OPTION_PRUNE] = {"prune", NULL, "delete the entities and rules that the file lacks"},
    [OPTION_DRY_RUN] = {"dry-run", NULL, "show the plan, and change nothing"},
    [OPTION_NO_MESSAGES] = {"no-messages", NULL, "copy the entities, rules and keys alone"},
    [OPTION_FILE] = {"file", "FILE", "take the body from this file, or for - from standard input"},
    [OPTION_BODY] = {"body", "TEXT", "the new body"},
    [OPTION_PARTITION_KEY] = {"partition-key", "TEXT", "which keeps messages together in one partition"},
    [OPTION_TTL] = {"ttl", "TIME", "how long it lives, at most the entity's time-to-live"},
    [OPTION_DELAY] = {"delay", "TIME", "schedule it for so much later"},
    [OPTION_REMOVE_PROPERTY] = {"remove-property", "NAME", "take this application property away; may be repeated"},
    [OPTION_STATE] = {"state", "LIST",
                      "any of active, locked, waiting, deferred, scheduled, dead-lettered, transfer-dead-lettered"},
    [OPTION_FILTER] = {"filter", "SQL", "only messages for which this is true, as in a rule"},
    [OPTION_CONTAINS] = {"contains", "TEXT", "only messages with this text in their body or properties"},
    [OPTION_REASON] = {"reason", "TEXT", "only dead letters with this reason"},
    [OPTION_OLDER_THAN] = {"older-than", "TIME", "only messages that were enqueued longer ago"},
    [OPTION_FROM] = {"from", "SEQUENCE", "start at this sequence number"},
    [OPTION_WAIT] = {"wait", "TIME", "give up when nothing has come for so long (default 1s)"},
    [OPTION_OUTCOME] = {"outcome", "NAME",
                        "complete (the default), abandon, dead-letter, defer, or none to leave it locked"},
    [OPTION_SKIP] = {"skip", "N", "leave out the first messages, which an earlier import has sent"},
    [OPTION_TRUST] = {"trust", "FILE", "the CA of the cluster's certificate (default: the context's, or the system's)"},
    [OPTION_CONTEXT] = {"context", "FILE", "the cluster's context file (default $RAFTBUS_CONTEXT)"},
    [OPTION_NAMESPACE] = {"namespace", "NAME", "the namespace to work in (default: the context's)"},
    [OPTION_JSON] = {"json", NULL, "print JSON"},
    [OPTION_YES] = {"yes", NULL, "ask nothing"},
    [OPTION_HELP] = {"help", NULL, "print this help"},
    [OPTION_VERSION] = {"version", NULL, "print the version"},
};

/* What getopt returns for an option, clear of the characters that it returns itself. */
enum {
    CODE_WORD = 1,
    CODE_FIRST_OPTION = 256,
    CODE_FIRST_SETTING = CODE_FIRST_OPTION + (int)OPTION_COUNT,
    CODE_FIRST_QUOTA = CODE_FIRST_SETTING + (int)SETTING_COUNT,
    CODE_END = CODE_FIRST_QUOTA + (int)QUOTA_COUNT,
};

static void add(struct texts *texts, const char *text)
{
    texts->list = memory_resize(texts->list, texts->count + 1, sizeof *texts->list);
    texts->list[texts->count++] = text;
}

static const struct setting *setting_of(int code)
{
    return code < CODE_FIRST_QUOTA ? &SETTINGS[code - CODE_FIRST_SETTING] : &QUOTAS[code - CODE_FIRST_QUOTA];
}

static enum status take_setting(struct invocation *invocation, int code, const char *text, struct error *error)
{
    const struct setting *setting = setting_of(code);
    bool is_quota = code >= CODE_FIRST_QUOTA;
    add(&invocation->options[is_quota ? OPTION_QUOTAS : OPTION_SETTINGS], setting->flag);
    if (setting_flag_parse(setting, text, is_quota ? invocation->quotas : invocation->settings, error) != RB_OK)
        return error_wrap(error, "--%s", setting->flag);
    return RB_OK;
}

static int arity_of(const struct option_definition *option)
{
    return option->argument == NULL ? no_argument : option->argument[0] == '[' ? optional_argument : required_argument;
}

/* getopt takes an optional argument only after an equals sign. */
static const char *take_argument(enum option_id id, int argc, char **argv)
{
    bool follows =
        optarg == NULL && arity_of(&OPTIONS[id]) == optional_argument && optind < argc && argv[optind][0] != '-';
    return follows ? argv[optind++] : optarg;
}

/* Whether --secondary takes an argument must be known before the words are. */
static enum option_id unmeant_secondary(int argc, char **argv)
{
    for (int i = 1; i + 1 < argc; i++)
        if (strcmp(argv[i], "geo") == 0 && (strcmp(argv[i + 1], "pair") == 0 || strcmp(argv[i + 1], "drill") == 0))
            return OPTION_SECONDARY;
    return OPTION_SECONDARY_CONTEXT;
}

static void list_options(struct option *option, enum option_id left_out)
{
    for (int id = 0; id < OPTION_COUNT; id++)
        if (OPTIONS[id].flag != NULL && id != (int)left_out)
            *option++ = (struct option){OPTIONS[id].flag, arity_of(&OPTIONS[id]), NULL, CODE_FIRST_OPTION + id};
    for (int code = CODE_FIRST_SETTING; code < CODE_END; code++) {
        const struct setting *setting = setting_of(code);
        *option++ = (struct option){
            setting->flag, setting->type == SETTING_BOOLEAN ? optional_argument : required_argument, NULL, code};
    }
}

static enum status refuse_option(const char *word, const struct option *options, struct error *error)
{
    const char *name = word + strspn(word, "-");
    struct suggestion suggestion = {.typed = bytes_of(name, strcspn(name, "="))};
    for (; options->name != NULL; options++)
        suggestion_consider(&suggestion, bytes_of_text(options->name));
    error_set(error, RB_INVALID, "unknown option '%s'", word);
    return suggestion_offer(&suggestion, error);
}

enum status invocation_parse(struct invocation *invocation, int argc, char **argv, struct error *error)
{
    *invocation = (struct invocation){.settings = json_object_new_object(), .quotas = json_object_new_object()};
    struct option options[CODE_END - CODE_FIRST_OPTION + 1] = {0};
    list_options(options, unmeant_secondary(argc, argv));
    for (int code, at = optind; (code = getopt_long(argc, argv, "-:h", options, NULL)) != -1; at = optind) {
        if (code == '?')
            return refuse_option(argv[at], options, error);
        if (code == ':')
            return error_set(error, RB_INVALID, "%s needs a value", argv[at]);
        enum option_id id = code == 'h' ? OPTION_HELP : (enum option_id)(code - CODE_FIRST_OPTION);
        if (code == CODE_WORD)
            add(&invocation->words, optarg);
        else if (code < CODE_FIRST_SETTING)
            add(&invocation->options[id], take_argument(id, argc, argv));
        else if (take_setting(invocation, code, optarg, error) != RB_OK)
            return error->code;
    }
    for (int i = optind; i < argc; i++) /* after "--" */
        add(&invocation->words, argv[i]);
    const char *partitions = SETTINGS[SETTING_PARTITIONS].name;
    if (invocation_has(invocation, OPTION_PARTITIONED) && json_member_number(invocation->settings, partitions) != 0)
        return error_set(error, RB_INVALID, "give either --partitioned or --partitions");
    if (invocation_has(invocation, OPTION_PARTITIONED))
        json_set_number(invocation->settings, partitions, PARTITIONS_STANDARD);
    return RB_OK;
}

enum status invocation_read_duration(const struct invocation *invocation, enum option_id id, uint64_t *duration_ms,
                                     struct error *error)
{
    const char *text = invocation_value(invocation, id, NULL);
    if (text != NULL && duration_parse(strcmp(text, "0") == 0 ? "0s" : text, duration_ms, error) != RB_OK)
        return error_wrap(error, "--%s", OPTIONS[id].flag);
    return RB_OK;
}

void invocation_free(struct invocation *invocation)
{
    json_object_put(invocation->settings);
    json_object_put(invocation->quotas);
    free(invocation->words.list);
    for (size_t id = 0; id < OPTION_COUNT; id++)
        free(invocation->options[id].list);
}
