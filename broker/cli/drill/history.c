#include "broker/cli/drill/history.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <time.h>

#include "base/file.h"
#include "base/quantity.h"
#include "broker/cli/drill/report.h"

char *drill_history_directory(const struct invocation *invocation)
{
    const char *given = invocation_value(invocation, OPTION_DIR, NULL);
    return given != NULL ? text_copy(given) : path_beside(command_context_path(invocation), "drills");
}

enum status drill_history_keep(const char *directory, json_object *result, struct error *error)
{
    char stamp[32];
    uint64_t started_ms = json_member_number(result, "started_ms");
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", gmtime_r(&(time_t){(time_t)(started_ms / 1000)}, &(struct tm){0}));
    char *figures = text_format("%s/drill-%s.%03u.json", directory, stamp, (unsigned)(started_ms % 1000));
    char *report = text_format("%.*shtml", (int)(strlen(figures) - strlen("json")), figures);
    struct buffer page = {0};
    json_set(result, "report", json_of_bytes(bytes_of_text(report)));
    drill_report_write_page(&page, result);
    enum status status = file_write_private(report, buffer_bytes(&page), error);
    if (status == RB_OK)
        status = json_write_file(figures, result, error);
    buffer_free(&page);
    free(figures);
    free(report);
    return status;
}

static int is_result(const struct dirent *entry)
{
    return fnmatch("drill-*.json", entry->d_name, 0) == 0;
}

static enum status add_summary(json_object *list, const char *directory, const char *name, struct error *error)
{
    static const char *const details[] = {"steps", "lags", "rates", "outages"};
    char *path = text_format("%s/%s", directory, name);
    json_object *past;
    enum status status = json_read_file(path, &past, error);
    free(path);
    if (status != RB_OK)
        return status;
    for (size_t i = 0; i < ARRAY_LENGTH(details); i++)
        json_object_object_del(past, details[i]);
    json_object_array_add(list, past);
    return RB_OK;
}

enum status geo_drills(const struct invocation *invocation, struct api_client *client, json_object **result,
                       struct error *error)
{
    (void)client;
    char *directory = drill_history_directory(invocation);
    struct dirent **entries = NULL;
    int count = scandir(directory, &entries, is_result, alphasort);
    enum status status = count >= 0 || errno == ENOENT
                             ? RB_OK
                             : error_set(error, RB_IO, "cannot read %s: %s", directory, strerror(errno));
    json_object *list = json_set_array(*result = json_object_new_object(), "drills");
    while (count-- > 0) {
        if (status == RB_OK)
            status = add_summary(list, directory, entries[count]->d_name, error);
        free(entries[count]);
    }
    free((void *)entries);
    free(directory);
    return status;
}

void geo_print_drills(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    struct table table =
        TABLE_HEADED("STARTED", "SCENARIO", "MODE", "RESULT", "LOST", "DUPLICATED", "UNAVAILABLE", "REPORT");
    for (size_t i = 0; i < json_member_length(result, "drills"); i++) {
        const json_object *past = json_member_element(result, "drills", i);
        table_add(&table, "%s", date_format(json_member_number(past, "started_ms")).text);
        table_add(&table, "%s%s", json_member_text(past, "scenario"), json_member_flag(past, "live") ? ", live" : "");
        table_add(&table, "%s", json_member_text(past, "mode"));
        table_add(&table, "%s", json_member_flag(past, "passed") ? "passed" : "failed");
        if (json_member(past, "lost", json_type_int) != NULL)
            table_add(&table, "%" PRIu64, json_member_number(past, "lost"));
        else
            table_add(&table, "unknown");
        table_add(&table, "%" PRIu64, json_member_number(past, "duplicated"));
        table_add(&table, "%" PRIu64 " ms", json_member_number(past, "unavailable_ms"));
        table_add(&table, "%s", json_member_text(past, "report"));
    }
    table_print(&table, stdout);
}
