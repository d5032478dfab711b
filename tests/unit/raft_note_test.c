#include "replication/raft_note.h"
#include "tests/support/seeded.h"
#include "tests/support/test.h"

static const struct wire_entry ENTRIES[] = {{5, ENTRY_BARRIER, {0}}, {6, ENTRY_COMMANDS, {(const uint8_t *)"send", 4}}};
static const struct raft_note SAMPLE = {.kind = APPEND,
                                        .group = UINT32_MAX,
                                        .from = 2,
                                        .to = 3,
                                        .term = 6,
                                        .index = UINT64_MAX,
                                        .index_term = 4,
                                        .commit = 300,
                                        .everyone_has = 200,
                                        .rejected = 100,
                                        .entries = ENTRIES,
                                        .entry_count = ARRAY_LENGTH(ENTRIES)};

static void assert_round_trip(const struct raft_note *note)
{
    struct buffer encoded = {0};
    struct raft_note read;
    struct wire_entry entries[APPEND_ENTRIES_MAX];
    raft_note_write(&encoded, note);
    assert_true(raft_note_read(buffer_bytes(&encoded), &read, entries));
    assert_true(read.kind == note->kind && read.group == note->group && read.from == note->from && read.to == note->to);
    assert_true(read.term == note->term && read.index == note->index && read.index_term == note->index_term);
    assert_true(read.commit == note->commit && read.everyone_has == note->everyone_has &&
                read.rejected == note->rejected);
    assert_true(read.sleep == note->sleep && read.granted == note->granted && read.pre_vote == note->pre_vote &&
                read.disrupt_leader == note->disrupt_leader);
    assert_int_equal(read.entry_count, note->entry_count);
    for (size_t i = 0; i < note->entry_count; i++) {
        assert_true(entries[i].term == note->entries[i].term && entries[i].type == note->entries[i].type);
        assert_bytes_equal(entries[i].payload, note->entries[i].payload);
    }
    buffer_free(&encoded);
}

static bool is_readable(struct bytes bytes)
{
    struct raft_note note;
    struct wire_entry entries[APPEND_ENTRIES_MAX];
    if (!raft_note_read(bytes, &note, entries))
        return false;
    assert_in_range(note.kind, APPEND, TIMEOUT_NOW);
    for (size_t i = 0; i < note.entry_count; i++)
        assert_in_range(entries[i].type, ENTRY_COMMANDS, ENTRY_MEMBERS);
    assert_round_trip(&note);
    return true;
}

static void every_field_and_flag_comes_back(void **state)
{
    (void)state;
    for (unsigned flags = 0; flags < 16; flags++) {
        struct raft_note note = SAMPLE;
        note.sleep = flags & 1;
        note.granted = flags & 2;
        note.pre_vote = flags & 4;
        note.disrupt_leader = flags & 8;
        assert_round_trip(&note);
    }
}

static void a_note_that_is_cut_or_runs_on_is_refused(void **state)
{
    (void)state;
    struct buffer encoded = {0};
    raft_note_write(&encoded, &SAMPLE);
    buffer_put_u8(&encoded, 0);
    for (size_t size = 0; size <= encoded.size; size++)
        assert_int_equal(is_readable(bytes_of(encoded.data, size)), size == encoded.size - 1);
    buffer_free(&encoded);
}

static void one_entry_too_many_is_refused(void **state)
{
    (void)state;
    struct wire_entry entries[APPEND_ENTRIES_MAX + 1];
    for (size_t i = 0; i < ARRAY_LENGTH(entries); i++)
        entries[i] = ENTRIES[0];
    for (size_t count = APPEND_ENTRIES_MAX; count <= ARRAY_LENGTH(entries); count++) {
        struct buffer encoded = {0};
        raft_note_write(&encoded, &(struct raft_note){.kind = APPEND, .entries = entries, .entry_count = count});
        assert_int_equal(is_readable(buffer_bytes(&encoded)), count == APPEND_ENTRIES_MAX);
        buffer_free(&encoded);
    }
}

static void a_damaged_note_is_refused_or_well_formed(void **state)
{
    (void)state;
    enum { MUTANTS = 20000 };
    struct buffer encoded = {0};
    raft_note_write(&encoded, &SAMPLE);
    uint64_t random = 1;
    size_t readable = 0;
    for (int i = 0; i < MUTANTS; i++) {
        struct bytes mutant = seeded_mutant(&random, buffer_bytes(&encoded));
        readable += is_readable(mutant);
        free((void *)mutant.data);
    }
    assert_in_range(readable, 1, MUTANTS - 1);
    buffer_free(&encoded);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_and_flag_comes_back),
        cmocka_unit_test(a_note_that_is_cut_or_runs_on_is_refused),
        cmocka_unit_test(one_entry_too_many_is_refused),
        cmocka_unit_test(a_damaged_note_is_refused_or_well_formed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
