/* Who takes part in a group. */
#pragma once

#include "replication/network.h"

/* A replica's id is its Raft server id. It is bound to one incarnation of one node, and never used again. */
struct member {
    uint64_t replica;
    uint64_t incarnation; /* drawn when the node's data directory was made */
    uint32_t node;
    bool voter;
};

/* Owns its array. All zeros is empty. */
struct members {
    struct member *list;
    size_t count;
    uint64_t revision; /* of the target from which the list comes; it rises when replicas move */
};

void members_add(struct members *members, struct member member);
void members_remove(struct members *members, uint64_t replica);
/* Replaces what `to` held. */
void members_copy(struct members *to, const struct members *from);
void members_free(struct members *members);

/* NULL if there is none. */
const struct member *members_find(const struct members *members, uint64_t replica);
const struct member *members_on_node(const struct members *members, uint32_t node);
size_t members_voter_count(const struct members *members);

void members_write(struct buffer *buffer, const struct members *members);
/* Replaces what `members` held. Fails the reader on an impossible list. */
void members_read(struct reader *reader, struct members *members);
