/* How replicas get over damage, as the broker sees it. Each step gives up as little as it can:
 *
 *     mend.c         a damaged pack is written anew from other replicas' bodies
 *     succession.c   a replica whose records or log cannot be trusted is condemned, and makes way for a successor
 *     scrub.c        damage is looked for, and replicas are compared
 *     force.c        on an operator's word, a group that has lost its majority goes on from what is left */
#pragma once

#include "replication/members.h"

struct group;
struct host;
struct peers;

/* Of one shard, since it started. */
struct repair_counts {
    uint64_t scrubbed_replicas, scrubbed_bytes;
    uint64_t mismatches; /* comparisons in which replicas differed */
    uint64_t damaged_packs, mended_packs;
    uint64_t condemned_replicas;
};

/* How many of one shard's replicas are in each of these states now. */
struct repair_status {
    uint64_t unverified; /* a scrub is wanted, and has not finished */
    uint64_t mending;
    uint64_t stuck; /* of those, with a pack for which every replica has been asked in vain */
    uint64_t condemned;
    uint64_t disputed; /* they lead a group whose replicas differ, without a majority for any */
};

struct repair_status host_repair_status(struct host *host);
/* Has every replica scrubbed now, at full speed. */
void host_verify(struct host *host);

enum soundness {
    REPLICA_SOUND,
    REPLICA_CONDEMNED, /* its state is lost, but it remembers its log, so it still votes and acknowledges */
    REPLICA_FORGETFUL, /* its log is lost too, so it says nothing to Raft */
};

/* Asks the catalog for successors to these replicas, which are varints, if its members still have that revision. */
void repair_ask_for_renewal(struct peers *peers, uint32_t group, uint64_t revision, struct bytes replicas);

/* What recovery must know of a replica. */
struct replica_facts {
    uint32_t group;
    uint64_t replica;
    enum soundness soundness;
    uint64_t term, last_term, last_index;
    uint64_t log_base; /* a replica that ends before this entry would need a snapshot from it */
    uint64_t time_ms;  /* of the last entry that it has applied */
    struct members members;
};

/* The members are borrowed. */
struct replica_facts group_facts(const struct group *group);

/* Takes the replica's whole log for committed, and adds these members and this command in a higher term. No other
 * replica may have a later log, and the old members must be unable to form a majority ever again. */
void group_force(struct group *group, const struct members *members, uint64_t term, struct bytes command);
/* Drops all that the replica has, and makes it that one, as `host_create_group` would. The handler stays. */
void group_begin_anew(struct group *group, uint64_t replica, const struct members *founders);
