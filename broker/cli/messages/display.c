#include "broker/cli/messages/display.h"

#include <errno.h>

#include "base/quantity.h"
#include "proto/atom/schema.h"
#include "proto/utf8.h"

enum { EXCERPT_CHARACTERS = 48 };

struct counted messages_counted(uint64_t count)
{
    struct counted counted;
    snprintf(counted.text, sizeof counted.text, "%" PRIu64 " message%s", count, count == 1 ? "" : "s");
    return counted;
}

/* Borrowed from the value. */
static const char *text_of(json_object *value)
{
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : json_line(value);
}

static void add_excerpt(struct table *table, const char *text)
{
    struct bytes rest = bytes_of_text(text);
    int32_t character;
    for (size_t count = 0; count < EXCERPT_CHARACTERS && rest.size > 0; count++)
        utf8_take(&rest, &character);
    table_add(table, "%.*s%s", (int)(strlen(text) - rest.size), text, rest.size > 0 ? "..." : "");
}

static void add_body(struct table *table, json_object *message)
{
    json_object *body = json_object_object_get(message, "body");
    const char *type = json_member_text(message, "body_type");
    if (json_member_flag(message, "large") || strcmp(type, "base64") == 0 || strcmp(type, "sections") == 0)
        table_add(table, "(%s, %" PRIu64 " bytes in all)", body != NULL ? "binary" : "large",
                  json_member_number(message, "size_bytes"));
    else
        add_excerpt(table, body != NULL ? text_of(body) : "");
}

static void add_note(struct table *table, json_object *message)
{
    const char *holder = json_member_text(message, "locked_by");
    uint64_t due_ms = json_member_number(message, "due_ms");
    if (due_ms != 0)
        table_add(table, "until %s", schema_format_time((int64_t)due_ms).text);
    else
        add_excerpt(table, holder[0] != '\0' ? holder : json_member_text(message, "dead_letter_reason"));
}

void display_table(const json_object *page, FILE *stream)
{
    struct table table = TABLE_HEADED("sequence", "state", "enqueued", "deliveries", "id", "note", "body");
    for (size_t i = 0; i < json_member_length(page, "messages"); i++) {
        json_object *message = json_member_element(page, "messages", i);
        table_add(&table, "%s", json_member_text(message, "sequence_number"));
        table_add(&table, "%s", json_member_text(message, "state"));
        table_add(&table, "%s", date_format(json_member_number(message, "enqueued_ms")).text);
        table_add(&table, "%" PRIu64, json_member_number(message, "delivery_count"));
        add_excerpt(&table, text_of(json_object_object_get(message, "message_id")));
        add_note(&table, message);
        add_body(&table, message);
    }
    table_print(&table, stream);
}

static void add_value(struct table *table, json_object *value)
{
    json_object *plain = json_member(value, "value", json_type_string);
    if (plain != NULL)
        table_add(table, "%s (%s)", json_object_get_string(plain), json_member_text(value, "type"));
    else
        table_add(table, "%s", text_of(value));
}

static void add_member(struct table *table, const char *key, json_object *value)
{
    size_t length = strlen(key);
    bool is_time = length > 3 && strcmp(key + length - 3, "_ms") == 0 && json_object_is_type(value, json_type_int);
    char *label = bytes_to_text(bytes_of(key, is_time ? length - 3 : length));
    for (char *at = label; (at = strchr(at, '_')) != NULL;)
        *at = ' ';
    table_add(table, "%s", label);
    free(label);
    if (!is_time)
        add_value(table, value);
    else if (strcmp(key, "time_to_live_ms") == 0)
        table_add(table, "%s", duration_format(json_object_get_uint64(value)).text);
    else
        table_add(table, "%s", schema_format_time(json_object_get_int64(value)).text);
}

static void add_properties(struct table *table, json_object *properties)
{
    json_object_object_foreach (properties, name, value) {
        table_add(table, "property %s", name);
        add_value(table, value);
    }
}

void display_message(json_object *message, FILE *stream)
{
    struct table table = {.columns = 2};
    json_object_object_foreach (message, key, value) {
        if (strcmp(key, "properties") == 0 && json_object_is_type(value, json_type_object))
            add_properties(&table, value);
        else if (strcmp(key, "body") != 0)
            add_member(&table, key, value);
    }
    table_print(&table, stream);
    fputc('\n', stream);
    json_object *body = json_object_object_get(message, "body");
    if (body != NULL)
        terminal_lines(stream, text_of(body));
}

enum status display_next(const struct invocation *invocation, json_object *message, struct error *error)
{
    if (invocation_has(invocation, OPTION_JSON)) {
        terminal_line(stdout, "%s", json_line(message));
    } else {
        display_message(message, stdout);
        fputc('\n', stdout);
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        return error_set(error, RB_IO, "cannot write the output: %s", strerror(errno));
    return RB_OK;
}
