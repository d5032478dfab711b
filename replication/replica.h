/* The inside of a group, shared by the files that make it work:
 *
 *     group.c      events in and out of consensus, proposals, sleep and fast elections
 *     rouser.c     telling groups that a node has gone or come: busy ones at once, sleeping ones a few at a time
 *     persist.c    the log, term and vote on disk, and starting from them
 *     apply.c      applying committed entries, checkpoints, and trimming the log
 *     share.c      keeping a tenant's groups to their portion of a turn and of a write
 *     feed.c       what a leader sends to each follower
 *     snapshot.c   sending and receiving the state when the log does not reach back far enough
 *     repair/      finding damage, and getting over it */
#pragma once

#include "base/containers.h"
#include "replication/consensus.h"
#include "replication/group.h"
#include "replication/repair/parts.h"
#include "storage/state/repack.h"

/* An entry of commands:   version: 1 | time: 8 | seed: 16 | (size: 4 | command)... */
enum { ENTRY_VERSION = 1, ENTRY_HEADER_BYTES = 1 + 8 + 16 };

/* A leader's view of one follower. */
struct feed {
    struct group *group;
    struct member member;
    uint64_t next;      /* the first entry not sent yet */
    uint64_t confirmed; /* entries after this, up to `next`, count as in flight */
    bool probing;       /* looking for the last entry that both logs have */
    uint64_t sent_ms, sent_commit;
    struct pack_request pack_request;
    struct blob *loaded; /* the payload of entry `loaded_index`, read back from disk */
    uint64_t loaded_index;
    struct outgoing_snapshot *snapshot;
    uint64_t snapshot_bytes; /* of the largest that it has been sent since it was last current */
    LIST_ENTRY(feed) link;
};

struct open_entry {
    struct buffer bytes;
    STAILQ_ENTRY(open_entry) link;
};

struct group {
    uint32_t id;
    UT_hash_handle hh;
    struct host *host;
    struct group_handler *handler;
    struct consensus consensus;
    struct consensus_handler consensus_handler;
    struct member sender, leader; /* where replies go, as a new replica knows no members */
    struct timer timeout;

    /* The group's clock stands still while it sleeps, and jumps when its leader is known to be gone. */
    uint64_t clock_offset_ms;
    bool asleep;
    bool awaits_rousing;
    TAILQ_ENTRY(group) rousing;
    unsigned idle_beats;
    struct timer hurry;
    unsigned hurry_attempts;
    uint64_t hurry_term;
    bool muted; /* drops its own requests for votes */

    /* While the leader */
    uint64_t led_term;
    bool leading;
    LIST_HEAD(, feed) feeds;
    STAILQ_HEAD(, open_entry) proposals;
    size_t command_start;
    struct task propose;
    struct members target;
    bool converged;
    uint64_t proposed_ms;
    uint64_t commit_at_beat[2]; /* at the last two heartbeats, newest first */

    /* On disk */
    uint64_t store;
    struct write_request write;
    bool record_dirty, record_writing; /* the replica's record: store, term and vote */
    uint64_t saved_term, saved_vote;
    bool install_writing;
    uint64_t stored_last;  /* the highest entry that the storage may hold */
    uint64_t known_commit; /* saved while much is unapplied, so that a restart can leave that on the disk */
    struct buffer held;    /* notes that wait for the record: (node | sized note)... */

    /* Applying */
    struct state state;
    bool resident;
    struct task apply;
    struct timer apply_later;
    bool slice_is_spent;
    struct share *share; /* may be NULL */
    bool awaits_share;
    TAILQ_ENTRY(group) in_share;
    size_t apply_offset; /* of the next command in the entry after `applied`; 0 between entries */
    struct pack_request pack_request;
    uint64_t time_ms;

    struct position checkpoint;
    struct write_request checkpoint_write;
    struct timer checkpoint_timer;
    bool checkpoint_wanted, shrink_wanted;
    uint64_t everyone_has;
    struct repacker repacker;
    struct timer repack_timer;
    bool repacking;

    struct incoming_snapshot *incoming;
    struct repair repair;
};

static inline bool group_is_sound(const struct group *group)
{
    return group->repair.soundness == REPLICA_SOUND;
}

/* group.c */
struct group *group_new(struct host *host, uint32_t id);
void group_free(struct group *group);
void group_receive(struct group *group, uint32_t node, const struct raft_note *note);
struct buffer *group_parcel_begin(struct group *group, uint32_t node, enum parcel_type type);
void group_send(struct group *group, uint32_t node, const struct raft_note *note);
/* Every call into consensus stands between these two. */
struct consensus *group_enter(struct group *group);
void group_leave(struct group *group);
void group_wake(struct group *group);
/* Its log has reached this time. */
void group_pass_time(struct group *group, uint64_t time_ms);
/* Fills in an entry's header. */
void group_stamp_entry(struct group *group, uint8_t *header);
/* Ends its service as a leader, and any snapshots that it sends. */
void group_resign(struct group *group);
/* On the leader: it is reachable, and keeps up. */
bool group_member_is_current(const struct group *group, const struct member *member);

/* rouser.c */
void rouser_init(struct host *host);
void rouser_peer_changed(struct host *host, uint32_t node, enum peer_event event);
/* Returns whether the group was waiting for its turn. */
bool rouser_forget(struct group *group);

/* persist.c */
struct replica_record {
    uint64_t replica, store, term, vote;
    bool condemned;
    uint64_t known_commit;
};

void replica_record_write(struct buffer *buffer, const struct replica_record *record);
enum status replica_record_read(struct bytes value, struct replica_record *record, struct error *error);
void persist_init(struct group *group);
/* `founders` is NULL for a replica that joins. */
void persist_create(struct group *group, uint64_t replica, const struct members *founders);
enum status persist_load(struct group *group, struct bytes value, struct error *error);
/* Asks for a write if consensus has anything new for the disk. */
void persist_changes(struct group *group);
/* Nothing may be said to another replica until this is true. */
bool persist_is_settled(const struct group *group);
/* Saves `applied` as the checkpoint, with the log's base. */
void persist_checkpoint(struct group *group, struct storage_batch *batch);
void persist_delete_entry(struct group *group, uint64_t index, struct storage_batch *batch);

/* apply.c */
void apply_init(struct group *group);
void apply_free(struct group *group);
enum status apply_open_state(struct group *group, bool empty, struct error *error);
/* Looks for entries to apply and log to trim. */
void apply_review(struct group *group);
bool apply_is_saving(const struct group *group);

/* share.c */
/* False if it must wait for the next turn, in which it is queued again. */
bool share_begin_applying(struct group *group, uint64_t *began_ns);
void share_end_applying(struct group *group, uint64_t began_ns);
void share_note_changes(struct group *group, size_t changes);
/* It no longer waits. */
void share_forget(struct group *group);
bool share_may_write(const struct group *group);
void share_note_entry(struct group *group, size_t bytes);

/* feed.c */
/* Makes the feeds match the members; a replica that does not lead has none. */
void feeds_update(struct group *group);
void feeds_free(struct group *group);
struct feed *feed_find(struct group *group, uint64_t replica);
/* Sends what is due. */
void feed_pump(struct feed *feed);
void feed_heartbeat(struct feed *feed, bool sleep);
void feed_answered(struct feed *feed, const struct raft_note *result);
void feed_probe(struct feed *feed, uint64_t index);
/* The log must be kept after this index for the followers that are catching up; UINT64_MAX if there is none. */
uint64_t feeds_need_after(struct group *group);
/* The greatest `snapshot_bytes` of a follower that is there. */
uint64_t feeds_snapshot_bytes(struct group *group);

/* snapshot.c */
void snapshot_start_sending(struct feed *feed);
void snapshot_stop_sending(struct feed *feed);
uint64_t snapshot_index(const struct outgoing_snapshot *snapshot);
void snapshot_receive_answer(struct group *group, struct reader reader);
void snapshot_receive_chunk(struct group *group, uint32_t node, struct reader reader);
void snapshot_stop_receiving(struct group *group);
