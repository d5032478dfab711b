#include "bench/load/run.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const struct stamp BLANK_STAMP = {.magic = {'a', 'm', 'q', 'p', 'l', 'o', 'a', 'd'}};

_Static_assert(sizeof(struct stamp) <= BODY_BYTES_MIN, "the smallest body holds a stamp");

struct run *run_new(const struct options *options)
{
    struct run *run = allocate_zeroed(sizeof *run + options->body_bytes);
    run->options = options;
    run->ledger = ledger_map(options->ledger, options->send);
    /* Unseeded, so that a run which only receives makes the same noise as the run which sent. */
    uint64_t noise = 0;
    for (size_t i = 0; i < options->body_bytes; i++) {
        noise = noise * UINT64_C(6364136223846793005) + 1;
        run->body[i] = (char)(noise >> 56);
    }
    run->progress_ns = run->now_ns = now_ns();
    return run;
}

void run_tick(struct run *run)
{
    run->now_ns = now_ns();
}

void run_fail(struct run *run, const char *error)
{
    if (run->error == NULL)
        run->error = error;
}

static int64_t process_cpu_ns(struct run *run, pid_t pid)
{
    clockid_t clock;
    struct timespec time = {0};
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
        run_fail(run, "a --pids process is gone");
    return nanoseconds(time);
}

static struct cpu_time cpu_time(struct run *run)
{
    struct cpu_time time = {.own_ns = process_cpu_ns(run, 0)};
    for (size_t i = 0; i < run->options->pid_count; i++)
        time.broker_ns += process_cpu_ns(run, run->options->pids[i]);
    return time;
}

static int64_t resident_kb(pid_t pid)
{
    char path[32], line[128];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    FILE *status = fopen(path, "r");
    if (status == NULL)
        return 0; /* Reading its CPU time has failed the run. */
    int64_t size_kb = 0;
    while (fgets(line, sizeof line, status) != NULL)
        if (strncmp(line, "VmRSS:", 6) == 0)
            size_kb = strtoll(line + 6, NULL, 10);
    fclose(status);
    return size_kb;
}

void run_begin(struct run *run)
{
    run->cpu_at_start = cpu_time(run);
    run->start_ns = run->progress_ns = run->last_accepted_ns = run->last_arrival_ns = run->now_ns = now_ns();
}

static int64_t in_flight(const struct run *run)
{
    return run->sent - run->accepted - run->refused;
}

static bool has_time(const struct run *run, int64_t now)
{
    return now - run->start_ns < run->options->duration_ns;
}

static bool is_sending(const struct run *run, int64_t now)
{
    return run->options->send && run->start_ns != 0 && run->sent < run->options->count && has_time(run, now);
}

static bool has_room(const struct run *run, int64_t now)
{
    const struct options *options = run->options;
    return is_sending(run, now) && in_flight(run) < options->in_flight &&
           run->ledger->missing < options->backlog * (int64_t)options_copies(options);
}

static int64_t next_due_ns(const struct run *run, int64_t now)
{
    double rate = run->options->rate;
    return rate == 0 ? now : run->start_ns + (int64_t)((double)run->sent / rate * SECOND_NS);
}

bool run_is_over(struct run *run)
{
    const struct options *options = run->options;
    int64_t now = run->now_ns;
    if (run->error != NULL)
        return true;
    if (now - run->progress_ns > options->timeout_ns) {
        if (run->start_ns == 0)
            run_fail(run, "timed out before the links were up");
        else if (is_sending(run, now) || in_flight(run) > 0)
            run_fail(run, "timed out while sending");
        return true;
    }
    if (run->start_ns == 0)
        return false;
    if (options->send)
        return !is_sending(run, now) && in_flight(run) == 0 && !(options->receive && run->ledger->missing > 0);
    if (options->ledger != NULL)
        return run->ledger->missing == 0;
    return run->received >= options->count || !has_time(run, now);
}

int64_t run_idle_ns(const struct run *run)
{
    const int64_t longest = SECOND_NS / 20, shortest = SECOND_NS / 10000;
    int64_t now = now_ns();
    if (run->options->rate == 0 || !has_room(run, now))
        return longest;
    int64_t wait = next_due_ns(run, now) - now;
    /* A send that is overdue waits for credit. At high rates, a system call for each would take a whole core. */
    if (wait <= 0 || run->options->rate * (double)shortest > SECOND_NS)
        return shortest;
    return wait < longest ? wait : longest;
}

bool run_next_send(struct run *run, struct stamp *stamp)
{
    int64_t now = run->now_ns;
    int64_t due = next_due_ns(run, now);
    if (!has_room(run, now) || due > now)
        return false;
    *stamp = BLANK_STAMP;
    stamp->run = run->ledger->run;
    stamp->number = run->sent++;
    stamp->sent_ns = due;
    if (in_flight(run) > run->peak_in_flight)
        run->peak_in_flight = in_flight(run);
    return true;
}

static void note_gap(struct run *run, int64_t now)
{
    if (now - run->last_accepted_ns > run->longest_gap_ns)
        run->longest_gap_ns = now - run->last_accepted_ns;
}

void run_on_outcome(struct run *run, const struct stamp *stamp, bool accepted)
{
    if (!ledger_record_outcome(run->ledger, stamp->number, accepted, options_copies(run->options)))
        return;
    if (!accepted) {
        run->refused++;
        return;
    }
    int64_t now = run->now_ns;
    run->accepted++;
    histogram_add(&run->to_accept, now - stamp->sent_ns);
    note_gap(run, now);
    run->last_accepted_ns = run->progress_ns = now;
}

static bool is_intact(const struct run *run, const struct stamp *stamp, const char *body, size_t size)
{
    size_t expected = run->options->body_bytes;
    return stamp->number >= 0 && stamp->number < MESSAGES_MAX && size >= expected &&
           memcmp(body + sizeof *stamp, run->body + sizeof *stamp, expected - sizeof *stamp) == 0;
}

void run_on_arrival(struct run *run, size_t receiver, const char *message, size_t size)
{
    run->progress_ns = run->now_ns;
    struct stamp stamp = {0};
    const char *body = memmem(message, size, BLANK_STAMP.magic, sizeof BLANK_STAMP.magic);
    size_t rest = body == NULL ? 0 : size - (size_t)(body - message);
    if (rest < sizeof stamp) {
        run->foreign++;
        return;
    }
    memcpy(&stamp, body, sizeof stamp);
    if (run->ledger->run == 0) /* Receiving without a ledger follows the first run that it sees. */
        run->ledger->run = stamp.run;

    if (stamp.run != run->ledger->run) {
        run->foreign++;
    } else if (!is_intact(run, &stamp, body, rest)) {
        run->corrupt++;
    } else if (!ledger_record_arrival(run->ledger, stamp.number, run->options->source_count > 0 ? receiver : 0)) {
        run->duplicates++;
    } else {
        run->received++;
        if (stamp.number >= run->highest_arrived[receiver])
            run->highest_arrived[receiver] = stamp.number;
        else if (run->options->transaction == 0) /* Transactions may commit in any order. */
            run->reordered++;
        run->last_arrival_ns = run->progress_ns;
        histogram_add(&run->to_receive, run->last_arrival_ns - stamp.sent_ns);
    }
}

static void print_count(const char *name, int64_t count)
{
    printf("\"%s\":%" PRId64 ",", name, count);
}

static void print_measure(const char *name, double measure)
{
    printf("\"%s\":%.2f,", name, measure);
}

static void print_measures(struct run *run, int64_t moved)
{
    struct cpu_time cpu = cpu_time(run);
    int64_t end_ns = run->options->receive ? run->last_arrival_ns : run->last_accepted_ns;
    double seconds = (double)(end_ns - run->start_ns) / SECOND_NS;
    double us_per_message = moved == 0 ? 0 : 1e-3 / (double)moved;
    print_measure("msgs_per_s", moved == 0 ? 0 : (double)moved / seconds);
    print_measure("seconds", seconds);
    print_measure("ack_p50_us", histogram_quantile_us(&run->to_accept, 0.5));
    print_measure("ack_p99_us", histogram_quantile_us(&run->to_accept, 0.99));
    print_measure("receive_p50_us", histogram_quantile_us(&run->to_receive, 0.5));
    print_measure("receive_p99_us", histogram_quantile_us(&run->to_receive, 0.99));
    print_measure("max_ack_gap_ms", (double)run->longest_gap_ns / 1e6);
    print_measure("own_cpu_us_per_msg", (double)(cpu.own_ns - run->cpu_at_start.own_ns) * us_per_message);
    print_measure("broker_cpu_us_per_msg", (double)(cpu.broker_ns - run->cpu_at_start.broker_ns) * us_per_message);
    int64_t memory_kb = 0;
    for (size_t i = 0; i < run->options->pid_count; i++)
        memory_kb += resident_kb(run->options->pids[i]);
    print_count("broker_memory_kb", memory_kb);
}

int run_report(struct run *run)
{
    const struct options *options = run->options;
    if (run->start_ns == 0) {
        warnx("%s", run->error);
        return EXIT_CANNOT_START;
    }
    if (run->sent > 0 && !(run->ledger->fates[run->sent - 1] & LEDGER_ACCEPTED))
        note_gap(run, now_ns()); /* The acknowledgements never resumed. */
    int64_t moved = options->receive ? run->received / (int64_t)options_copies(options) : run->accepted;
    if (moved == 0)
        run_fail(run, "nothing moved");
    bool knows_loss = options->receive && (options->send || options->ledger != NULL);

    printf("{");
    print_measures(run, moved);
    print_count("sent", run->sent);
    print_count("acked", run->accepted);
    print_count("refused", run->refused);
    print_count("unanswered", in_flight(run));
    print_count("received", run->received);
    if (knows_loss)
        print_count("lost", run->ledger->missing);
    print_count("duplicates", run->duplicates);
    print_count("reordered", run->reordered);
    print_count("corrupt", run->corrupt);
    print_count("foreign", run->foreign);
    print_count("peak_in_flight", run->peak_in_flight);
    printf("\"error\":\"%s\"}\n", run->error == NULL ? "" : run->error);
    return run->error != NULL || run->corrupt > 0 || (knows_loss && run->ledger->missing > 0);
}
