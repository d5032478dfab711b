#include "broker/cli/terminal.h"

#include <stdarg.h>
#include <unistd.h>

#include "proto/utf8.h"

static bool is_control(int32_t character)
{
    return (character >= 0 && character < 0x20) || (character >= 0x7f && character < 0xa0);
}

static void put_escaped(FILE *stream, struct bytes text)
{
    for (int32_t character; text.size > 0;) {
        struct bytes before = text;
        utf8_take(&text, &character);
        if (is_control(character))
            fprintf(stream, "\\u%04x", (unsigned)character);
        else /* A path need not be UTF-8. */
            fwrite(before.data, 1, before.size - text.size, stream);
    }
}

/* The columns that it takes once it is escaped. */
static size_t width_of(const char *cell)
{
    size_t width = 0;
    int32_t character;
    for (struct bytes text = bytes_of_text(cell); text.size > 0;) {
        utf8_take(&text, &character);
        width += is_control(character) ? strlen("\\u0000") : character < 0 ? 1 : (size_t)utf8proc_charwidth(character);
    }
    return width;
}

__attribute__((format(printf, 1, 0))) static char *format_arguments(const char *format, va_list arguments)
{
    char *text;
    CHECK(vasprintf(&text, format, arguments) >= 0);
    return text;
}

void terminal_line(FILE *stream, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = format_arguments(format, arguments);
    va_end(arguments);
    put_escaped(stream, bytes_of_text(text));
    fputc('\n', stream);
    free(text);
}

void terminal_lines(FILE *stream, const char *text)
{
    while (*text != '\0') {
        size_t length = strcspn(text, "\n");
        put_escaped(stream, bytes_of(text, length));
        fputc('\n', stream);
        text += length + (text[length] == '\n');
    }
}

char *terminal_shell_word(const char *text)
{
    struct buffer word = {0};
    buffer_put_format(&word, "'");
    for (; *text != '\0'; text++)
        buffer_put_format(&word, *text == '\'' ? "'\\%c'" : "%c", *text);
    buffer_put_format(&word, "'");
    return (char *)word.data;
}

enum status terminal_confirm(const char *question, struct error *error)
{
    if (!isatty(STDIN_FILENO))
        return error_set(error, RB_NOT_ALLOWED, "%s There is no terminal to ask at: pass --yes.", question);
    put_escaped(stderr, bytes_of_text(question));
    fputs(" [y/N] ", stderr);
    char answer[8];
    if (fgets(answer, sizeof answer, stdin) != NULL && (!strcasecmp(answer, "y\n") || !strcasecmp(answer, "yes\n")))
        return RB_OK;
    return error_set(error, RB_NOT_ALLOWED, "nothing was done");
}

struct table table_headed(const char *const *headings)
{
    struct table table = {.columns = 1};
    while (headings[table.columns] != NULL)
        table.columns++;
    for (size_t i = 0; i < table.columns; i++)
        table_add(&table, "%s", headings[i]);
    return table;
}

void table_add(struct table *table, const char *format, ...)
{
    if (table->count % table->columns == 0)
        table->cells = memory_resize(table->cells, table->count + table->columns, sizeof(char *));
    va_list arguments;
    va_start(arguments, format);
    table->cells[table->count++] = format_arguments(format, arguments);
    va_end(arguments);
}

void table_print(struct table *table, FILE *stream)
{
    size_t *widths = memory_zeroed(table->columns, sizeof(size_t));
    for (size_t i = 0; i < table->count; i++)
        widths[i % table->columns] = MAX(widths[i % table->columns], width_of(table->cells[i]));
    for (size_t i = 0; i < table->count; i++) {
        put_escaped(stream, bytes_of_text(table->cells[i]));
        if ((i + 1) % table->columns == 0)
            fputc('\n', stream);
        else
            fprintf(stream, "%*s", (int)(widths[i % table->columns] - width_of(table->cells[i]) + 2), "");
    }
    free(widths);
    table_discard(table);
}

void table_discard(struct table *table)
{
    for (size_t i = 0; i < table->count; i++)
        free(table->cells[i]);
    free(table->cells);
}
