#include "base/loop.h"

#include <signal.h>

static void wake(uv_timer_t *alarm)
{
    (void)alarm; /* Ending the poll is all that it is for. */
}

static void run_scheduler(uv_prepare_t *before_poll)
{
    struct loop *loop = CONTAINER_OF(before_poll, struct loop, before_poll);
    uint64_t due_ms = scheduler_run(&loop->scheduler);
    if (due_ms == NEVER) {
        uv_timer_stop(&loop->alarm);
        return;
    }
    uint64_t now_ms = scheduler_now_ms(&loop->scheduler);
    uv_update_time(&loop->uv);
    uv_timer_start(&loop->alarm, wake, due_ms > now_ms ? due_ms - now_ms : 0, 0);
}

void loop_init(struct loop *loop)
{
    *loop = (struct loop){.read_room = memory_allocate(LOOP_READ_BYTES)};
    int result = uv_loop_init(&loop->uv);
    if (result != 0)
        fatal("cannot make an event loop: %s", uv_strerror(result));
    platform_init_system(&loop->platform);
    scheduler_init(&loop->scheduler, &loop->platform);
    uv_timer_init(&loop->uv, &loop->alarm);
    uv_prepare_init(&loop->uv, &loop->before_poll);
    uv_prepare_start(&loop->before_poll, run_scheduler);
    for (size_t i = 0; i < ARRAY_LENGTH(loop->stop_signals); i++)
        uv_signal_init(&loop->uv, &loop->stop_signals[i]);
}

void loop_free(struct loop *loop)
{
    uv_close((uv_handle_t *)&loop->alarm, NULL);
    uv_close((uv_handle_t *)&loop->before_poll, NULL);
    for (size_t i = 0; i < ARRAY_LENGTH(loop->stop_signals); i++)
        uv_close((uv_handle_t *)&loop->stop_signals[i], NULL);
    while (uv_run(&loop->uv, UV_RUN_DEFAULT) != 0)
        continue; /* A last signal can end a run early. */
    CHECK(uv_loop_close(&loop->uv) == 0);
    scheduler_free(&loop->scheduler);
    free(loop->read_room);
    buffer_free(&loop->decrypted);
    BIO_meth_free(loop->tls_wire);
}

static void stop(uv_signal_t *handle, int number)
{
    (void)number;
    uv_stop(handle->loop);
}

static void mask_stop_signals(int how)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    pthread_sigmask(how, &signals, NULL);
}

void loop_hold_stop_signals(void)
{
    mask_stop_signals(SIG_BLOCK);
}

bool loop_stop_is_pending(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGTERM) == 1 || sigismember(&pending, SIGINT) == 1;
}

void loop_run_until_signal(struct loop *loop)
{
    uv_signal_start(&loop->stop_signals[0], stop, SIGTERM);
    uv_signal_start(&loop->stop_signals[1], stop, SIGINT);
    mask_stop_signals(SIG_UNBLOCK);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    mask_stop_signals(SIG_BLOCK);
}

void loop_turn(struct loop *loop)
{
    uv_run(&loop->uv, UV_RUN_ONCE);
}
