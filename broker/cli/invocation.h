/* A command line, taken apart. */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "broker/admin/json.h"
#include "broker/filter/rule.h"

enum option_id {
    OPTION_CONFIG,
    OPTION_DIR,
    OPTION_PORT,
    OPTION_NODES,
    OPTION_REGIONS,
    OPTION_QUEUE,
    OPTION_EMULATOR,
    OPTION_EPHEMERAL,
    OPTION_CLUSTER,
    OPTION_PUBLIC_NAME,
    OPTION_WITH,
    OPTION_ADDRESS,
    OPTION_ZONE,
    OPTION_NO_WAIT,
    OPTION_PORTS,
    OPTION_PEER_PORT,
    OPTION_LISTEN,
    OPTION_DATA_DIR,
    OPTION_OPERATOR,
    OPTION_VALID_FOR,
    OPTION_CA,
    OPTION_CA_KEY,
    OPTION_CERTIFICATE,
    OPTION_CERTIFICATE_KEY,
    OPTION_CERTIFICATE_CA,
    OPTION_UNCHECKED,
    OPTION_SAVE,
    OPTION_SET,
    OPTION_SETTINGS, /* stands for the flags of all the SETTINGS */
    OPTION_QUOTAS,   /* and this for those of the QUOTAS */
    OPTION_PARTITIONED,
    OPTION_MATCH_ALL,
    OPTION_MATCH_NONE,
    OPTION_SQL,
    OPTION_PARAMETER,
    OPTION_FIRST_FIELD, /* one for each correlation_field */
    OPTION_SUBJECT = OPTION_FIRST_FIELD + (int)CORRELATION_LABEL,
    OPTION_TO = OPTION_FIRST_FIELD + (int)CORRELATION_TO,
    OPTION_SESSION_ID = OPTION_FIRST_FIELD + (int)CORRELATION_SESSION_ID,
    OPTION_PROPERTY = OPTION_FIRST_FIELD + (int)CORRELATION_FIELD_COUNT,
    OPTION_ACTION,
    OPTION_ACTION_PARAMETER,
    OPTION_ENTITY,
    OPTION_RIGHTS,
    OPTION_SECONDARY,
    OPTION_SAS,
    OPTION_ALLOW_FROM,
    OPTION_HOST_NAME,
    OPTION_URL,
    OPTION_AUDIENCE,
    OPTION_SUBJECT_CLAIM,
    OPTION_GROUPS_CLAIM,
    OPTION_KEYS_URL,
    OPTION_KEYS_FILE,
    OPTION_ISSUER_CA,
    OPTION_ISSUER,
    OPTION_GROUP,
    OPTION_SUBSCRIPTION,
    OPTION_SECONDARY_CONTEXT, /* the same flag, in `geo pair` and `geo drill` */
    OPTION_MODE,
    OPTION_LAG_CAP,
    OPTION_SET_ASIDE,
    OPTION_SCHEMA,
    OPTION_EVENT_TYPE,
    OPTION_SECRET_FILE,
    OPTION_WEBHOOK_CA,
    OPTION_LIVE,
    OPTION_SCENARIO,
    OPTION_RPO,
    OPTION_RTO,
    OPTION_KEY_FILE,
    OPTION_AS,
    OPTION_QUEUES,
    OPTION_SIZE,
    OPTION_IN_FLIGHT,
    OPTION_RATE,
    OPTION_DURATION,
    OPTION_TIMEOUT,
    OPTION_ON,
    OPTION_HOW_MANY,
    OPTION_AFTER,
    OPTION_FOR,
    OPTION_BY,
    OPTION_SEED,
    OPTION_FAULTS,
    OPTION_PRUNE,
    OPTION_DRY_RUN,
    OPTION_NO_MESSAGES,
    OPTION_FORCE,
    OPTION_FILE,
    OPTION_BODY,
    OPTION_PARTITION_KEY,
    OPTION_TTL,
    OPTION_DELAY,
    OPTION_REMOVE_PROPERTY,
    OPTION_STATE,
    OPTION_FILTER,
    OPTION_CONTAINS,
    OPTION_REASON,
    OPTION_OLDER_THAN,
    OPTION_FROM,
    OPTION_WAIT,
    OPTION_OUTCOME,
    OPTION_SKIP,
    OPTION_TRUST,
    OPTION_CONTEXT,
    OPTION_NAMESPACE,
    OPTION_JSON,
    OPTION_YES,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_COUNT,
};

struct option_definition {
    const char *flag;
    const char *argument; /* what the help calls it, in brackets if it is optional; NULL if it takes none */
    const char *help;
};

extern const struct option_definition OPTIONS[OPTION_COUNT];

struct texts {
    const char **list;
    size_t count;
};

/* Its texts are borrowed from `argv`. */
/* What the process had before raftbus set its own. */
struct inheritance {
    mode_t umask;
    struct rlimit open_files;
};

struct invocation {
    struct texts words;                 /* all that is not an option */
    struct texts options[OPTION_COUNT]; /* each use's argument; for a setting or quota, its flag */
    json_object *settings, *quotas;     /* those that were given, as the API takes them */
    struct inheritance inherited;
    /* Once the command is known: */
    const struct command *command;
    const char *name; /* its own argument */
};

/* Options may stand anywhere. It must be freed after a failure too. */
enum status invocation_parse(struct invocation *invocation, int argc, char **argv, struct error *error);
void invocation_free(struct invocation *invocation);

static inline bool invocation_has(const struct invocation *invocation, enum option_id id)
{
    return invocation->options[id].count > 0;
}

/* The argument of the option's last use. */
static inline const char *invocation_value(const struct invocation *invocation, enum option_id id, const char *absent)
{
    const struct texts *uses = &invocation->options[id];
    return uses->count > 0 ? uses->list[uses->count - 1] : absent;
}

/* Leaves the value as it is if the option is absent. 0 needs no unit. */
enum status invocation_read_duration(const struct invocation *invocation, enum option_id id, uint64_t *duration_ms,
                                     struct error *error);
