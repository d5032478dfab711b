/* The loops of one node, numbered from 0: threads in the product, turns of one thread in the simulator. Each keeps to
 * its own data. They pass each other memos, and what they share changes only while all but the first stand still. */
#pragma once

#include "base/common.h"

enum { CREW_MAX = 60 };

/* Embedded in whatever is passed. */
struct memo {
    /* Called once, and may free the memo. `alive` is false if the node is stopping, and then on any thread. */
    void (*arrive)(struct memo *memo, bool alive);
    STAILQ_ENTRY(memo) link;
};

struct crew {
    size_t count;
    /* From any loop. The memos of one loop to another arrive in order. */
    void (*post)(struct crew *crew, size_t loop, struct memo *memo);
    /* From the first loop alone. Waits until each of the others stands between two callbacks; until `release`, their
     * data is the caller's. The pairs may nest. */
    void (*halt)(struct crew *crew);
    void (*release)(struct crew *crew);
};
