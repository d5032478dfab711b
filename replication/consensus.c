#include "replication/consensus.h"

#include <stdio.h>

/* libraft keeps a copy of an address and wants them distinct, and we route by id. */
static const char ANY_ADDRESS[] = "-";

void position_copy(struct position *to, const struct position *from)
{
    to->index = from->index;
    to->term = from->term;
    to->members_index = from->members_index;
    members_copy(&to->members, &from->members);
}

void position_write(struct buffer *buffer, const struct position *position)
{
    buffer_put_varint(buffer, position->index);
    buffer_put_varint(buffer, position->term);
    buffer_put_varint(buffer, position->members_index);
    members_write(buffer, &position->members);
}

void position_read(struct reader *reader, struct position *position)
{
    position->index = reader_varint(reader);
    position->term = reader_varint(reader);
    position->members_index = reader_varint(reader);
    members_read(reader, &position->members);
}

static bool decode_members(struct bytes payload, struct members *members)
{
    struct reader reader = reader_of(payload);
    members_read(&reader, members);
    return reader_finished(&reader) && members_voter_count(members) > 0;
}

/* libraft takes over the configurations that it is given. */
static struct raft_configuration configuration_of(const struct members *members)
{
    struct raft_configuration configuration;
    raft_configuration_init(&configuration);
    for (size_t i = 0; i < members->count; i++) {
        char address[24];
        snprintf(address, sizeof address, "%" PRIu64, members->list[i].replica);
        int role = members->list[i].voter ? RAFT_VOTER : RAFT_STANDBY;
        CHECK(raft_configuration_add(&configuration, members->list[i].replica, address, role) == 0);
    }
    return configuration;
}

static struct raft_snapshot_metadata metadata_of(const struct position *position)
{
    return (struct raft_snapshot_metadata){position->index, position->term, configuration_of(&position->members),
                                           position->members_index};
}

/* libraft reads no payload but a configuration, which it wants in its own encoding. The caller frees `buf`. */
static struct raft_entry library_entry(uint64_t term, enum entry_type type, struct bytes payload)
{
    struct raft_entry entry = {.term = term, .type = type == ENTRY_MEMBERS ? RAFT_CHANGE : RAFT_COMMAND};
    if (type == ENTRY_MEMBERS) {
        struct members members = {0};
        CHECK(decode_members(payload, &members));
        struct raft_configuration configuration = configuration_of(&members);
        CHECK(raft_configuration_encode(&configuration, &entry.buf) == 0);
        raft_configuration_close(&configuration);
        members_free(&members);
    }
    return entry;
}

static void find_latest_members(struct consensus *consensus)
{
    for (uint64_t index = consensus->log.last; index > consensus->applied.index; index--) {
        const struct log_entry *entry = log_entry(&consensus->log, index);
        if (entry->type == ENTRY_MEMBERS) {
            CHECK(decode_members(log_entry_payload(entry), &consensus->members));
            consensus->members_index = index;
            return;
        }
    }
    members_copy(&consensus->members, &consensus->applied.members);
    consensus->members_index = consensus->applied.members_index;
}

static void append_entry(struct consensus *consensus, uint64_t term, enum entry_type type, struct blob *payload)
{
    uint32_t size = payload != NULL ? (uint32_t)payload->bytes.size : 0;
    log_append(&consensus->log, (struct log_entry){.term = term, .type = type, .size = size, .payload = payload});
    if (type == ENTRY_MEMBERS)
        find_latest_members(consensus);
}

static void truncate_log(struct consensus *consensus, uint64_t index)
{
    CHECK(index > consensus->commit);
    log_drop_from(&consensus->log, index);
    /* Rule 5: a report of a sync carries no term, so it must not vouch for the entries that replace these. */
    consensus->written = MIN(consensus->written, index - 1);
    consensus->persisted = MIN(consensus->persisted, index - 1);
    if (consensus->members_index >= index)
        find_latest_members(consensus);
}

static void send_note(struct consensus *consensus, struct raft_note note)
{
    note.from = consensus->replica;
    consensus->handler->send(consensus->handler, &note);
}

static void send_message(struct consensus *consensus, const struct raft_message *message)
{
    struct raft_note note = {.to = message->server_id};
    switch (message->type) {
    case RAFT_APPEND_ENTRIES_RESULT:
        note.kind = APPEND_RESULT;
        note.term = message->append_entries_result.term;
        note.rejected = message->append_entries_result.rejected;
        note.index = message->append_entries_result.last_log_index;
        break;
    case RAFT_REQUEST_VOTE:
        note.kind = VOTE;
        note.term = message->request_vote.term;
        note.index = message->request_vote.last_log_index;
        note.index_term = message->request_vote.last_log_term;
        note.pre_vote = message->request_vote.pre_vote;
        note.disrupt_leader = message->request_vote.disrupt_leader;
        break;
    case RAFT_REQUEST_VOTE_RESULT:
        if (consensus->overruling)
            return;
        note.kind = VOTE_RESULT;
        note.term = message->request_vote_result.term;
        note.granted = message->request_vote_result.vote_granted;
        note.pre_vote = message->request_vote_result.pre_vote;
        /* Rule 7: libraft echoes the asker's term, which then never learns of a higher one and asks for ever. */
        if (note.pre_vote && !note.granted)
            note.term = MAX(note.term, consensus->term);
        break;
    case RAFT_TIMEOUT_NOW:
        note.kind = TIMEOUT_NOW;
        note.term = message->timeout_now.term;
        note.index = message->timeout_now.last_log_index;
        note.index_term = message->timeout_now.last_log_term;
        break;
    default:
        return; /* Entries and snapshots are the feed's to send. */
    }
    send_note(consensus, note);
}

/* The caller adds the entries that it passed in to the log, as the update says. */
static struct raft_update step(struct consensus *consensus, struct raft_event event)
{
    struct raft_update update = {0};
    event.time = consensus->now_ms;
    int code = raft_step(&consensus->raft, &event, &update);
    if (code != 0)
        fatal("replica %" PRIu64 ": Raft event %d failed: %s", consensus->replica, event.type, raft_strerror(code));

    CHECK(raft_current_term(&consensus->raft) >= consensus->term);
    consensus->term = raft_current_term(&consensus->raft);
    consensus->vote = raft_voted_for(&consensus->raft);
    if ((update.flags & RAFT_UPDATE_ENTRIES) && update.entries.batch == &consensus->raft.barrier) {
        raft_free(consensus->raft.barrier.batch);
        append_entry(consensus, consensus->term, ENTRY_BARRIER, NULL);
    } else if ((update.flags & RAFT_UPDATE_ENTRIES) && update.entries.index <= consensus->log.last) {
        truncate_log(consensus, update.entries.index);
    }
    CHECK(raft_commit_index(&consensus->raft) >= consensus->commit);
    consensus->commit = raft_commit_index(&consensus->raft);
    if (update.flags & RAFT_UPDATE_STATE) {
        consensus->last_timeout_ms = consensus->now_ms;
        consensus->transferee = 0;
    }
    for (unsigned i = 0; i < update.messages.n; i++)
        send_message(consensus, &update.messages.batch[i]);
    return update;
}

static struct raft_update step_message(struct consensus *consensus, uint64_t from, struct raft_message message)
{
    message.server_id = from;
    message.server_address = ANY_ADDRESS;
    return step(consensus, (struct raft_event){.type = RAFT_RECEIVE, .receive.message = &message});
}

void consensus_start(struct consensus *consensus, unsigned seed)
{
    struct raft *raft = &consensus->raft;
    CHECK(raft_init(raft, NULL, NULL, consensus->replica, ANY_ADDRESS) == 0);
    raft->tracer = NULL;
    raft_seed(raft, seed);
    raft_set_pre_vote(raft, true);
    raft_set_heartbeat_timeout(raft, HEARTBEAT_MS);
    raft_set_election_timeout(raft, ELECTION_MS);

    find_latest_members(consensus);
    consensus->written = consensus->persisted = consensus->log.last;
    consensus->compacted = consensus->applied.index;
    /* Rule 8: a sole voter elects itself in the old term, and could then reuse an index that a standby has seen. */
    const struct member *self = members_find(&consensus->members, consensus->replica);
    if (self != NULL && self->voter && members_voter_count(&consensus->members) == 1) {
        consensus->term++;
        consensus->vote = 0;
    }

    size_t count = consensus->log.last - consensus->applied.index;
    struct raft_entry *entries = memory_zeroed(count, sizeof *entries);
    for (size_t i = 0; i < count; i++) {
        const struct log_entry *entry = log_entry(&consensus->log, consensus->applied.index + 1 + i);
        entries[i] = library_entry(entry->term, entry->type, log_entry_payload(entry));
    }
    struct raft_snapshot_metadata metadata = metadata_of(&consensus->applied);
    step(consensus,
         (struct raft_event){.type = RAFT_START,
                             .start = {consensus->term, consensus->vote, metadata.index > 0 ? &metadata : NULL,
                                       metadata.index + 1, entries, (unsigned)count}});
    for (size_t i = 0; i < count; i++)
        raft_free(entries[i].buf.base);
    free(entries);
}

void consensus_free(struct consensus *consensus)
{
    if (consensus->raft.id != 0)
        raft_close(&consensus->raft, NULL);
    log_reset(&consensus->log, 0, 0);
    members_free(&consensus->members);
    members_free(&consensus->applied.members);
}

bool consensus_is_leader(const struct consensus *consensus)
{
    return consensus->raft.state == RAFT_LEADER;
}

uint64_t consensus_leader(struct consensus *consensus)
{
    if (consensus_is_leader(consensus))
        return consensus->replica;
    raft_id leader;
    const char *address;
    raft_leader(&consensus->raft, &leader, &address);
    return leader;
}

uint64_t consensus_match(const struct consensus *consensus, uint64_t replica)
{
    raft_index match = 0;
    raft_match_index(&consensus->raft, replica, &match);
    return match;
}

/* Rule 12: libraft trusts what it is given. */
static bool is_sound(const struct consensus *consensus, const struct raft_note *note)
{
    if (note->to != consensus->replica || note->from == consensus->replica || note->from == 0)
        return false;
    if (note->term == 0 || note->term > INT64_MAX || note->index > INT64_MAX || note->index_term > note->term)
        return false;
    /* Every log starts from a snapshot, and libraft would take entry 0, or term 0, for a match. */
    if (note->kind == APPEND && (note->index == 0 || note->index_term == 0))
        return false;
    /* A term has one leader. */
    if (note->kind == APPEND && consensus_is_leader(consensus) && note->term == consensus->term)
        return false;
    uint64_t term = note->index_term;
    for (size_t i = 0; i < note->entry_count; i++) {
        const struct wire_entry *entry = &note->entries[i];
        struct members members = {0};
        bool readable = entry->type != ENTRY_MEMBERS || decode_members(entry->payload, &members);
        members_free(&members);
        if (!readable || entry->term < term || entry->term > note->term)
            return false;
        term = entry->term;
    }
    return true;
}

/* Rule 1: libraft's own answer has an uninitialised index, which counts as an acknowledgement if the sender has come
 * to lead the newer term meanwhile. */
static bool refuse_if_stale(struct consensus *consensus, uint64_t leader, uint64_t term)
{
    if (term < consensus->term)
        send_note(consensus, (struct raft_note){.kind = APPEND_RESULT, .to = leader, .term = consensus->term});
    return term < consensus->term;
}

static void confirm_members(struct consensus *consensus, const struct members *members, uint64_t index)
{
    step(consensus,
         (struct raft_event){.type = RAFT_CONFIGURATION, .configuration = {index, configuration_of(members)}});
}

/* Returns whether the entries fitted our log. */
static bool append_piece(struct consensus *consensus, const struct raft_note *piece)
{
    bool fits = log_term(&consensus->log, piece->index) == piece->index_term;
    /* Rule 3: libraft keeps one pending change. A leader starts the next only when the last has committed. */
    if (fits && piece->entry_count > 0 && piece->entries[0].type == ENTRY_MEMBERS &&
        consensus->members_index <= piece->index)
        confirm_members(consensus, &consensus->members, consensus->members_index);

    struct raft_entry entries[APPEND_ENTRIES_MAX];
    void *batch = piece->entry_count > 0 ? raft_malloc(1) : NULL; /* libraft frees it unless it takes an entry */
    for (size_t i = 0; i < piece->entry_count; i++) {
        entries[i] = library_entry(piece->entries[i].term, piece->entries[i].type, piece->entries[i].payload);
        entries[i].batch = batch;
    }
    struct raft_append_entries append = {
        0, piece->term, piece->index, piece->index_term, piece->commit, entries, (unsigned)piece->entry_count};
    struct raft_update update =
        step_message(consensus, piece->from, (struct raft_message){RAFT_APPEND_ENTRIES, .append_entries = append});
    if (update.flags & RAFT_UPDATE_ENTRIES) {
        CHECK(update.entries.index == consensus->log.last + 1);
        for (size_t i = (size_t)(update.entries.batch - entries); i < piece->entry_count; i++) {
            const struct wire_entry *entry = &piece->entries[i];
            append_entry(consensus, entry->term, entry->type,
                         entry->payload.size > 0 ? blob_copy(entry->payload) : NULL);
        }
        raft_free(batch);
    }
    for (size_t i = 0; i < piece->entry_count; i++)
        raft_free(entries[i].buf.base);
    return fits;
}

static void skip_entries(struct raft_note *note, size_t count)
{
    note->index += count;
    note->index_term = note->entries[count - 1].term;
    note->entries += count;
    note->entry_count -= count;
}

static void receive_append(struct consensus *consensus, struct raft_note note)
{
    if (refuse_if_stale(consensus, note.from, note.term))
        return;

    /* Rule 2: from an old note, libraft would move the commit index back, or append compacted entries again. */
    if (note.index < consensus->commit) {
        size_t known = MIN(consensus->commit - note.index, note.entry_count);
        if (known > 0)
            skip_entries(&note, known);
        note.index = consensus->commit;
        note.index_term = log_term(&consensus->log, consensus->commit);
    }
    for (;;) {
        /* Rule 3: libraft files a change under the index of the first entry that came with it. */
        struct raft_note piece = note;
        piece.entry_count = MIN(note.entry_count, 1);
        while (piece.entry_count < note.entry_count && note.entries[piece.entry_count].type != ENTRY_MEMBERS)
            piece.entry_count++;
        if (!append_piece(consensus, &piece) || piece.entry_count == note.entry_count)
            return;
        skip_entries(&note, piece.entry_count);
    }
}

static void try_transfer(struct consensus *consensus)
{
    /* Rule 10: told too early, the voter ignores it, and the group refuses entries for an election time-out. */
    if (consensus->transferee == 0 || consensus_match(consensus, consensus->transferee) != consensus->log.last)
        return;
    step(consensus, (struct raft_event){.type = RAFT_TRANSFER, .transfer.server_id = consensus->transferee});
    consensus->transferee = 0;
}

static void receive_append_result(struct consensus *consensus, struct raft_note note)
{
    if (!consensus_is_leader(consensus) || note.term < consensus->term)
        return;
    bool current = note.term == consensus->term;
    if (current && MAX(note.index, note.rejected) > consensus->log.last)
        return;
    /* Rule 4: a late refusal must not take a follower's progress back behind what it has acknowledged. */
    uint64_t match = consensus_match(consensus, note.from);
    if (current && note.rejected > 0) {
        if (note.rejected <= match)
            return;
        note.index = MAX(note.index, match);
    }
    struct raft_append_entries_result result = {
        .term = note.term, .rejected = note.rejected, .last_log_index = note.index};
    step_message(consensus, note.from,
                 (struct raft_message){RAFT_APPEND_ENTRIES_RESULT, .append_entries_result = result});
    if (current) {
        consensus->handler->answered(consensus->handler, &note);
        try_transfer(consensus);
    }
}

/* Rule 9: libraft lets no standby vote. But one that is asked has been promoted, even if it has not heard so, and
 * without its vote the death of the leader that promoted it would leave the group without another. It never
 * times out, so it must not refuse for having a leader. */
static void receive_vote(struct consensus *consensus, const struct raft_note *note)
{
    struct raft_configuration *configuration = &consensus->raft.configuration;
    struct raft_server *standby = NULL;
    for (unsigned i = 0; i < configuration->n; i++)
        if (configuration->servers[i].id == consensus->replica && configuration->servers[i].role != RAFT_VOTER)
            standby = &configuration->servers[i];
    if (standby != NULL)
        standby->role = RAFT_VOTER;
    bool disrupts = note->disrupt_leader || standby != NULL;
    struct raft_request_vote request = {2,        note->term,    note->from, note->index, note->index_term,
                                        disrupts, note->pre_vote};
    step_message(consensus, note->from, (struct raft_message){RAFT_REQUEST_VOTE, .request_vote = request});
    if (standby != NULL)
        standby->role = RAFT_STANDBY;
}

/* Nor does libraft let a replica vote that is in none of its own lists of members. After a
 * recovery the survivor needs the votes of replicas that it has yet to fill. Nobody else asks one of those. */
static bool is_owed_outsiders_vote(const struct consensus *consensus, const struct raft_note *note)
{
    uint64_t last_term = log_term(&consensus->log, consensus->log.last);
    bool is_free = note->term > consensus->term ||
                   (note->term == consensus->term && (consensus->vote == 0 || consensus->vote == note->from));
    return members_find(&consensus->members, consensus->replica) == NULL && consensus->raft.state == RAFT_FOLLOWER &&
           is_free &&
           (note->index_term > last_term || (note->index_term == last_term && note->index >= consensus->log.last));
}

static void vote_as_outsider(struct consensus *consensus, const struct raft_note *note)
{
    if (!note->pre_vote) {
        /* An outsider never times out, so it must be made to forget its leader and take the term. */
        struct raft_request_vote request = {2, note->term, note->from, note->index, note->index_term, true, false};
        consensus->overruling = true;
        step_message(consensus, note->from, (struct raft_message){RAFT_REQUEST_VOTE, .request_vote = request});
        consensus->overruling = false;
        CHECK(consensus->term == note->term);
        consensus->vote = consensus->raft.voted_for = note->from;
    }
    send_note(
        consensus,
        (struct raft_note){
            .kind = VOTE_RESULT, .to = note->from, .term = note->term, .granted = true, .pre_vote = note->pre_vote});
}

void consensus_receive(struct consensus *consensus, const struct raft_note *note)
{
    /* Rule 12: during an install the log is in neither state. The leader repeats itself afterwards. */
    if (consensus->installing || !is_sound(consensus, note))
        return;
    struct raft_message message;
    switch (note->kind) {
    case APPEND:
        receive_append(consensus, *note);
        return;
    case APPEND_RESULT:
        receive_append_result(consensus, *note);
        return;
    case VOTE:
        if (is_owed_outsiders_vote(consensus, note))
            vote_as_outsider(consensus, note);
        else
            receive_vote(consensus, note);
        return;
    case VOTE_RESULT:
        /* Rule 6: in any other state libraft reads the candidate's half of a union, which holds a heap address. */
        if (raft_state(&consensus->raft) != RAFT_CANDIDATE)
            return;
        message.type = RAFT_REQUEST_VOTE_RESULT;
        message.request_vote_result =
            (struct raft_request_vote_result){2, note->term, note->granted, note->pre_vote, 0, 0};
        break;
    case TIMEOUT_NOW:
        message.type = RAFT_TIMEOUT_NOW;
        message.timeout_now = (struct raft_timeout_now){0, note->term, note->index, note->index_term};
        break;
    }
    step_message(consensus, note->from, message);
}

uint64_t consensus_deadline_ms(const struct consensus *consensus)
{
    /* Rule 11: a leader's own deadline can stay in the past, and each extra time-out narrows its quorum check. */
    return consensus_is_leader(consensus) ? consensus->last_timeout_ms + HEARTBEAT_MS : raft_timeout(&consensus->raft);
}

void consensus_timeout(struct consensus *consensus)
{
    if (consensus->now_ms < consensus_deadline_ms(consensus))
        return;
    consensus->last_timeout_ms = consensus->now_ms;
    if (consensus->now_ms >= consensus->transfer_deadline_ms)
        consensus->transferee = 0;
    step(consensus, (struct raft_event){.type = RAFT_TIMEOUT});
}

bool consensus_can_submit(const struct consensus *consensus)
{
    return consensus_is_leader(consensus) && consensus->transferee == 0 && raft_transferee(&consensus->raft) == 0;
}

void consensus_submit(struct consensus *consensus, enum entry_type type, struct blob *payload)
{
    CHECK(consensus_can_submit(consensus));
    struct raft_entry entry =
        library_entry(consensus->term, type, payload != NULL ? payload->bytes : (struct bytes){0});
    entry.batch = &entry; /* only has to be set */
    step(consensus, (struct raft_event){.type = RAFT_SUBMIT, .submit = {&entry, 1}});
    raft_free(entry.buf.base);
    append_entry(consensus, consensus->term, type, payload != NULL ? blob_retain(payload) : NULL);
}

void consensus_write_started(struct consensus *consensus)
{
    consensus->written = consensus->log.last;
}

void consensus_write_synced(struct consensus *consensus)
{
    /* Rule 5: libraft takes any index that it is told, also one that is not above its mark. */
    if (consensus->written <= consensus->persisted)
        return;
    consensus->persisted = consensus->written;
    step(consensus,
         (struct raft_event){.type = RAFT_PERSISTED_ENTRIES, .persisted_entries.index = consensus->persisted});
}

void consensus_applied(struct consensus *consensus)
{
    struct position *applied = &consensus->applied;
    CHECK(applied->index < MIN(consensus->commit, consensus->persisted));
    const struct log_entry *entry = log_entry(&consensus->log, ++applied->index);
    applied->term = entry->term;
    if (entry->type == ENTRY_MEMBERS) {
        CHECK(decode_members(log_entry_payload(entry), &applied->members));
        applied->members_index = applied->index;
        confirm_members(consensus, &applied->members, applied->index);
    }
}

/* libraft keeps room for 16 messages, which is a sixth of what an idle group costs. */
void consensus_rest(struct consensus *consensus)
{
    raft_free(consensus->raft.messages);
    consensus->raft.messages = NULL;
    consensus->raft.n_messages_cap = 0;
}

void consensus_compact(struct consensus *consensus)
{
    if (consensus->applied.index <= consensus->compacted)
        return;
    consensus->compacted = consensus->applied.index;
    step(consensus, (struct raft_event){.type = RAFT_SNAPSHOT, .snapshot = {metadata_of(&consensus->applied), 0}});
}

bool consensus_install(struct consensus *consensus, uint64_t leader, uint64_t term, const struct position *position)
{
    struct raft_note offer = {.kind = APPEND,
                              .from = leader,
                              .to = consensus->replica,
                              .term = term,
                              .index = position->index,
                              .index_term = position->term};
    /* Rule 12: libraft would leak an offer that comes during an install. */
    if (consensus->installing || !is_sound(consensus, &offer) || refuse_if_stale(consensus, leader, term))
        return false;
    struct raft_install_snapshot install = {.term = term,
                                            .last_index = position->index,
                                            .last_term = position->term,
                                            .conf = configuration_of(&position->members),
                                            .conf_index = position->members_index};
    struct raft_update update =
        step_message(consensus, leader, (struct raft_message){RAFT_INSTALL_SNAPSHOT, .install_snapshot = install});
    if (!(update.flags & RAFT_UPDATE_SNAPSHOT))
        return false;
    raft_configuration_close(&update.snapshot.metadata.configuration);
    CHECK(position->index > consensus->commit);
    consensus->installing = true;
    log_reset(&consensus->log, position->index, position->term);
    position_copy(&consensus->applied, position);
    find_latest_members(consensus);
    consensus->compacted = position->index;
    /* Rule 5: the write in flight has nothing left to vouch for. */
    consensus->written = consensus->persisted = position->index;
    return true;
}

void consensus_installed(struct consensus *consensus)
{
    consensus->installing = false;
    step(consensus, (struct raft_event){.type = RAFT_PERSISTED_SNAPSHOT,
                                        .persisted_snapshot = {metadata_of(&consensus->applied), 0, true}});
}

void consensus_transfer(struct consensus *consensus, uint64_t replica)
{
    const struct member *member = members_find(&consensus->members, replica);
    if (!consensus_can_submit(consensus) || member == NULL || !member->voter || replica == consensus->replica)
        return;
    consensus->transferee = replica;
    consensus->transfer_deadline_ms = consensus->now_ms + ELECTION_MS;
    try_transfer(consensus);
}
