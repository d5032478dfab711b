/* `raftbus completion SHELL`: a script made from the table of commands, so that it cannot go stale.
 *
 * Each script finds its place, such as "/queue/create/", by following the words that lead to one. There it offers
 * verbs, or options once a dash is typed, and otherwise files. */
#include <ctype.h>

#include "broker/cli/commands.h"

struct shell {
    const char *name;
    const char *head; /* defines __raftbus_words, up to where its cases go */
    const char *before_place, *after_place, *after_words;
    const char *separator; /* between a word and its help; NULL if the shell shows none */
    const char *tail;
};

static const struct shell SHELLS[] = {
    {"bash", "__raftbus_words() {\n    case $1 in\n", "", ")", " ;;\n", NULL,
     "    *) return 1 ;;\n    esac\n}\n\n"
     "_raftbus() {\n"
     "    local place=/ word current=${COMP_WORDS[COMP_CWORD]}\n"
     "    for word in \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"; do\n"
     "        if __raftbus_words \"$place$word/\" >/dev/null; then place+=$word/; fi\n"
     "    done\n"
     "    COMPREPLY=()\n"
     "    while read -r word; do\n"
     "        if [[ $word == \"$current\"* && ($word != -* || $current == -*) ]]; then COMPREPLY+=(\"$word\"); fi\n"
     "    done < <(__raftbus_words \"$place\")\n"
     "}\n\n"
     "complete -o default -F _raftbus raftbus\n"},
    {"zsh", "#compdef raftbus\n\n__raftbus_words() {\n    case $1 in\n", "", ")", " ;;\n", ":",
     "    *) return 1 ;;\n    esac\n}\n\n"
     "local place=/ word\n"
     "for word in \"${(@)words[2,CURRENT-1]}\"; do\n"
     "    if __raftbus_words \"$place$word/\" >/dev/null; then place+=$word/; fi\n"
     "done\n"
     "local -a offers=(\"${(@f)$(__raftbus_words $place)}\")\n"
     "[[ $PREFIX == -* ]] || offers=(${offers:#-*})\n"
     "_describe raftbus offers || _files\n"},
    {"fish", "function __raftbus_words\n    switch $argv[1]\n", "case ", ";", "\n", "\t",
     "    case '*'\n        return 1\n    end\nend\n\n"
     "function __raftbus_offers\n"
     "    set -l place /\n"
     "    for word in (commandline -opc)[2..]\n"
     "        if __raftbus_words \"$place$word/\" >/dev/null\n"
     "            set place \"$place$word/\"\n"
     "        end\n"
     "    end\n"
     "    if string match -q -- '-*' (commandline -ct)\n"
     "        __raftbus_words $place\n"
     "    else\n"
     "        __raftbus_words $place | string match -v -- '-*'\n"
     "    end\n"
     "end\n\n"
     "complete -c raftbus -n '__raftbus_offers | string length -q' -f -a '(__raftbus_offers)'\n"},
};

static void put_offer(const struct shell *shell, struct bytes word, const char *help)
{
    bool explained = shell->separator != NULL;
    char *offer = text_format("%.*s%s%s", BYTES_FORMAT(word), explained ? shell->separator : "", explained ? help : "");
    char *quoted = terminal_shell_word(offer);
    printf(" \\\n        %s", quoted);
    free(quoted);
    free(offer);
}

static void begin_place(const struct shell *shell, const char *noun, const char *verb)
{
    char *place = text_format("/%s%s%s%s", noun != NULL ? noun : "", noun != NULL ? "/" : "", verb != NULL ? verb : "",
                              verb != NULL ? "/" : "");
    printf("    %s'%s'%s printf '%%s\\n'", shell->before_place, place, shell->after_place);
    free(place);
}

static bool is_first_of_its_noun(const struct command *command)
{
    const struct command *first = commands_next(NULL);
    while (strcmp(first->noun, command->noun) != 0)
        first = commands_next(first);
    return first == command;
}

static void put_nouns(const struct shell *shell)
{
    begin_place(shell, NULL, NULL);
    for (const struct command *command = NULL; (command = commands_next(command)) != NULL;)
        if (is_first_of_its_noun(command))
            put_offer(shell, bytes_of_text(command->noun), command->verb == NULL ? command->summary : "");
    put_offer(shell, bytes_of_text("--help"), OPTIONS[OPTION_HELP].help);
    put_offer(shell, bytes_of_text("--version"), OPTIONS[OPTION_VERSION].help);
    fputs(shell->after_words, stdout);
}

static void put_verbs(const struct shell *shell, const struct command *first)
{
    begin_place(shell, first->noun, NULL);
    for (const struct command *command = first; command != NULL; command = commands_next(command))
        if (strcmp(command->noun, first->noun) == 0)
            put_offer(shell, bytes_of_text(command->verb), command->summary);
    fputs(shell->after_words, stdout);
}

static void put_options(const struct shell *shell, const struct command *command)
{
    begin_place(shell, command->noun, command->verb);
    /* An argument in lower case stands for itself. */
    if (command->argument != NULL && islower((uint8_t)command->argument[0]))
        put_offer(shell, bytes_of_text(command->argument), command->summary);
    struct table options = command_options(command);
    for (size_t i = 0; i < options.count; i += 2) {
        const char *flag = strchr(options.cells[i], '-');
        put_offer(shell, bytes_of(flag, strcspn(flag, " [")), options.cells[i + 1]);
    }
    table_discard(&options);
    fputs(shell->after_words, stdout);
}

enum status completion_run(const struct invocation *invocation, struct error *error)
{
    const struct shell *shell = SHELLS;
    while (strcmp(shell->name, invocation->name) != 0)
        if (++shell == SHELLS + ARRAY_LENGTH(SHELLS))
            return error_set(error, RB_INVALID, "'%s' is not bash, zsh or fish", invocation->name);
    fputs(shell->head, stdout);
    put_nouns(shell);
    for (const struct command *command = NULL; (command = commands_next(command)) != NULL;) {
        if (command->verb != NULL && is_first_of_its_noun(command))
            put_verbs(shell, command);
        put_options(shell, command);
    }
    fputs(shell->tail, stdout);
    return RB_OK;
}
