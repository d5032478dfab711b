/* The replica is handed entries as if by a leader of a later term, which no node is. So the change takes the same path
 * to the log, the disk and libraft as any other. */
#include "replication/replica.h"

#define NOBODY ((uint64_t)INT64_MAX)

struct replica_facts group_facts(const struct group *group)
{
    const struct consensus *consensus = &group->consensus;
    return (struct replica_facts){.group = group->id,
                                  .replica = consensus->replica,
                                  .soundness = group->repair.soundness,
                                  .term = consensus->term,
                                  .last_term = log_term(&consensus->log, consensus->log.last),
                                  .last_index = consensus->log.last,
                                  .log_base = consensus->log.base,
                                  .time_ms = group->time_ms,
                                  .members = consensus->members};
}

static void append_from_nobody(struct group *group, const struct wire_entry *entries, size_t count)
{
    struct consensus *consensus = group_enter(group);
    consensus_receive(consensus, &(struct raft_note){.kind = APPEND,
                                                     .from = NOBODY,
                                                     .to = consensus->replica,
                                                     .term = group->repair.forced_term,
                                                     .index = consensus->log.last,
                                                     .index_term = log_term(&consensus->log, consensus->log.last),
                                                     .commit = consensus->log.last,
                                                     .entries = entries,
                                                     .entry_count = count});
}

void group_force(struct group *group, const struct members *members, uint64_t term, struct bytes command)
{
    struct buffer encoded = {0}, commands = {0};
    members_write(&encoded, members);
    buffer_extend(&commands, ENTRY_HEADER_BYTES);
    group_stamp_entry(group, commands.data);
    buffer_put_u32(&commands, (uint32_t)command.size);
    buffer_put(&commands, command);
    const struct wire_entry entries[] = {{term, ENTRY_MEMBERS, buffer_bytes(&encoded)},
                                         {term, ENTRY_COMMANDS, buffer_bytes(&commands)}};
    group_wake(group);
    group->repair.forced_term = term;
    append_from_nobody(group, entries, ARRAY_LENGTH(entries));
    group_leave(group);
    buffer_free(&encoded);
    buffer_free(&commands);
}

/* The new members are filled by snapshot, so that they never see a list of members without themselves in it. */
void force_commit_when_written(struct group *group)
{
    const struct consensus *consensus = &group->consensus;
    if (group->repair.forced_term != consensus->term || consensus->persisted != consensus->log.last)
        return;
    append_from_nobody(group, NULL, 0);
    mend_give_up_entry(group, consensus->log.last);
    group->repair.forced_term = 0;
}
