/* A command line, taken apart. */
#pragma once

#include "broker/model/settings.h"

enum option_id {
    OPTION_CONFIG,
    OPTION_DIR,
    OPTION_PORT,
    OPTION_NODES,
    OPTION_QUEUE,
    OPTION_SET,
    OPTION_SETTINGS, /* stands for the flags of all the SETTINGS */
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
    const char *argument; /* what the help calls it; NULL if it takes none */
    const char *help;
};

extern const struct option_definition OPTIONS[OPTION_COUNT];

struct texts {
    const char **list;
    size_t count;
};

/* Its texts are borrowed from `argv`. */
struct invocation {
    struct texts words;                 /* all that is not an option */
    struct texts options[OPTION_COUNT]; /* each use's argument; for a setting, its flag */
    const char *name;                   /* the command's own argument, once the command is known */
    struct settings settings;           /* those that were given */
    bool setting_given[SETTING_COUNT];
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

struct setting_text {
    char text[24];
};

/* As its flag takes it. */
struct setting_text setting_format(enum setting_id id, uint64_t value);
