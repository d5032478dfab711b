/* The queue, topic or subscription whose messages a command works on, and the requests about those. */
#pragma once

#include <signal.h>

#include "broker/cli/commands.h"

struct place {
    const struct invocation *invocation;
    struct api_client *client;
    enum target_kind kind;
    char *entity, *subscription; /* the second may be NULL */
    struct api_request request;  /* whose path names it */
    size_t depth;
};

/* The segments after "messages". */
#define BELOW(...) ((const char *const[]){__VA_ARGS__, NULL})
#define MESSAGES ((const char *const[]){NULL})

/* `arguments` are borrowed, and may be NULL. What `*reply` held is released. */
enum status place_ask(struct place *place, const char *method, const char *const *below, json_object *arguments,
                      json_object **reply, struct error *error);
/* Likewise for what may be repeated, which it does for a while if the cluster does not answer. */
enum status place_insist(struct place *place, const char *method, const char *const *below, json_object *arguments,
                         json_object **reply, struct error *error);
/* Sends one message above 1 MB. */
enum status place_upload(struct place *place, struct bytes encoded, json_object **reply, struct error *error);
/* Its settings and counts or, for a subscription and `owner`, its topic's. */
enum status place_show(struct place *place, bool owner, json_object **reply, struct error *error);
/* Gives a message that was listed as large its body. */
enum status place_complete(struct place *place, json_object *message, struct error *error);

/* The command's argument after the place's name. */
const char *place_item(const struct place *place);
/* Asks "VERB WHAT the queue 'NAME' of the namespace 'NAME'?", unless the command has --yes. */
enum status place_confirm(const struct place *place, const char *verb, const char *what, struct error *error);

/* What --state, --filter and the like say, as the API takes it. The caller releases it, after a failure too. */
enum status place_read_selection(const struct place *place, json_object **selection, struct error *error);
/* Leaves the value if the option is absent. */
enum status place_read_number(const struct place *place, enum option_id id, uint64_t *number, struct error *error);

/* From now on, the first Ctrl-C or SIGTERM only sets this flag. */
const volatile sig_atomic_t *catch_interruption(void);

/* Tells of a long operation on standard error: in one line that changes, or in a new one now and then. */
struct progress {
    uint64_t shown_ms;
    bool is_open;
};

void progress_show(struct progress *progress, const char *format, ...) PRINTF_LIKE(2);
void progress_end(struct progress *progress);
