/* The commands of `message` and `session`. */
#include "broker/cli/messages/content.h"
#include "broker/cli/messages/display.h"
#include "proto/atom/schema.h"

/* The API has other things than messages at that place in its paths. */
static enum status ask(struct place *place, const char *method, const char *action, json_object *body,
                       json_object **result, struct error *error)
{
    const char *sequence = place_item(place);
    if (sequence[0] == '\0' || sequence[strspn(sequence, "0123456789")] != '\0')
        return error_set(error, RB_INVALID, "'%s' is no sequence number; `peek` lists them", sequence);
    return place_ask(place, method, BELOW(sequence, action), body, result, error);
}

enum status message_run_show(struct place *place, json_object **result, struct error *error)
{
    return ask(place, "GET", NULL, NULL, result, error) == RB_OK ? place_complete(place, *result, error) : error->code;
}

void message_print(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    display_message(result, stdout);
}

static enum status show_and_confirm(struct place *place, json_object *message, const char *verb, const char *what,
                                    struct error *error)
{
    if (!invocation_has(place->invocation, OPTION_YES))
        display_message(message, stderr);
    return place_confirm(place, verb, what, error);
}

enum status message_run_delete(struct place *place, json_object **result, struct error *error)
{
    if (ask(place, "GET", NULL, NULL, result, error) != RB_OK ||
        show_and_confirm(place, *result, "Delete", "this message in", error) != RB_OK)
        return error->code;
    return ask(place, "DELETE", NULL, NULL, result, error);
}

static bool names_a_change(const struct invocation *invocation)
{
    bool does = false;
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        does |= (invocation->command->options >> id & 1) != 0 && invocation_has(invocation, id);
    return does;
}

static enum status change(struct place *place, json_object *message, struct error *error)
{
    const char *text = invocation_value(place->invocation, OPTION_BODY, NULL);
    const char *path = invocation_value(place->invocation, OPTION_FILE, NULL);
    if (!names_a_change(place->invocation))
        return error_set(error, RB_INVALID, "say what is to change, as with --body, --file or --property");
    if (text != NULL && path != NULL)
        return error_set(error, RB_INVALID, "give either --body or --file");
    if (json_member_flag(message, "large"))
        return error_set(error, RB_NOT_ALLOWED, "a message above 1 MB cannot be changed: export it, and import a copy");
    if (text != NULL)
        content_set_body(message, bytes_of_text(text));
    if (path != NULL && content_read_body(path, message, error) != RB_OK)
        return error->code;
    return content_apply_flags(place, message, error);
}

enum status message_run_edit(struct place *place, json_object **result, struct error *error)
{
    if (ask(place, "GET", NULL, NULL, result, error) != RB_OK || change(place, *result, error) != RB_OK ||
        show_and_confirm(place, *result, "Change", "the message to this in", error) != RB_OK)
        return error->code;
    json_object *body = json_object_new_object();
    json_set(body, "message", json_object_get(*result));
    enum status status = ask(place, "PUT", NULL, body, result, error);
    json_object_put(body);
    return status;
}

/* `release` and `activate` */
enum status message_run_verb(struct place *place, json_object **result, struct error *error)
{
    return ask(place, "POST", place->invocation->command->verb, NULL, result, error);
}

enum status message_run_move(struct place *place, json_object **result, struct error *error)
{
    json_object *body = json_object_new_object();
    if (invocation_has(place->invocation, OPTION_TO))
        json_set_text(body, "to", invocation_value(place->invocation, OPTION_TO, ""));
    enum status status = ask(place, "POST", "move", body, result, error);
    json_object_put(body);
    if (status == RB_OK && json_member_number(*result, "count") == 0)
        return error_set(error, RB_TIMEOUT,
                         "the message is on its way, but has not arrived yet: see `raftbus sweep list`");
    return status;
}

void message_print_done(const struct invocation *invocation, json_object *result)
{
    const char *verb = invocation->command->verb, *item = invocation->words.list[3];
    const char *sequence = json_member_text(result, "sequence_number");
    terminal_line(stdout, "%c%s%sd the %s %s.", verb[0] - 'a' + 'A', verb + 1, verb[strlen(verb) - 1] == 'e' ? "" : "e",
                  invocation->command->noun, item);
    if (sequence[0] != '\0' && strtoull(sequence, NULL, 10) != strtoull(item, NULL, 10))
        terminal_line(stdout, "Its sequence number is now %s.", sequence);
}

enum status session_run_list(struct place *place, json_object **result, struct error *error)
{
    return place_ask(place, "GET", BELOW("sessions"), NULL, result, error);
}

void session_print_list(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    struct table table = TABLE_HEADED("session", "messages", "locked until", "by");
    for (size_t i = 0; i < json_member_length(result, "sessions"); i++) {
        const json_object *session = json_member_element(result, "sessions", i);
        table_add(&table, "%s", json_member_text(session, "session_id"));
        table_add(&table, "%" PRIu64, json_member_number(session, "messages"));
        table_add(&table, "%s", schema_format_time((int64_t)json_member_number(session, "locked_until_ms")).text);
        table_add(&table, "%s", json_member_text(session, "locked_by"));
    }
    table_print(&table, stdout);
}

enum status session_run_release(struct place *place, json_object **result, struct error *error)
{
    return place_ask(place, "POST", BELOW("sessions", place_item(place), "release"), NULL, result, error);
}
