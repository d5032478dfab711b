#include "broker/cli/invocation.h"

#include <getopt.h>
#include <stdio.h>

#include "base/quantity.h"

const struct option_definition OPTIONS[OPTION_COUNT] = {
    [OPTION_CONFIG] = {"config", "FILE", "the node's configuration (required)"},
    [OPTION_DIR] = {"dir", "DIR", "where data and keys are kept from run to run (default .dev)"},
    [OPTION_PORT] = {"port", "P", "the cluster's port, with the nodes' up to P+99; 0 picks free ones (default 5672)"},
    [OPTION_NODES] = {"nodes", "N", "1, 3 or 5 (default 3, or as many as DIR holds)"},
    [OPTION_QUEUE] = {"queue", "NAME", "create this queue if it is missing; may be repeated"},
    [OPTION_SET] = {"set", "KEY=VALUE", "add a setting to every node's configuration; may be repeated"},
    [OPTION_CONTEXT] = {"context", "FILE", "the cluster's context file (default $RAFTBUS_CONTEXT)"},
    [OPTION_NAMESPACE] = {"namespace", "NAME", "the namespace to work in (default: the context's)"},
    [OPTION_JSON] = {"json", NULL, "print JSON"},
    [OPTION_YES] = {"yes", NULL, "ask nothing"},
    [OPTION_HELP] = {"help", NULL, "print this help"},
    [OPTION_VERSION] = {"version", NULL, "print the version"},
};

/* What getopt returns for an option, clear of the characters that it returns itself. */
enum { CODE_WORD = 1, CODE_FIRST_OPTION = 256, CODE_FIRST_SETTING = CODE_FIRST_OPTION + (int)OPTION_COUNT };

static void add(struct texts *texts, const char *text)
{
    texts->list = memory_resize(texts->list, texts->count + 1, sizeof *texts->list);
    texts->list[texts->count++] = text;
}

struct setting_text setting_format(enum setting_id id, uint64_t value)
{
    struct setting_text result;
    if (SETTINGS[id].type == SETTING_DURATION)
        snprintf(result.text, sizeof result.text, "%s", duration_format(value).text);
    else
        snprintf(result.text, sizeof result.text, "%" PRIu64, value);
    return result;
}

static enum status take_setting(struct invocation *invocation, size_t id, const char *text, struct error *error)
{
    const struct setting *setting = &SETTINGS[id];
    uint64_t *value = &invocation->settings.values[id];
    add(&invocation->options[OPTION_SETTINGS], setting->flag);
    invocation->setting_given[id] = true;
    enum status status = setting->type == SETTING_DURATION
                             ? duration_parse(text, value, error)
                             : number_parse(text, setting->minimum, setting->maximum, value, error);
    return status == RB_OK ? RB_OK : error_wrap(error, "--%s", setting->flag);
}

static void list_options(struct option *option)
{
    for (int id = 0; id < OPTION_COUNT; id++)
        if (id != OPTION_SETTINGS)
            *option++ = (struct option){OPTIONS[id].flag, OPTIONS[id].argument != NULL, NULL, CODE_FIRST_OPTION + id};
    for (int id = 0; id < SETTING_COUNT; id++)
        *option++ = (struct option){SETTINGS[id].flag, required_argument, NULL, CODE_FIRST_SETTING + id};
}

enum status invocation_parse(struct invocation *invocation, int argc, char **argv, struct error *error)
{
    *invocation = (struct invocation){0};
    struct option options[(int)OPTION_COUNT + SETTING_COUNT] = {0};
    list_options(options);
    for (int code, at = optind; (code = getopt_long(argc, argv, "-:h", options, NULL)) != -1; at = optind) {
        if (code == '?')
            return error_set(error, RB_INVALID, "unknown option '%s'", argv[at]);
        if (code == ':')
            return error_set(error, RB_INVALID, "%s needs a value", argv[at]);
        if (code == CODE_WORD)
            add(&invocation->words, optarg);
        else if (code < CODE_FIRST_SETTING)
            add(&invocation->options[code == 'h' ? OPTION_HELP : code - CODE_FIRST_OPTION], optarg);
        else if (take_setting(invocation, (size_t)(code - CODE_FIRST_SETTING), optarg, error) != RB_OK)
            return error->code;
    }
    for (int i = optind; i < argc; i++) /* after "--" */
        add(&invocation->words, argv[i]);
    return RB_OK;
}

void invocation_free(struct invocation *invocation)
{
    free(invocation->words.list);
    for (size_t id = 0; id < OPTION_COUNT; id++)
        free(invocation->options[id].list);
}
