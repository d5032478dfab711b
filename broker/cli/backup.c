/* The backup commands: their files, their link to the cluster, and their progress. */
#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "broker/backup/create.h"
#include "broker/backup/restore.h"
#include "broker/cli/backup_report.h"
#include "broker/cli/commands.h"
#include "broker/cli/terminal.h"

enum { TERMINAL_PROGRESS_MS = 200, LOGGED_PROGRESS_MS = 5000 };

/* What all three commands work with. */
struct runner {
    struct backup_link link;
    struct platform platform;
    struct api_client *client;
    sigset_t stop_signals;
    bool is_stopping, has_terminal, has_line;
    uint64_t shown_ms;

    struct archive_key key;
    struct archive archive;
    struct inventory inventory;
};

static struct runner *runner_of(struct backup_link *link)
{
    return CONTAINER_OF(link, struct runner, link);
}

static enum status exchange(struct backup_link *link, struct bytes request, struct buffer *reply, struct error *error)
{
    return api_client_run_errands(runner_of(link)->client, request, reply, error);
}

/* A signal to stop is taken only here, so that the cluster is left tidy and no draft of the file stays behind. A second
 * one ends the process at once. */
static enum status pause_for(struct backup_link *link, uint64_t duration_ms, struct error *error)
{
    struct runner *runner = runner_of(link);
    struct timespec duration = {(time_t)(duration_ms / 1000), (long)(duration_ms % 1000) * 1000000};
    if (!runner->is_stopping && sigtimedwait(&runner->stop_signals, NULL, &duration) < 0)
        return RB_OK;
    runner->is_stopping = true;
    sigprocmask(SIG_UNBLOCK, &runner->stop_signals, NULL);
    return error_set(error, RB_NOT_ALLOWED, "stopped by a signal");
}

static void erase_line(struct runner *runner)
{
    if (runner->has_line)
        fputs("\r\033[K", stderr);
    runner->has_line = false;
}

static enum status show_progress(struct backup_link *link, const char *stage, uint64_t done, uint64_t total,
                                 struct error *error)
{
    struct runner *runner = runner_of(link);
    if (pause_for(link, 0, error) != RB_OK)
        return error->code;
    uint64_t now_ms = runner->platform.monotonic_ms(&runner->platform);
    if (now_ms - runner->shown_ms < (runner->has_terminal ? TERMINAL_PROGRESS_MS : LOGGED_PROGRESS_MS))
        return RB_OK;
    runner->shown_ms = now_ms;
    erase_line(runner);
    if (total > 0)
        fprintf(stderr, "%s: %" PRIu64 "%%", stage, 100 * done / total);
    else
        fprintf(stderr, "%s: %" PRIu64 " MiB", stage, done / MIB);
    runner->has_line = runner->has_terminal;
    if (!runner->has_terminal)
        fputc('\n', stderr);
    return RB_OK;
}

/* It must be ended after a failure too. */
static enum status runner_begin(struct runner *runner, const struct invocation *invocation, struct api_client *client,
                                struct error *error)
{
    *runner = (struct runner){.link = {exchange, pause_for, show_progress, &runner->platform},
                              .client = client,
                              .has_terminal = isatty(STDERR_FILENO)};
    platform_init_system(&runner->platform);
    runner->shown_ms = runner->platform.monotonic_ms(&runner->platform);
    sigemptyset(&runner->stop_signals);
    sigaddset(&runner->stop_signals, SIGINT);
    sigaddset(&runner->stop_signals, SIGTERM);
    sigaddset(&runner->stop_signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &runner->stop_signals, NULL);
    const char *key_file = invocation_value(invocation, OPTION_KEY_FILE, NULL);
    if (key_file == NULL)
        return RB_OK;
    runner->archive.key = &runner->key;
    if (archive_key_load(key_file, &runner->key, error) != RB_OK)
        return error->code;
    if (file_check_private(key_file, error) != RB_OK)
        terminal_line(stderr, "raftbus: warning: %s", error->text);
    return RB_OK;
}

static void runner_end(struct runner *runner)
{
    erase_line(runner);
    inventory_free(&runner->inventory);
    archive_free(&runner->archive);
    sodium_memzero(&runner->key, sizeof runner->key);
}

static enum status confirm_replacement(const struct invocation *invocation, struct error *error)
{
    struct stat facts;
    if (lstat(invocation->name, &facts) != 0)
        return RB_OK;
    if (!S_ISREG(facts.st_mode)) /* The backup is renamed into place, which would do away with a device or a link. */
        return error_set(error, RB_INVALID, "%s is not a regular file: name a file for the backup", invocation->name);
    return command_confirm(invocation, error, "Replace the file %s?", invocation->name);
}

static enum status write_file(struct runner *runner, const char *path, struct error *error)
{
    struct file_draft draft;
    if (file_draft_open(&draft, path, error) != RB_OK)
        return error->code;
    runner->archive.file = draft.file;
    if (backup_create(&runner->link, &runner->archive, &runner->inventory, error) == RB_OK)
        return file_draft_commit(&draft, path, error);
    file_draft_discard(&draft);
    return error_wrap(error, "no backup was made");
}

enum status backup_run_create(const struct invocation *invocation, struct api_client *client, json_object **result,
                              struct error *error)
{
    if (invocation_has(invocation, OPTION_NAMESPACE))
        return error_set(error, RB_INVALID, "a backup holds every namespace: give --namespace when you restore it");
    if (confirm_replacement(invocation, error) != RB_OK)
        return error->code;
    struct runner runner;
    enum status status = runner_begin(&runner, invocation, client, error);
    if (status == RB_OK)
        status = write_file(&runner, invocation->name, error);
    if (status == RB_OK)
        *result = backup_report(&runner.archive, &runner.inventory);
    runner_end(&runner);
    return status;
}

/* Verifies the file, then restores the selection unless that is NULL. */
static enum status read_file(struct runner *runner, const char *path, const struct selection *selection,
                             json_object **result, struct error *error)
{
    runner->archive.file = fopen(path, "re");
    if (runner->archive.file == NULL)
        return error_set(error, RB_IO, "cannot read %s: %s", path, strerror(errno));
    struct restore_plan plan = {0};
    enum status status = inventory_take(&runner->inventory, &runner->archive, &runner->link, error);
    if (status != RB_OK)
        error_wrap(error, "%s", path);
    else if (selection != NULL)
        status = backup_restore(&runner->link, &runner->archive, &runner->inventory, selection, &plan, error);
    if (status == RB_OK)
        *result = selection != NULL ? backup_report_restored(&runner->inventory, &plan)
                                    : backup_report(&runner->archive, &runner->inventory);
    restore_plan_free(&plan);
    fclose(runner->archive.file);
    return status;
}

static enum status run_on_file(const struct invocation *invocation, struct api_client *client,
                               const struct selection *selection, json_object **result, struct error *error)
{
    struct runner runner;
    enum status status = runner_begin(&runner, invocation, client, error);
    if (status == RB_OK)
        status = read_file(&runner, invocation->name, selection, result, error);
    runner_end(&runner);
    return status;
}

enum status backup_run_verify(const struct invocation *invocation, struct error *error)
{
    json_object *result = NULL;
    if (run_on_file(invocation, NULL, NULL, &result, error) != RB_OK)
        return error->code;
    command_print_result(invocation, result);
    json_object_put(result);
    return RB_OK;
}

enum status backup_run_restore(const struct invocation *invocation, struct api_client *client, json_object **result,
                               struct error *error)
{
    const char *entity = invocation_value(invocation, OPTION_ENTITY, NULL);
    struct selection selection = {invocation_value(invocation, OPTION_NAMESPACE,
                                                   entity != NULL ? api_client_context(client)->namespace_name : NULL),
                                  entity, invocation_value(invocation, OPTION_AS, NULL)};
    if (selection.new_name != NULL && selection.namespace_name == NULL)
        return error_set(error, RB_INVALID, "--as renames one namespace or entity: give --namespace or --entity too");
    return run_on_file(invocation, client, &selection, result, error);
}
