/* The leading half of protocol.h. It runs on the operator's machine and blocks, and reaches the cluster only through a
 * `struct backup_link`: HTTP in the product, a world's nodes in the simulator. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/platform.h"
#include "broker/backup/protocol.h"

struct backup_link {
    /* Sends the request to any node, and replaces `reply`. RB_BUSY and RB_TIMEOUT are worth another try. */
    enum status (*exchange)(struct backup_link *link, struct bytes request, struct buffer *reply, struct error *error);
    /* A failure of these two ends the work, which still tidies up. `total` is 0 if it is not known. */
    enum status (*pause)(struct backup_link *link, uint64_t duration_ms, struct error *error);
    enum status (*progress)(struct backup_link *link, const char *stage, uint64_t done, uint64_t total,
                            struct error *error);
    struct platform *platform;
};

struct errand {
    enum errand_kind kind;
    uint32_t group;
    uint32_t node; /* afterwards, the one that answered */
    struct buffer content;
    enum status tolerated; /* a failure that is not the batch's */
    void *subject;         /* the caller's */

    enum status status;
    struct buffer result;
};

/* A batch. Its owner sets the first two fields and zeroes the rest. */
struct errands {
    struct backup_link *link;
    uint64_t backup;
    struct errand *list;
    size_t count;
};

enum { TRIES_PATIENT = 12, TRIES_BRIEF = 3 };

/* The batch must not be full. The errand is borrowed until the batch is cleared. */
struct errand *errands_add(struct errands *errands, enum errand_kind kind, uint32_t group);
/* An ERRAND_ASK, to whose content the caller adds the operation's fields. */
struct errand *errands_ask(struct errands *errands, uint32_t group, uint8_t operation);
bool errands_are_full(const struct errands *errands);
/* Runs each until it has a definite outcome, or has been tried that often. Returns the first failure. */
enum status errands_run(struct errands *errands, unsigned tries, struct error *error);
/* Leaves the batch empty and usable. */
void errands_clear(struct errands *errands);

/* Closes the backup's views, if the cluster can be reached. Otherwise their lease does. */
void errands_drop_views(struct errands *errands);
