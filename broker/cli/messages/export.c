/* `export`: a message on each line, as the API has it. */
#include <errno.h>

#include "base/file.h"
#include "broker/cli/messages/display.h"
#include "broker/cli/messages/place.h"
#include "broker/model/message.h"

static enum status write_page(struct place *place, json_object *page, FILE *file, uint64_t *count, struct error *error)
{
    for (size_t i = 0; i < json_member_length(page, "messages"); i++) {
        json_object *message = json_member_element(page, "messages", i);
        enum status status = place_complete(place, message, error);
        if (status == RB_MESSAGE_NOT_FOUND) /* It has been consumed since. */
            continue;
        if (status != RB_OK)
            return status;
        terminal_line(file, "%s", json_line(message));
        json_object_object_del(message, "body");
        ++*count;
    }
    return fflush(file) == 0 && !ferror(file) ? RB_OK : error_set(error, RB_IO, "cannot write: %s", strerror(errno));
}

static enum status write_all(struct place *place, FILE *file, uint64_t *count, struct error *error)
{
    json_object *selection, *page = NULL;
    struct progress progress = {0};
    const volatile sig_atomic_t *interrupted = catch_interruption();
    enum status status = place_read_selection(place, &selection, error);
    json_set_number(selection, "count", PEEK_MESSAGES_MAX);
    while (status == RB_OK && (page == NULL || json_member(page, "next", json_type_string) != NULL)) {
        if (page != NULL)
            json_set_text(selection, "from", json_member_text(page, "next"));
        progress_show(&progress, "Exported %" PRIu64 " so far", *count);
        status = *interrupted ? error_set(error, RB_NOT_ALLOWED, "the export was cancelled")
                              : place_insist(place, "GET", MESSAGES, selection, &page, error);
        if (status == RB_OK)
            status = write_page(place, page, file, count, error);
    }
    progress_end(&progress);
    json_object_put(selection);
    json_object_put(page);
    return status;
}

enum status messages_export(struct place *place, json_object **result, struct error *error)
{
    const char *path = place_item(place);
    struct file_draft draft;
    uint64_t count = 0;
    if (strcmp(path, "-") == 0)
        return write_all(place, stdout, &count, error);
    if (file_draft_open(&draft, path, error) != RB_OK)
        return error->code;
    if (write_all(place, draft.file, &count, error) != RB_OK) {
        file_draft_discard(&draft);
        return error->code;
    }
    json_set_number(*result = json_object_new_object(), "count", count);
    return file_draft_commit(&draft, path, error);
}

void messages_print_exported(const struct invocation *invocation, json_object *result)
{
    terminal_line(stdout, "Wrote %s to %s.", messages_counted(json_member_number(result, "count")).text,
                  invocation->words.list[3]);
}
