/* `raftbus fault run`: a command, on a cluster of its own, under a schedule of faults. */
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "base/file.h"
#include "base/quantity.h"
#include "broker/cli/commands.h"
#include "broker/cli/dev/dev.h"
#include "broker/cli/fault/command.h"
#include "broker/cli/fault/errand.h"
#include "broker/cli/fault/report.h"
#include "broker/cli/fault/schedule.h"

enum {
    /* Ctrl-C has reached the command too, which may be tidying up. */
    GRACE_MS = 1000,
    TERMINATION_MS = 5000,
    /* For the command's last frames to arrive. */
    SETTLING_MS = 200,
    DURATION_MS_MAX = 60 * 60 * 1000,
    EXIT_OWN_FAILURE = 125, /* as `env` and `timeout` have it */
};

struct trial {
    const struct invocation *invocation;
    struct dev_tenant tenant;
    struct schedule_wish wish;
    struct schedule schedule;
    int exit_status;

    struct loop *loop;
    struct fault_control *control;
    struct user_command command;
    uv_signal_t child_ended;
    uint64_t start_ms;
    size_t next_fault;
    struct timer due, patience;
};

static enum status read_kinds(const char *list, unsigned *kinds, struct error *error)
{
    *kinds = 0;
    for (size_t length;; list += length + 1) {
        length = strcspn(list, ",");
        enum fault_kind kind = fault_kind_named(bytes_of(list, length));
        if (kind == FAULT_RESUME || kind == FAULT_SEVER ||
            (kind == FAULT_NONE && !bytes_equal_text(bytes_of(list, length), "none")))
            return error_set(error, RB_INVALID,
                             "--faults takes busy, delay, expire-locks, detach, drop, cut, kill, pause, isolate and "
                             "restart, or none, not '%.*s'",
                             (int)length, list);
        *kinds |= FAULT_BIT(kind);
        if (list[length] == '\0')
            return RB_OK;
    }
}

static enum status read_wish(const struct invocation *invocation, struct schedule_wish *wish, struct error *error)
{
    struct platform platform;
    platform_init_system(&platform);
    *wish = (struct schedule_wish){.seed = (uint32_t)platform_random_u64(&platform), .kinds = ANY_FAULT};
    const char *seed = invocation_value(invocation, OPTION_SEED, NULL);
    if (seed != NULL && number_parse(seed, 0, UINT64_MAX, &wish->seed, error) != RB_OK)
        return error_wrap(error, "--seed");
    if (duration_parse(invocation_value(invocation, OPTION_DURATION, "1m"), &wish->duration_ms, error) != RB_OK)
        return error_wrap(error, "--duration");
    if (wish->duration_ms > DURATION_MS_MAX)
        return error_set(error, RB_INVALID, "--duration is at most %s", duration_format(DURATION_MS_MAX).text);
    if (json_object_object_length(invocation->settings) > 0 && !invocation_has(invocation, OPTION_QUEUE))
        return error_set(error, RB_INVALID, "the settings of a queue apply to no queue: give --queue NAME too");
    const char *kinds = invocation_value(invocation, OPTION_FAULTS, NULL);
    return kinds != NULL ? read_kinds(kinds, &wish->kinds, error) : RB_OK;
}

static void print_schedule(const struct trial *trial)
{
    if (trial->schedule.count == 0)
        return;
    json_object *faults = schedule_describe(&trial->schedule);
    fprintf(stderr, "The schedule of seed %" PRIu64 ":\n", trial->wish.seed);
    for (size_t i = 0; i < trial->schedule.count; i++) {
        char *spelling = fault_spell(json_object_array_get_idx(faults, i));
        terminal_line(stderr, "%7.1fs  %s", (double)trial->schedule.faults[i].at_ms / 1000, spelling);
        free(spelling);
    }
    fputc('\n', stderr);
    json_object_put(faults);
}

/* The command may inject faults of its own, and so get in the way of one. */
static void inflict_due(struct timer *timer)
{
    struct trial *trial = CONTAINER_OF(timer, struct trial, due);
    uint64_t elapsed_ms = scheduler_now_ms(timer->scheduler) - trial->start_ms;
    for (; trial->next_fault < trial->schedule.count; trial->next_fault++) {
        const struct scheduled_fault *fault = &trial->schedule.faults[trial->next_fault];
        struct error error;
        if (fault->at_ms > elapsed_ms) {
            timer_start(timer, fault->at_ms - elapsed_ms);
            return;
        }
        if (saboteur_inflict(&trial->control->saboteur, &fault->order, 0, &error) != RB_OK)
            terminal_line(stderr, "raftbus: a scheduled fault is left out: %s", error.text);
    }
}

static void on_child_ended(uv_signal_t *handle, int number)
{
    (void)number;
    struct trial *trial = CONTAINER_OF(handle, struct trial, child_ended);
    bool was_running = trial->command.pid != 0;
    user_command_reap(&trial->command);
    if (was_running && trial->command.pid == 0)
        uv_stop(handle->loop);
}

static void lose_patience(struct timer *timer)
{
    uv_stop(&CONTAINER_OF(timer, struct trial, patience)->loop->uv);
}

/* Or until the command ends, or a signal comes. */
static void serve_for(struct trial *trial, uint64_t duration_ms)
{
    timer_start(&trial->patience, duration_ms);
    loop_run_until_signal(trial->loop);
    timer_stop(&trial->patience);
}

static void await_command(struct trial *trial)
{
    loop_run_until_signal(trial->loop);
    timer_stop(&trial->due);
    if (trial->command.pid != 0) {
        saboteur_relent(&trial->control->saboteur);
        serve_for(trial, GRACE_MS);
    }
    if (trial->command.pid != 0) {
        kill(trial->command.pid, SIGTERM);
        serve_for(trial, TERMINATION_MS);
    }
    user_command_eradicate(&trial->command);
    saboteur_relent(&trial->control->saboteur);
    serve_for(trial, SETTLING_MS);
}

static enum status run_command(struct trial *trial, struct error *error)
{
    timer_init(&trial->due, &trial->loop->scheduler, inflict_due);
    timer_init(&trial->patience, &trial->loop->scheduler, lose_patience);
    uv_signal_init(&trial->loop->uv, &trial->child_ended);
    uv_signal_start(&trial->child_ended, on_child_ended, SIGCHLD);
    trial->start_ms = scheduler_now_ms(&trial->loop->scheduler);
    inflict_due(&trial->due);
    enum status status =
        user_command_start(&trial->command, trial->invocation, trial->control->saboteur.children, error);
    if (status == RB_OK)
        await_command(trial);
    timer_stop(&trial->due);
    uv_close((uv_handle_t *)&trial->child_ended, NULL);
    return status;
}

static enum status report(struct trial *trial, struct error *error)
{
    struct saboteur *saboteur = &trial->control->saboteur;
    json_object *report = json_object_new_object();
    json_set_number(report, "seed", trial->wish.seed);
    json_set_number(report, "exit_status", (uint64_t)trial->exit_status);
    json_set(report, "schedule", schedule_describe(&trial->schedule));
    json_set(report, "faults", saboteur_list(saboteur));
    struct api_client *client = api_client_new(&trial->control->context);
    errand_await_nodes(client, saboteur_sound_nodes(saboteur), &trial->control->closing);
    struct buffer journal = {0};
    bool gathered = fault_file_read_journal(&saboteur->file, &journal, error) == RB_OK &&
                    report_gather(report, buffer_bytes(&journal), client, error) == RB_OK;
    if (gathered && invocation_has(trial->invocation, OPTION_JSON))
        terminal_lines(stdout, json_text(report));
    else if (gathered)
        report_print(report, stderr);
    buffer_free(&journal);
    api_client_free(client);
    json_object_put(report);
    return gathered ? RB_OK : error->code;
}

static enum status use_cluster(struct dev_tenant *tenant, struct fault_control *control, const char *connection_string,
                               struct error *error)
{
    struct trial *trial = CONTAINER_OF(tenant, struct trial, tenant);
    const struct site *site = control->saboteur.site;
    trial->control = control;
    trial->loop = control->streams.loop;
    trial->wish.node_count = site->node_count;
    trial->schedule = schedule_draw(&trial->wish);
    print_schedule(trial);
    setenv("SERVICEBUS_CONNECTION_STRING", connection_string, true);
    setenv("RAFTBUS_CONTEXT", site_path(site, 0, "context.json").text, true);
    setenv("RAFTBUS_CA_FILE", site_path(site, 0, "ca.pem").text, true);
    setenv("RAFTBUS_FAULTS_URL", fault_control_url(site).text, true);
    setenv("RAFTBUS_TOKEN", site->token, true);
    if (run_command(trial, error) != RB_OK)
        return error->code;
    trial->exit_status = trial->command.exit_status;
    return report(trial, error);
}

static enum status run_in_temporary_directory(struct trial *trial, struct error *error)
{
    const char *parent = getenv("TMPDIR");
    char *directory = text_format("%s/raftbus-fault-XXXXXX", parent != NULL && parent[0] != '\0' ? parent : "/tmp");
    enum status status;
    if (mkdtemp(directory) == NULL) {
        status = error_set(error, RB_IO, "cannot make %s: %s", directory, strerror(errno));
    } else {
        trial->tenant = (struct dev_tenant){directory, use_cluster};
        status = dev_host(trial->invocation, &trial->tenant, error);
        if (directory_remove(directory, error) != RB_OK)
            status = error->code;
    }
    free(directory);
    return status;
}

static void stop_on_hangup(int number)
{
    (void)number;
    kill(getpid(), SIGTERM);
}

int fault_run(const struct invocation *invocation)
{
    struct trial trial = {.invocation = invocation, .exit_status = EXIT_BY_SIGNAL + SIGINT};
    struct error error;
    loop_hold_stop_signals();
    if (signal(SIGHUP, stop_on_hangup) == SIG_IGN) /* as under nohup */
        signal(SIGHUP, SIG_IGN);
    bool ran =
        read_wish(invocation, &trial.wish, &error) == RB_OK && run_in_temporary_directory(&trial, &error) == RB_OK;
    schedule_free(&trial.schedule);
    if (ran)
        return trial.exit_status;
    terminal_line(stderr, "raftbus: %s", error.text);
    return EXIT_OWN_FAILURE;
}
