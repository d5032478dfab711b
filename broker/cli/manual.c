/* `raftbus manual`: the man page, made from the table of commands so that it cannot go stale. */
#include "base/release.h"
#include "broker/cli/commands.h"

static const char HEAD[] =
    ".nh\n.ad l\n"
    ".SH NAME\nraftbus \\- a replicated message broker for Azure Service Bus clients\n"
    ".SH SYNOPSIS\n.B raftbus\n.I COMMAND\n.RI [ OPTIONS ]\n"
    ".SH DESCRIPTION\n"
    "\\fBraftbus init\\fR writes the files for a new cluster, and \\fBraftbus serve\\fR runs one of its nodes.\n"
    "\\fBraftbus dev\\fR runs a whole cluster on this machine.\n"
    "Most other commands ask a cluster, which a context file names.\n"
    ".SH COMMANDS\n";

static const char TAIL[] = ".SH ENVIRONMENT\n.TP\n.B RAFTBUS_CONTEXT\n"
                           "The context file, unless \\fB\\-\\-context\\fR names one.\n"
                           ".TP\n.B RAFTBUS_CONNECTION_STRING\n"
                           "Takes the place of a context for \\fBrelay expose\\fR and \\fBrelay forward\\fR.\n"
                           ".TP\n.B RAFTBUS_SOURCE\n"
                           "The connection string of the namespace that \\fBmigrate\\fR moves here.\n"
                           ".SH EXIT STATUS\n0 for success, 1 for a failure, and 2 for a mistake in the command line.\n"
                           ".SH FILES\n.TP\n.I /etc/raftbus/raftbus.conf\nThe configuration of the packaged service.\n"
                           ".TP\n.I /var/lib/raftbus\nIts data.\n"
                           ".SH SEE ALSO\n.I /usr/share/doc/raftbus/docs/operations.md\n";

/* With \& in front, a text that starts with a dot is no request. */
static void put_line(const char *request, const char *text)
{
    printf("%s\\&", request);
    for (text += strspn(text, " "); *text != '\0'; text++) {
        switch (*text) {
        case '-':
            fputs("\\-", stdout);
            break;
        case '\\':
            fputs("\\e", stdout);
            break;
        case '"':
            fputs("\\(dq", stdout);
            break;
        case '`':
            fputs("\\(ga", stdout);
            break;
        default:
            putchar(*text);
        }
    }
    putchar('\n');
}

enum status manual_run(const struct invocation *invocation, struct error *error)
{
    (void)invocation, (void)error;
    printf(".TH RAFTBUS 1 \"\" \"raftbus %s\"\n", release_format(&RELEASE).text);
    fputs(HEAD, stdout);
    for (const struct command *command = NULL; (command = commands_next(command)) != NULL;) {
        put_line(".SS raftbus ", synopsis_of(command).text);
        put_line("", command->summary);
        struct table options = command_options(command);
        for (size_t i = 0; i < options.count; i += 2) {
            put_line(".TP\n.B ", options.cells[i]);
            put_line("", options.cells[i + 1]);
        }
        table_discard(&options);
    }
    fputs(TAIL, stdout);
    return RB_OK;
}
