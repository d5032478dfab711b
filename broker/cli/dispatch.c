/* From a command line to its command in the table: the help, the checks of its form, and the exit status. */
#include <errno.h>

#include "base/release.h"
#include "base/suggestion.h"
#include "broker/cli/commands.h"
#include "broker/cli/setting_flags.h"

enum { EXIT_USAGE = 2 };

static bool takes_setting(const struct command *command, const struct setting *setting)
{
    return command_takes(command, OPTION_SETTINGS) && (setting->kinds & TARGET_KINDS[command->kind].settings) != 0;
}

struct synopsis synopsis_of(const struct command *command)
{
    struct synopsis synopsis;
    snprintf(synopsis.text, sizeof synopsis.text, "%s%s%s%s%s", command->noun, command->verb != NULL ? " " : "",
             command->verb != NULL ? command->verb : "", command->argument != NULL ? " " : "",
             command->argument != NULL ? command->argument : "");
    return synopsis;
}

/* A NULL verb matches any. */
static const struct command *find_command(const char *noun, const char *verb)
{
    for (const struct command *command = NULL; (command = commands_next(command)) != NULL;)
        if (strcmp(noun, command->noun) == 0 && (verb == NULL || command->verb == NULL || !strcmp(verb, command->verb)))
            return command;
    return NULL;
}

static void add_verbs(struct table *table, const struct command *first)
{
    struct buffer verbs = {0};
    for (const struct command *command = first; command != NULL; command = commands_next(command))
        if (strcmp(command->noun, first->noun) == 0)
            buffer_put_format(&verbs, "%s%s", command != first ? ", " : "", command->verb);
    table_add(table, "  %s ...", first->noun);
    table_add(table, "%.*s", BYTES_FORMAT(buffer_bytes(&verbs)));
    buffer_free(&verbs);
}

/* Those of one noun. For NULL, a line for each noun, so that all fit on a screen. */
static void list_commands(FILE *stream, const char *noun)
{
    fputs("raftbus is a clustered message broker for Azure Service Bus clients.\n\n"
          "Usage: raftbus COMMAND [OPTIONS]\n\nCommands:\n",
          stream);
    struct table table = {.columns = 2};
    for (const struct command *command = NULL; (command = commands_next(command)) != NULL;) {
        if (noun != NULL ? strcmp(noun, command->noun) == 0 : command->verb == NULL) {
            table_add(&table, "  %s", synopsis_of(command).text);
            table_add(&table, "%s", command->summary);
        } else if (noun == NULL && command == find_command(command->noun, NULL)) {
            add_verbs(&table, command);
        }
    }
    table_print(&table, stream);
    fputs(noun != NULL
              ? "\n`raftbus COMMAND --help` lists a command's options.\n"
              : "\n`raftbus queue --help` explains the commands for queues, and so on. To try it out: raftbus dev\n",
          stream);
}

static void list_setting_flags(struct table *table, const struct command *command)
{
    for (const struct setting *setting = SETTINGS; setting < SETTINGS + SETTING_COUNT; setting++)
        if (takes_setting(command, setting) && !(setting->fixed && command->ask == entity_update))
            setting_flag_explain(table, setting);
    for (size_t id = 0; id < QUOTA_COUNT && command_takes(command, OPTION_QUOTAS); id++)
        setting_flag_explain(table, &QUOTAS[id]);
}

struct table command_options(const struct command *command)
{
    struct table table = {.columns = 2};
    list_setting_flags(&table, command);
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        if (!command_takes(command, id) || OPTIONS[id].flag == NULL)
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

/* NULL if the command takes all that were given. */
static const char *find_stray_flag(const struct command *command, const struct invocation *invocation)
{
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        if (invocation_has(invocation, id) && !command_takes(command, id))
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
    if (command_takes(command, OPTION_RIGHTS) && !invocation_has(invocation, OPTION_RIGHTS))
        return error_set(error, RB_INVALID, "`%s` needs --rights", synopsis_of(command).text);
    if (command_takes(command, OPTION_CONFIG) && !invocation_has(invocation, OPTION_CONFIG))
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
    /* Azure's texts about filters end in a line that names a parameter of its own code. */
    const char *noise = strstr(error.text, "\r\nParameter name:");
    terminal_line(stderr, "raftbus: %.*s", noise != NULL ? (int)(noise - error.text) : (int)sizeof error.text,
                  error.text);
    return EXIT_FAILURE;
}

static void suggest_command(const char *noun, const char *verb, struct error *error)
{
    bool knows_noun = verb != NULL && find_command(noun, NULL) != NULL;
    struct suggestion suggestion = {.typed = bytes_of_text(knows_noun ? verb : noun)};
    for (const struct command *command = NULL; (command = commands_next(command)) != NULL;)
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
