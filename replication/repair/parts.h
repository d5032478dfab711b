/* What the files of this folder share with each other and with the rest of a group.
 *
 *     parcel   group | kind: 1 | content, which each file describes */
#pragma once

#include "base/error.h"
#include "replication/repair/repair.h"
#include "storage/writer.h"

/* The numbers are on the wire. */
enum repair_note {
    REPAIR_BODIES_WANTED = 1,
    REPAIR_BODIES = 2,
    REPAIR_PLEA = 3,
    REPAIR_SUCCESSOR = 4,
    REPAIR_SCRUB_WANTED = 5,
    REPAIR_SCRUB = 6,
    REPAIR_DIGEST = 7,
    REPAIR_DIFFERS = 8,
};

/* In each group */
struct repair {
    enum soundness soundness;
    struct timer plea;
    struct members pleaders; /* each other node's last replica that has said it is damaged */
    struct mending *mending;
    uint64_t trim_through; /* entries that cannot be sent to anybody */

    struct scrub *scrub;
    uint64_t scrub_due_ms;
    bool scrub_wanted, disputed;
    uint64_t digest_ticket, digest; /* of the last scrub that finished */

    uint64_t forced_term; /* until the forced entries are on disk */
};

/* In each host: it leads one comparison at a time. */
struct scrubber {
    uint64_t interval_ms;
    struct timer look;
    struct group *next;
    size_t wanted_count;
    struct comparison *comparison;
};

/* repair.c */
void repair_receive(struct group *group, uint32_t node, struct reader reader);
/* Write the content to the buffer, then call `parcel_end`. */
struct buffer *repair_note_begin(struct host *host, uint32_t group, uint32_t node, enum repair_note kind);

/* mend.c */
/* The state's `damaged`. */
void mend_note_damage(struct group *group, uint64_t pack, const struct error *cause);
/* Goes on, if there is anything to mend. Not inside a run. */
void mend_review(struct group *group);
void mend_stop(struct group *group);
bool mend_is_stuck(const struct group *group);
/* The log must be trimmed past this entry, and a follower that lacks it gets a snapshot. */
void mend_give_up_entry(struct group *group, uint64_t index);
void mend_receive_wanted(struct group *group, uint32_t node, struct reader reader);
void mend_receive_bodies(struct group *group, struct reader reader);

/* succession.c */
void succession_init(struct group *group);
/* Of a replica that is being loaded. RB_CORRUPT, from the cause, if no other node can have a copy. */
enum status succession_condemn_stored(struct group *group, enum soundness soundness, struct error *cause);
/* Of one that runs. The only copy is not given up: that stops the process. */
void succession_condemn(struct group *group, const struct error *cause);
/* A condemned replica that has been elected is of no use as a leader. */
void succession_hand_over(struct group *group);
void succession_receive_plea(struct group *group, uint32_t node, struct reader reader);
void succession_receive_successor(struct group *group, struct reader reader);

/* scrub.c: one replica's part */
/* True while no further entry may be applied. It starts the reading once the checkpoint is there. */
bool scrub_holds_applying(struct group *group);
void scrub_stop(struct group *group);
void scrub_receive_order(struct group *group, uint32_t node, struct reader reader);

enum digest_outcome { DIGEST_UNDER_WAY = 0, DIGEST_MISSED = 1, DIGEST_MADE = 2 };

/* compare.c: the leader's part */
void scrubber_init(struct host *host, uint64_t interval_ms);
void scrubber_stop(struct host *host);
void scrubber_want(struct group *group, bool wanted);
/* Before the group is freed, or begins anew. */
void scrubber_forget(struct group *group);
void compare_receive_wish(struct group *group, uint32_t node);
void compare_receive_digest(struct group *group, struct reader reader);
void compare_receive_verdict(struct group *group, struct reader reader);

/* force.c */
void force_commit_when_written(struct group *group);
