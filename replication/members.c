#include "replication/members.h"

void members_add(struct members *members, struct member member)
{
    members->list = memory_resize(members->list, members->count + 1, sizeof member);
    members->list[members->count++] = member;
}

void members_remove(struct members *members, uint64_t replica)
{
    size_t kept = 0;
    for (size_t i = 0; i < members->count; i++)
        if (members->list[i].replica != replica)
            members->list[kept++] = members->list[i];
    members->count = kept;
}

void members_copy(struct members *to, const struct members *from)
{
    members_free(to);
    to->revision = from->revision;
    for (size_t i = 0; i < from->count; i++)
        members_add(to, from->list[i]);
}

void members_free(struct members *members)
{
    free(members->list);
    *members = (struct members){0};
}

const struct member *members_find(const struct members *members, uint64_t replica)
{
    for (size_t i = 0; i < members->count; i++)
        if (members->list[i].replica == replica)
            return &members->list[i];
    return NULL;
}

const struct member *members_on_node(const struct members *members, uint32_t node)
{
    for (size_t i = 0; i < members->count; i++)
        if (members->list[i].node == node)
            return &members->list[i];
    return NULL;
}

size_t members_voter_count(const struct members *members)
{
    size_t voters = 0;
    for (size_t i = 0; i < members->count; i++)
        voters += members->list[i].voter;
    return voters;
}

/* revision | count | (replica | incarnation: 8 | node | voter: 1)... */
void members_write(struct buffer *buffer, const struct members *members)
{
    buffer_put_varint(buffer, members->revision);
    buffer_put_varint(buffer, members->count);
    for (size_t i = 0; i < members->count; i++) {
        buffer_put_varint(buffer, members->list[i].replica);
        buffer_put_u64(buffer, members->list[i].incarnation);
        buffer_put_varint(buffer, members->list[i].node);
        buffer_put_u8(buffer, members->list[i].voter);
    }
}

void members_read(struct reader *reader, struct members *members)
{
    members_free(members);
    members->revision = reader_varint(reader);
    /* While a node's replica is being replaced, the node is listed twice. */
    uint64_t count = reader_varint(reader);
    if (count > 2 * NODES_MAX)
        reader_fail(reader);
    for (; count > 0 && !reader->failed; count--) {
        struct member member = {.replica = reader_varint(reader)};
        member.incarnation = reader_u64(reader);
        member.node = reader_varint32(reader);
        member.voter = reader_u8(reader) != 0;
        if (member.replica == 0 || member.node == 0 || member.node > NODES_MAX || members_find(members, member.replica))
            reader_fail(reader);
        else
            members_add(members, member);
    }
}
