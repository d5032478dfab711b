/* A libuv loop that runs a scheduler before each poll, and what its streams share. */
#pragma once

#include <openssl/bio.h>
#include <uv.h>

#include "base/bytes.h"
#include "base/scheduler.h"

enum { LOOP_READ_BYTES = 256 * 1024 };

/* Must not move between `loop_init` and `loop_free`. */
struct loop {
    uv_loop_t uv;
    struct platform platform;
    struct scheduler scheduler;
    uv_prepare_t before_poll;
    uv_timer_t alarm;
    uv_signal_t stop_signals[2];

    /* One stream reads at a time, so these serve them all and an idle connection holds no buffer. */
    uint8_t *read_room; /* LOOP_READ_BYTES */
    struct buffer decrypted;
    BIO_METHOD *tls_wire; /* made by the first stream that needs it */
};

void loop_init(struct loop *loop);
/* Every other handle must be closed or closing. Their close callbacks run. */
void loop_free(struct loop *loop);

/* Keeps SIGTERM and SIGINT waiting until the loop runs, so that they never cut a start-up short. Threads and processes
 * that are started afterwards inherit this. */
void loop_hold_stop_signals(void);
bool loop_stop_is_pending(void);

/* Returns after SIGTERM, SIGINT or `uv_stop`, and holds later ones. */
void loop_run_until_signal(struct loop *loop);
/* One turn, which waits for an event. Not for use inside a callback. */
void loop_turn(struct loop *loop);
