/* The queues of a run of `bench`: temporary ones, or the user's own if they are safe to use. */
#pragma once

#include "broker/cli/commands.h"

/* Set the first two members and zero the rest. */
struct bench_queues {
    const struct invocation *invocation;
    struct api_client *api;
    char **names;
    size_t count;
    bool are_temporary;
};

/* Refuses a queue that holds messages, or from which those that are sent would not come back. */
enum status bench_queues_adopt(struct bench_queues *queues, const struct texts *names, struct error *error);
/* Stops early, and fails, if SIGINT or SIGTERM is waiting. */
enum status bench_queues_create(struct bench_queues *queues, size_t count, size_t body_bytes, struct error *error);
/* Deletes the temporary ones, and warns of any that it cannot. It must be called after a failure too. */
void bench_queues_release(struct bench_queues *queues);
