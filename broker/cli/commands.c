#include "broker/cli/commands.h"

#include <errno.h>

#include "base/file.h"
#include "broker/cli/terminal.h"

#define BIT(name) (1U << OPTION_##name)

enum { EXIT_USAGE = 2 };

static const struct command COMMANDS[] = {
    {"serve", NULL, false, "Run one node of a cluster", BIT(CONFIG), .run = serve_run},
    {"dev", NULL, false, "Run a whole cluster on this machine, for development",
     BIT(DIR) | BIT(PORT) | BIT(NODES) | BIT(QUEUE) | BIT(SET), .run = dev_run},
    {"cluster", "found", false, "Make a cluster of new nodes, once all of them run", .ask = cluster_found,
     cluster_print_founded},
    {"cluster", "status", false, "Show whether the cluster and each node are well", .ask = cluster_status,
     cluster_print_status},
    {"namespace", "create", true, "Create a namespace, and print its connection string", .ask = namespace_create,
     namespace_print},
    {"namespace", "list", false, "List the namespaces", .ask = namespace_list, namespace_print_list},
    {"namespace", "show", true, "Print a namespace's connection string", .ask = namespace_show, namespace_print},
    {"queue", "create", true, "Create a queue", BIT(SETTINGS), .ask = queue_create, queue_print_created},
    {"queue", "list", false, "List the queues and their settings", .ask = queue_get, queue_print_list},
    {"queue", "show", true, "Show a queue's counts, settings and replicas", .ask = queue_get, queue_print},
    {"queue", "delete", true, "Delete a queue with all its messages", .ask = queue_delete, queue_print_deleted},
};

static bool takes(const struct command *command, enum option_id id)
{
    unsigned shared = command->ask != NULL ? BIT(CONTEXT) | BIT(NAMESPACE) | BIT(JSON) | BIT(YES) : 0;
    return ((command->options | shared | BIT(HELP)) >> id & 1) != 0;
}

struct synopsis {
    char text[64];
};

static struct synopsis synopsis_of(const struct command *command)
{
    struct synopsis synopsis;
    snprintf(synopsis.text, sizeof synopsis.text, "%s%s%s%s", command->noun, command->verb != NULL ? " " : "",
             command->verb != NULL ? command->verb : "", command->takes_name ? " NAME" : "");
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

static void list_setting_flags(struct table *table)
{
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        const struct setting *setting = &SETTINGS[id];
        table_add(table, "  --%s %s", setting->flag, setting->type == SETTING_DURATION ? "DURATION" : "N");
        table_add(table, "%s (%s to %s, default %s)", setting->help, setting_format(id, setting->minimum).text,
                  setting_format(id, setting->maximum).text, setting_format(id, setting->standard).text);
    }
}

static void explain(const struct command *command)
{
    printf("%s.\n\nUsage: raftbus %s [OPTIONS]\n\nOptions:\n", command->summary, synopsis_of(command).text);
    struct table table = {.columns = 2};
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        if (!takes(command, id))
            continue;
        if (id == OPTION_SETTINGS) {
            list_setting_flags(&table);
            continue;
        }
        table_add(&table, "  --%s %s", OPTIONS[id].flag, OPTIONS[id].argument != NULL ? OPTIONS[id].argument : "");
        table_add(&table, "%s", OPTIONS[id].help);
    }
    table_print(&table, stdout);
}

/* A NULL verb matches any. */
static const struct command *find_command(const char *noun, const char *verb)
{
    for (const struct command *command = COMMANDS; command < COMMANDS + ARRAY_LENGTH(COMMANDS); command++)
        if (strcmp(noun, command->noun) == 0 && (verb == NULL || command->verb == NULL || !strcmp(verb, command->verb)))
            return command;
    return NULL;
}

static enum status check_form(const struct command *command, struct invocation *invocation, struct error *error)
{
    const struct texts *words = &invocation->words;
    size_t expected = (command->verb != NULL ? 2U : 1U) + command->takes_name;
    if (words->count < expected)
        return error_set(error, RB_INVALID, "the name is missing: raftbus %s", synopsis_of(command).text);
    if (words->count > expected)
        return error_set(error, RB_INVALID, "unexpected argument '%s'", words->list[expected]);
    invocation->name = command->takes_name ? words->list[expected - 1] : NULL;
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        if (invocation_has(invocation, id) && !takes(command, id))
            return error_set(error, RB_INVALID, "`%s` does not take --%s", synopsis_of(command).text,
                             id == OPTION_SETTINGS ? invocation->options[id].list[0] : OPTIONS[id].flag);
    if (takes(command, OPTION_CONFIG) && !invocation_has(invocation, OPTION_CONFIG))
        return error_set(error, RB_INVALID, "`%s` needs --config FILE", command->noun);
    return RB_OK;
}

static enum status ask_cluster(const struct command *command, const struct invocation *invocation, struct error *error)
{
    const char *path = invocation_value(invocation, OPTION_CONTEXT, getenv("RAFTBUS_CONTEXT"));
    if (path == NULL || path[0] == '\0')
        return error_set(error, RB_INVALID,
                         "no cluster is named: pass --context FILE or set RAFTBUS_CONTEXT (`raftbus dev` prints one)");
    struct context context;
    if (context_load(path, &context, error) != RB_OK)
        return error->code;
    if (file_check_private(path, error) != RB_OK)
        terminal_line(stderr, "raftbus: warning: %s", error->text);

    struct api_client *client = api_client_new(&context);
    json_object *result = NULL;
    enum status status = command->ask(invocation, client, &result, error);
    if (status == RB_OK && invocation_has(invocation, OPTION_JSON))
        terminal_lines(stdout, json_text(result));
    else if (status == RB_OK)
        command->print(result);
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
    if ((command->run != NULL ? command->run(invocation, &error) : ask_cluster(command, invocation, &error)) == RB_OK)
        return EXIT_SUCCESS;
    terminal_line(stderr, "raftbus: %s", error.text);
    return EXIT_FAILURE;
}

static int choose(struct invocation *invocation)
{
    if (invocation_has(invocation, OPTION_VERSION)) {
        puts("raftbus " RAFTBUS_VERSION);
        return EXIT_SUCCESS;
    }
    const struct texts *words = &invocation->words;
    const char *noun = words->count > 0 ? words->list[0] : NULL, *verb = words->count > 1 ? words->list[1] : NULL;
    const struct command *command = noun != NULL ? find_command(noun, verb) : NULL;
    if (noun != NULL && command == NULL) {
        struct error error;
        error_set(&error, RB_INVALID, "unknown command '%s%s%s'", noun, verb != NULL ? " " : "",
                  verb != NULL ? verb : "");
        return report_misuse(&error);
    }
    if (command != NULL && (command->verb == NULL || verb != NULL))
        return carry_out(command, invocation);
    bool asked = invocation_has(invocation, OPTION_HELP);
    list_commands(asked ? stdout : stderr, noun);
    return asked ? EXIT_SUCCESS : EXIT_USAGE;
}

int commands_main(int argc, char **argv)
{
    struct invocation invocation;
    struct error error;
    int status =
        invocation_parse(&invocation, argc, argv, &error) == RB_OK ? choose(&invocation) : report_misuse(&error);
    invocation_free(&invocation);
    if (status == EXIT_SUCCESS && fflush(stdout) != 0) {
        terminal_line(stderr, "raftbus: cannot write the output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
