#include "broker/node/config_file.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#include <confuse.h>

#include "base/file.h"

struct reading {
    const char *path;
    const struct config_key *keys;
    struct assignments *assignments;
    struct error *error;
};

/* libconfuse gives its callbacks no context. So every section starts with an option that cannot be named, and that
 * points at the reading; and a key's index rides in its unused default. */
static cfg_opt_t context_option(struct reading *reading)
{
    return (cfg_opt_t){.name = "", .type = CFGT_FUNC, .simple_value.ptr = (void **)reading};
}

static struct reading *reading_of(const cfg_t *section)
{
    return (struct reading *)section->opts[0].simple_value.ptr;
}

__attribute__((format(printf, 2, 0))) static void keep_error(cfg_t *section, const char *format, va_list arguments)
{
    struct reading *reading = reading_of(section);
    char cause[ERROR_TEXT_BYTES_MAX];
    vsnprintf(cause, sizeof cause, format, arguments);
    if (reading->error->code == RB_OK)
        error_set(reading->error, RB_INVALID, "%s:%d: %s", reading->path, section->line, cause);
}

static int keep_assignment(cfg_t *section, cfg_opt_t *option, const char *value, void *result)
{
    struct reading *reading = reading_of(section);
    struct assignments *all = reading->assignments;
    size_t key = (size_t)option->def.number;
    /* libconfuse would let the later one win. It has emptied a list that starts anew. */
    for (size_t i = 0; i < all->count && option->nvalues <= 1; i++) {
        if (all->list[i].key == key && (section->title == NULL || strcmp(all->list[i].title, section->title) == 0)) {
            cfg_error(section, "%s was already set on line %d", option->name, all->list[i].line);
            return CFG_FAIL;
        }
    }
    all->list = memory_resize(all->list, all->count + 1, sizeof *all->list);
    all->list[all->count++] = (struct assignment){key, section->title != NULL ? text_copy(section->title) : NULL,
                                                  text_copy(value), section->line};
    *(const char **)result = value;
    return CFG_SUCCESS;
}

static int refuse_empty_section(cfg_t *top, cfg_opt_t *option)
{
    cfg_t *section = cfg_opt_getnsec(option, cfg_opt_size(option) - 1);
    for (const cfg_opt_t *inner = section->opts; inner->name != NULL; inner++)
        if (inner->nvalues > 0)
            return CFG_SUCCESS;
    cfg_error(top, "%s %s lacks %s", option->name, section->title, section->opts[1].name);
    return CFG_FAIL;
}

/* The option of that name, or else the zeroed one that ends the list. */
static cfg_opt_t *find_option(cfg_opt_t *options, const char *name)
{
    while (options->name != NULL && strcmp(options->name, name) != 0)
        options++;
    return options;
}

static cfg_t *new_parser(struct reading *reading, size_t key_count)
{
    /* A row for the top level and one for each key that may open a section. Each ends with a zeroed option. */
    size_t row = key_count + 2;
    cfg_opt_t *top = memory_zeroed((key_count + 1) * row, sizeof *top);
    top[0] = context_option(reading);
    for (size_t i = 0; i < key_count; i++) {
        const struct config_key *key = &reading->keys[i];
        cfg_opt_t *options = top;
        if (key->section != NULL) {
            cfg_opt_t *section = find_option(top, key->section);
            if (section->name == NULL) {
                *section = (cfg_opt_t)CFG_SEC(key->section, top + (i + 1) * row,
                                              CFGF_MULTI | CFGF_TITLE | CFGF_NO_TITLE_DUPES);
                section->validcb = refuse_empty_section;
                section->subopts[0] = context_option(reading);
            }
            options = section->subopts;
            CHECK(options != NULL);
        }
        *find_option(options, key->name) = (cfg_opt_t){.name = key->name,
                                                       .type = CFGT_STR,
                                                       .flags = CFGF_NODEFAULT | (key->list ? CFGF_LIST : 0),
                                                       .def.number = (long)i,
                                                       .parsecb = keep_assignment};
    }
    cfg_t *parser = cfg_init(top, CFGF_NONE);
    CHECK(parser != NULL);
    free(top);
    cfg_set_error_function(parser, keep_error);
    return parser;
}

#define UNCLOSED SIZE_MAX

/* 0 if none starts here. */
static size_t comment_length(const char *at, bool starts_word)
{
    if (*at == '#' || (starts_word && strncmp(at, "//", 2) == 0))
        return strcspn(at, "\r\n");
    if (!starts_word || strncmp(at, "/*", 2) != 0)
        return 0;
    const char *end = strstr(at + 2, "*/");
    return end != NULL ? (size_t)(end - at) + 2 : UNCLOSED;
}

/* libconfuse 3.3 miscounts lines after a comment, takes none inside a list, and lets the file end inside a string or
 * section. It also takes the next line's key for a missing value. So comments become spaces first, and quotes, braces
 * and missing values are checked here. */
static enum status blank_comments(const char *path, char *text, struct error *error)
{
    int line = 1, brace_line = 0, equals_line = 0, depth = 0;
    char quote = '\0';
    size_t blanks = 0;
    for (char *at = text; *at != '\0' && !(quote != '\0' && *at == '\n'); at++) {
        line += *at == '\n';
        if (quote == '\0' && blanks == 0)
            blanks = comment_length(at, at == text || isspace((uint8_t)at[-1]) || strchr("\"'{},", at[-1]) != NULL);
        if (blanks == UNCLOSED)
            return error_set(error, RB_INVALID, "%s:%d: the comment on this line is not closed", path, line);
        if (blanks > 0) {
            blanks--;
            *at = *at == '\n' ? '\n' : ' ';
        } else if (quote != '\0') {
            if (*at == quote)
                quote = '\0';
            at += *at == '\\' && at[1] != '\0' && at[1] != '\n';
        } else if (*at == '"' || *at == '\'') {
            quote = *at;
            equals_line = 0;
        } else if ((uint8_t)*at >= 0x80) {
            return error_set(error, RB_INVALID,
                             "%s:%d: a character that is not ASCII stands outside quotes: use plain quotes and spaces",
                             path, line);
        } else if (!isspace((uint8_t)*at)) {
            if (equals_line != 0 && equals_line < line && *at != '{')
                return error_set(error, RB_INVALID, "%s:%d: the key on this line has no value", path, equals_line);
            equals_line = *at == '=' ? line : 0;
            brace_line = depth == 0 ? line : brace_line;
            depth += (*at == '{') - (*at == '}');
        }
    }
    if (quote != '\0')
        return error_set(error, RB_INVALID, "%s:%d: the quote on this line is not closed", path, line);
    if (depth > 0)
        return error_set(error, RB_INVALID, "%s:%d: the brace on this line is not closed", path, brace_line);
    return RB_OK;
}

enum status config_file_read(const char *path, const struct config_key *keys, size_t key_count,
                             struct assignments *assignments, struct error *error)
{
    char *text;
    if (file_read_text(path, &text, error) != RB_OK)
        return error->code;
    *assignments = (struct assignments){0};
    error->code = blank_comments(path, text, error);
    if (error->code == RB_OK) {
        struct reading reading = {path, keys, assignments, error};
        cfg_t *parser = new_parser(&reading, key_count);
        if (cfg_parse_buf(parser, text) != CFG_SUCCESS)
            cfg_error(parser, "this line is not KEY = VALUE"); /* unless a better cause was given */
        cfg_free(parser);
    }
    free(text);
    if (error->code != RB_OK)
        assignments_free(assignments);
    return error->code;
}

void assignments_free(struct assignments *assignments)
{
    for (size_t i = 0; i < assignments->count; i++) {
        free(assignments->list[i].title);
        free(assignments->list[i].value);
    }
    free(assignments->list);
    *assignments = (struct assignments){0};
}

void config_file_put(struct buffer *text, const char *key, const char *value)
{
    buffer_put_format(text, "%s = '", key);
    for (const char *at = value; *at != '\0'; at++)
        buffer_put_format(text, *at == '\'' || *at == '\\' ? "\\%c" : "%c", *at);
    buffer_put_format(text, "'\n");
}
