#include "tests/support/replica.h"

static void *counted(void *data, void *memory)
{
    ((struct replicas *)data)->allocations += memory != NULL;
    return memory;
}

static void *counted_malloc(void *data, size_t size)
{
    return counted(data, malloc(size));
}

static void *counted_calloc(void *data, size_t count, size_t size)
{
    return counted(data, calloc(count, size));
}

static void *counted_realloc(void *data, void *memory, size_t size)
{
    return memory != NULL ? realloc(memory, size) : counted_malloc(data, size);
}

static void counted_free(void *data, void *memory)
{
    ((struct replicas *)data)->allocations -= memory != NULL;
    free(memory);
}

int replicas_set_up(void **state)
{
    struct replicas *replicas = *state = NEW(struct replicas);
    replicas->heap =
        (struct raft_heap){replicas, counted_malloc, counted_free, counted_calloc, counted_realloc, NULL, NULL};
    raft_heap_set(&replicas->heap);
    return 0;
}

int replicas_tear_down(void **state)
{
    struct replicas *replicas = *state;
    for (size_t id = 1; id <= REPLICAS_MAX; id++)
        replica_stop(&replicas->by_id[id]);
    raft_heap_set_default();
    long allocations = replicas->allocations;
    free(replicas);
    assert_int_equal(allocations, 0);
    return 0;
}

static uint64_t take_number(const char **text)
{
    char *end;
    uint64_t number = strtoull(*text, &end, 10);
    *text = end;
    return number;
}

static struct members parse_members(const char *text)
{
    struct members members = {0};
    for (text += strspn(text, " "); *text != '\0' && *text != ';'; text += strspn(text, ") ")) {
        struct member member = {.voter = *text != '('};
        text += !member.voter;
        member.replica = take_number(&text);
        bool has_node = *text == '@';
        text += has_node;
        member.node = (uint32_t)(has_node ? take_number(&text) : member.replica);
        members_add(&members, member);
    }
    return members;
}

static void keep_sent(struct consensus_handler *handler, const struct raft_note *note)
{
    struct replica *replica = CONTAINER_OF(handler, struct replica, handler);
    assert_true(replica->sent_count < NOTES_MAX);
    replica->sent[replica->sent_count++] = *note;
}

static void keep_answer(struct consensus_handler *handler, const struct raft_note *result)
{
    struct replica *replica = CONTAINER_OF(handler, struct replica, handler);
    replica->answer = *result;
    replica->answer_count++;
}

struct replica *replica_start(void **state, uint64_t id, const char *members)
{
    struct replica *replica = &((struct replicas *)*state)->by_id[id];
    *replica = (struct replica){.consensus = {.handler = &replica->handler, .replica = id},
                                .handler = {keep_sent, keep_answer}};
    if (members != NULL) {
        replica->consensus.term = 1;
        replica->consensus.applied = (struct position){1, 1, parse_members(members), 1};
        log_reset(&replica->consensus.log, 1, 1);
    }
    consensus_start(&replica->consensus, (unsigned)id);
    return replica;
}

struct replica *replica_start_leading(void **state, uint64_t id, const char *members)
{
    struct replica *leader = replica_start(state, id, members);
    if (!consensus_is_leader(&leader->consensus))
        replica_elect(leader);
    replica_submit(leader, 1);
    replica_commit(leader, "12345");
    leader->sent_count = leader->answer_count = 0;
    return leader;
}

void replica_restart(struct replica *replica)
{
    struct consensus *consensus = &replica->consensus;
    raft_close(&consensus->raft, NULL);
    members_free(&consensus->members);
    *consensus = (struct consensus){.handler = consensus->handler,
                                    .replica = consensus->replica,
                                    .term = consensus->term,
                                    .vote = consensus->vote,
                                    .log = consensus->log,
                                    .applied = consensus->applied};
    consensus_start(consensus, (unsigned)consensus->replica);
}

void replica_stop(struct replica *replica)
{
    consensus_free(&replica->consensus);
    *replica = (struct replica){0};
}

void replica_hear(struct replica *replica, struct raft_note note)
{
    note.to = replica->consensus.replica;
    consensus_receive(&replica->consensus, &note);
}

void replica_hear_append(struct replica *replica, struct raft_note note, const char *entries)
{
    struct wire_entry parsed[APPEND_ENTRIES_MAX];
    struct buffer payloads[APPEND_ENTRIES_MAX] = {0};
    size_t count = 0;
    for (; *entries != '\0'; entries += strspn(entries, "; "), count++) {
        parsed[count] = (struct wire_entry){take_number(&entries), ENTRY_COMMANDS, bytes_of_text("commands")};
        if (*entries != ':')
            continue;
        struct members members = parse_members(entries + 1);
        members_write(&payloads[count], &members);
        members_free(&members);
        parsed[count].type = ENTRY_MEMBERS;
        parsed[count].payload = buffer_bytes(&payloads[count]);
        entries += strcspn(entries, ";");
    }
    note.kind = APPEND;
    note.entries = parsed;
    note.entry_count = count;
    replica_hear(replica, note);
    for (size_t i = 0; i < count; i++)
        buffer_free(&payloads[i]);
}

void replica_hear_ack(struct replica *leader, uint64_t from, uint64_t index)
{
    replica_hear(leader, (struct raft_note){
                             .kind = APPEND_RESULT, .from = from, .term = leader->consensus.term, .index = index});
}

bool replica_offer_snapshot(struct replica *replica, struct raft_note note, const char *members)
{
    struct position position = {note.index, note.index_term, parse_members(members), note.index};
    bool taken = consensus_install(&replica->consensus, note.from, note.term, &position);
    members_free(&position.members);
    return taken;
}

void replica_deliver(struct replica *from, struct replica *to)
{
    for (size_t i = 0; i < from->sent_count; i++)
        if (from->sent[i].to == to->consensus.replica)
            consensus_receive(&to->consensus, &from->sent[i]);
    from->sent_count = 0;
}

struct raft_note replica_last_sent(const struct replica *replica)
{
    assert_true(replica->sent_count > 0);
    return replica->sent[MAX(replica->sent_count, 1) - 1];
}

void replica_time_out(struct replica *replica)
{
    struct consensus *consensus = &replica->consensus;
    consensus->now_ms = MAX(consensus->now_ms, consensus_deadline_ms(consensus));
    consensus_timeout(consensus);
}

void replica_elect(struct replica *replica)
{
    struct raft_note vote = {.kind = VOTE_RESULT, .term = replica->consensus.term + 1, .granted = true};
    replica_time_out(replica);
    for (int round = 0; round < 2; round++) {
        vote.pre_vote = round == 0;
        for (vote.from = 1; vote.from <= REPLICAS_MAX; vote.from++)
            replica_hear(replica, vote);
    }
    assert_true(consensus_is_leader(&replica->consensus));
}

void replica_submit(struct replica *leader, unsigned count)
{
    struct blob *payload = blob_copy(bytes_of_text("commands"));
    for (; count > 0; count--)
        consensus_submit(&leader->consensus, ENTRY_COMMANDS, payload);
    blob_release(payload);
    replica_sync(leader);
}

void replica_sync(struct replica *replica)
{
    consensus_write_started(&replica->consensus);
    consensus_write_synced(&replica->consensus);
}

void replica_apply(struct replica *replica)
{
    struct consensus *consensus = &replica->consensus;
    while (consensus->applied.index < MIN(consensus->commit, consensus->persisted))
        consensus_applied(consensus);
}

void replica_commit(struct replica *leader, const char *followers)
{
    replica_sync(leader);
    for (; *followers != '\0'; followers++)
        replica_hear_ack(leader, (uint64_t)(*followers - '0'), leader->consensus.log.last);
    replica_apply(leader);
}

bool replica_converge(struct replica *leader, const char *target)
{
    struct members members = parse_members(target);
    bool reached = consensus_converge(&leader->consensus, &members);
    members_free(&members);
    return reached;
}

void assert_members(const struct replica *replica, const char *expected)
{
    struct members members = parse_members(expected);
    const struct members *ours = &replica->consensus.members;
    const struct raft_configuration *theirs = &replica->consensus.raft.configuration;
    assert_int_equal(ours->count, members.count);
    assert_int_equal(theirs->n, members.count);
    for (size_t i = 0; i < members.count; i++) {
        assert_int_equal(ours->list[i].replica, members.list[i].replica);
        assert_int_equal(ours->list[i].voter, members.list[i].voter);
        assert_int_equal(theirs->servers[i].id, members.list[i].replica);
        assert_int_equal(theirs->servers[i].role, members.list[i].voter ? RAFT_VOTER : RAFT_STANDBY);
    }
    members_free(&members);
}
