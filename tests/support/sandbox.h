/* For tests of real files and sockets: a directory and a loop, as cmocka's `*state`. */
#pragma once

#include "base/endpoint.h"
#include "base/loop.h"
#include "base/tls.h"
#include "base/tls_authority.h"
#include "tests/support/test.h"

struct sandbox {
    struct loop loop;
    char directory[32]; /* also the working directory */
    struct timer moment;
    char log[2048]; /* the first lines */
};

int sandbox_set_up(void **state);
int sandbox_tear_down(void **state);
#define sandbox_test(test) cmocka_unit_test_setup_teardown(test, sandbox_set_up, sandbox_tear_down)

/* A test that hangs is ended by the sandbox. */
#define TURN_UNTIL(sandbox, condition)                                                                                 \
    while (!(condition))                                                                                               \
    sandbox_turn(sandbox)

/* Turns the loop once, and waits no more than a moment. */
void sandbox_turn(struct sandbox *sandbox);
void sandbox_write(const char *path, const char *text);
/* A port on 127.0.0.1 that nothing listens at. */
struct endpoint sandbox_free_endpoint(void);

#define assert_ok(call, error)                                                                                         \
    do {                                                                                                               \
        if ((call) != RB_OK)                                                                                           \
            fail_msg("%s: %s", #call, (error)->text);                                                                  \
    } while (0)
