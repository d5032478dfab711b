#include "replication/raft_note.h"

enum { FLAG_SLEEP = 1, FLAG_GRANTED = 2, FLAG_PRE_VOTE = 4, FLAG_DISRUPT_LEADER = 8 };

/* kind: 1 | flags: 1 | nine numbers | entry count | (term | type: 1 | sized payload)... */
void raft_note_write(struct buffer *buffer, const struct raft_note *note)
{
    buffer_put_u8(buffer, (uint8_t)note->kind);
    buffer_put_u8(buffer, (uint8_t)(note->sleep * FLAG_SLEEP | note->granted * FLAG_GRANTED |
                                    note->pre_vote * FLAG_PRE_VOTE | note->disrupt_leader * FLAG_DISRUPT_LEADER));
    const uint64_t numbers[] = {note->group,      note->from,   note->to,           note->term,     note->index,
                                note->index_term, note->commit, note->everyone_has, note->rejected, note->entry_count};
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
        buffer_put_varint(buffer, numbers[i]);
    for (size_t i = 0; i < note->entry_count; i++) {
        buffer_put_varint(buffer, note->entries[i].term);
        buffer_put_u8(buffer, (uint8_t)note->entries[i].type);
        buffer_put_sized(buffer, note->entries[i].payload);
    }
}

bool raft_note_read(struct bytes bytes, struct raft_note *note, struct wire_entry entries[APPEND_ENTRIES_MAX])
{
    struct reader reader = reader_of(bytes);
    uint8_t kind = reader_u8(&reader);
    if (kind < APPEND || kind > TIMEOUT_NOW)
        return false;
    *note = (struct raft_note){.kind = kind, .entries = entries};
    uint8_t flags = reader_u8(&reader);
    note->sleep = flags & FLAG_SLEEP;
    note->granted = flags & FLAG_GRANTED;
    note->pre_vote = flags & FLAG_PRE_VOTE;
    note->disrupt_leader = flags & FLAG_DISRUPT_LEADER;
    note->group = reader_varint32(&reader);
    uint64_t *const numbers[] = {&note->from,       &note->to,     &note->term,         &note->index,
                                 &note->index_term, &note->commit, &note->everyone_has, &note->rejected};
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
        *numbers[i] = reader_varint(&reader);
    note->entry_count = reader_varint(&reader);
    if (note->entry_count > APPEND_ENTRIES_MAX)
        return false;
    for (size_t i = 0; i < note->entry_count; i++) {
        entries[i].term = reader_varint(&reader);
        uint8_t type = reader_u8(&reader);
        if (!is_entry_type(type))
            return false;
        entries[i].type = type;
        entries[i].payload = reader_sized(&reader);
    }
    return reader_finished(&reader);
}
