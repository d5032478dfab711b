/* `send` and `receive` */
#include <unistd.h>

#include "broker/admin/messages/json_message.h"
#include "broker/cli/messages/content.h"
#include "broker/cli/messages/display.h"

enum { FIRST_BODY_WORD = 3, WAIT_STANDARD_MS = 1000, WAIT_STEP_MS = 1000, RECEIVE_PAGE = 100 };

static enum status compose(struct place *place, json_object *messages, struct error *error)
{
    const struct texts *words = &place->invocation->words;
    const char *path = invocation_value(place->invocation, OPTION_FILE, NULL);
    if (words->count > FIRST_BODY_WORD && path != NULL)
        return error_set(error, RB_INVALID, "give either bodies or --file");
    if (words->count == FIRST_BODY_WORD && path == NULL && isatty(STDIN_FILENO))
        terminal_line(stderr, "Type the body, and end it with Ctrl-D.");
    if (words->count == FIRST_BODY_WORD &&
        content_read_body(path != NULL ? path : "-", json_append_object(messages), error) != RB_OK)
        return error->code;
    for (size_t i = FIRST_BODY_WORD; i < words->count; i++)
        content_set_body(json_append_object(messages), bytes_of_text(words->list[i]));
    for (size_t i = 0; i < json_object_array_length(messages); i++)
        if (content_apply_flags(place, json_object_array_get_idx(messages, i), error) != RB_OK)
            return error->code;
    return RB_OK;
}

enum status messages_send(struct place *place, json_object **result, struct error *error)
{
    json_object *body = json_object_new_object();
    struct buffer first = {0};
    bool sent = compose(place, json_set_array(body, "messages"), error) == RB_OK &&
                message_from_json(json_member_element(body, "messages", 0), &first, error) == RB_OK &&
                (first.size > BATCH_BYTES_MAX && json_member_length(body, "messages") == 1
                     ? place_upload(place, buffer_bytes(&first), result, error)
                     : place_ask(place, "POST", MESSAGES, body, result, error)) == RB_OK;
    buffer_free(&first);
    json_object_put(body);
    return sent ? RB_OK : error->code;
}

void messages_print_sent(const struct invocation *invocation, json_object *result)
{
    terminal_line(stdout, "Sent %s to %s.", messages_counted(json_member_number(result, "count")).text,
                  invocation->name);
}

/* The last settlement of a page ends its session, if it has one. */
static enum status settle(struct place *place, json_object *page, size_t from, size_t until, const char *outcome,
                          struct error *error)
{
    if (from == until)
        return RB_OK;
    json_object *body = json_object_new_object(), *tokens = json_set_array(body, "lock_tokens"), *reply = NULL;
    for (size_t i = from; i < until; i++)
        json_object_array_add(tokens, json_object_get(json_member(json_member_element(page, "messages", i),
                                                                  "lock_token", json_type_string)));
    json_set_text(body, "outcome", outcome);
    json_set_text(body, "state", invocation_value(place->invocation, OPTION_STATE, "active"));
    json_set_flag(body, "end_session", from == 0);
    if (invocation_has(place->invocation, OPTION_REASON))
        json_set_text(body, "reason", invocation_value(place->invocation, OPTION_REASON, ""));
    enum status status = place_ask(place, "POST", BELOW("settle"), body, &reply, error);
    json_object_put(body);
    json_object_put(reply);
    return status;
}

/* A message is settled only when it has been written out. The others go back uncounted. */
static enum status hand_over(struct place *place, json_object *page, const char *outcome, struct error *error)
{
    size_t count = json_member_length(page, "messages"), shown = 0;
    while (shown < count && place_complete(place, json_member_element(page, "messages", shown), error) == RB_OK &&
           display_next(place->invocation, json_member_element(page, "messages", shown), error) == RB_OK)
        shown++;
    settle(place, page, shown, count, "release", &(struct error){0});
    if (strcmp(outcome, "none") != 0 && settle(place, page, 0, shown, outcome, error) != RB_OK)
        return error_wrap(error, "the last %s may come again", messages_counted(shown).text);
    return shown == count ? RB_OK : error->code;
}

static enum status check_outcome(const char *outcome, struct error *error)
{
    static const char *const outcomes[] = {"complete", "abandon", "dead-letter", "defer", "none"};
    for (size_t i = 0; i < ARRAY_LENGTH(outcomes); i++)
        if (strcmp(outcomes[i], outcome) == 0)
            return RB_OK;
    return error_set(error, RB_INVALID, "--outcome is complete, abandon, dead-letter, defer or none");
}

static enum status receive(struct place *place, json_object *body, json_object **page, struct error *error)
{
    const char *outcome = invocation_value(place->invocation, OPTION_OUTCOME, "complete");
    uint64_t count = 1, wait_ms = WAIT_STANDARD_MS, received = 0;
    if (place_read_number(place, OPTION_HOW_MANY, &count, error) != RB_OK ||
        invocation_read_duration(place->invocation, OPTION_WAIT, &wait_ms, error) != RB_OK ||
        check_outcome(outcome, error) != RB_OK)
        return error->code;
    json_set_text(body, "state", invocation_value(place->invocation, OPTION_STATE, "active"));
    if (invocation_has(place->invocation, OPTION_SESSION_ID))
        json_set_text(body, "session_id", invocation_value(place->invocation, OPTION_SESSION_ID, ""));
    const volatile sig_atomic_t *interrupted = catch_interruption();
    for (uint64_t left_ms = MAX(wait_ms, 1); received < count && left_ms > 0 && !*interrupted;) {
        uint64_t step_ms = MIN(left_ms, (uint64_t)WAIT_STEP_MS);
        json_set_number(body, "count", MIN(count - received, (uint64_t)RECEIVE_PAGE));
        json_set_number(body, "wait_ms", step_ms);
        if (place_ask(place, "POST", BELOW("receive"), body, page, error) != RB_OK ||
            hand_over(place, *page, outcome, error) != RB_OK)
            return error->code;
        received += json_member_length(*page, "messages");
        if (received > 0 && strcmp(outcome, "none") == 0 && invocation_has(place->invocation, OPTION_SESSION_ID))
            break; /* The session stays locked, against this command too. */
        left_ms = json_member_length(*page, "messages") > 0 ? MAX(wait_ms, 1) : left_ms - step_ms;
    }
    if (received == 0)
        terminal_line(stderr, "No message came.");
    return RB_OK;
}

enum status messages_receive(struct place *place, json_object **result, struct error *error)
{
    (void)result;
    json_object *body = json_object_new_object(), *page = NULL;
    enum status status = receive(place, body, &page, error);
    json_object_put(body);
    json_object_put(page);
    return status;
}
