#include "tests/support/sandbox.h"

#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"

enum { PATIENCE_S = 120, MOMENT_MS = 5, DIRECTORY_DEPTH_MAX = 8 };

static void end_moment(struct timer *timer)
{
    uv_stop(&CONTAINER_OF(timer, struct sandbox, moment)->loop.uv);
}

static void keep_log(struct platform *platform, enum log_level level, const char *line)
{
    (void)level;
    struct sandbox *sandbox = CONTAINER_OF(platform, struct sandbox, loop.platform);
    size_t used = strlen(sandbox->log);
    snprintf(sandbox->log + used, sizeof sandbox->log - used, "%s\n", line);
}

int sandbox_set_up(void **state)
{
    struct sandbox *sandbox = *state = NEW(struct sandbox);
    *sandbox = (struct sandbox){.directory = "/tmp/raftbus-test-XXXXXX"};
    CHECK(mkdtemp(sandbox->directory) != NULL && chdir(sandbox->directory) == 0);
    signal(SIGPIPE, SIG_IGN);
    alarm(PATIENCE_S);
    loop_init(&sandbox->loop);
    sandbox->loop.platform.log = keep_log;
    timer_init(&sandbox->moment, &sandbox->loop.scheduler, end_moment);
    return 0;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

int sandbox_tear_down(void **state)
{
    struct sandbox *sandbox = *state;
    loop_free(&sandbox->loop);
    int result = chdir("/") || nftw(sandbox->directory, remove_entry, DIRECTORY_DEPTH_MAX, FTW_DEPTH | FTW_PHYS);
    free(sandbox);
    return result;
}

void sandbox_turn(struct sandbox *sandbox)
{
    timer_start(&sandbox->moment, MOMENT_MS);
    loop_turn(&sandbox->loop);
    timer_stop(&sandbox->moment);
}

void sandbox_write(const char *path, const char *text)
{
    struct error error;
    assert_ok(file_write_private(path, bytes_of_text(text), &error), &error);
}

struct endpoint sandbox_free_endpoint(void)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    CHECK(endpoint_to_address(&(struct endpoint){"127.0.0.1", 0}, &address));
    int probe = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(probe >= 0 && bind(probe, (struct sockaddr *)&address, size) == 0);
    CHECK(getsockname(probe, (struct sockaddr *)&address, &size) == 0);
    close(probe);
    return endpoint_of_address(&address);
}
