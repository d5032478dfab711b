#include "storage/state/repack.h"

enum { RECORDS_PER_STEP = 256, REPACK_BYTES_FULL = 256 * 1024, WASTE_BYTES_MIN = 2048 };

/* Its results count only if the run gets through. */
struct attempt {
    struct repacker repacker;
    uint64_t log_base;
    uint64_t repack_number;
    bool finished;
};

/* Moving a quarter at most keeps the cost of all rounds below that of having written the bodies. */
static bool is_sparse(const struct pack_use *use)
{
    return use->size >= 4 * use->bytes && use->size - use->bytes >= WASTE_BYTES_MIN;
}

static uint64_t open_repack(struct state *state, struct attempt *attempt)
{
    if (attempt->repack_number != 0)
        return attempt->repack_number;
    struct reader last = {0};
    state_get(state, key_of(KIND_LAST_REPACK), &last.rest);
    uint64_t number = reader_varint(&last) + 1;
    struct buffer *value = state_scratch(state);
    buffer_put_varint(value, number);
    state_put(state, key_of(KIND_LAST_REPACK), buffer_bytes(value));
    return attempt->repack_number = FIRST_REPACK + number;
}

static void move_piece(struct state *state, struct attempt *attempt, struct body_place place)
{
    const struct repacker *repacker = &attempt->repacker;
    struct bytes body = body_read_piece(state, repacker->next.body, repacker->next.piece);
    place.pack = open_repack(state, attempt);
    place.offset = state->repack.size;
    buffer_put(&state->repack, body);
    body_move(state, repacker->next.body, repacker->next.piece, &place, state->repack.size);
}

/* True when the pack has no body left. */
static bool move_bodies(struct state *state, struct attempt *attempt, uint64_t pack, const struct pack_use *use)
{
    struct repacker *repacker = &attempt->repacker;
    if (repacker->next.body < use->first_body)
        *repacker = (struct repacker){.next_pack = pack, .next.body = use->first_body};
    struct body_place place;
    for (size_t seen = 0; body_seek_piece(state, &repacker->next, &place) && repacker->next.body <= use->last_body;
         seen++, body_pass_piece(&repacker->next, &place)) {
        if (seen == RECORDS_PER_STEP)
            return false;
        if (place.pack == pack)
            move_piece(state, attempt, place);
    }
    return true;
}

static void run_step(struct state *state, void *context)
{
    struct attempt *attempt = context;
    struct repacker *repacker = &attempt->repacker;
    for (size_t seen = 0; seen < RECORDS_PER_STEP; seen++) {
        struct key key = pack_use_key(repacker->next_pack);
        struct bytes value;
        attempt->finished = !state_seek(state, &key, key_of(KIND_PACK), &value);
        if (attempt->finished)
            return;
        uint64_t pack = load_u64(key.bytes + 1);
        struct pack_use use = pack_use_read(value);
        bool stays = (pack > attempt->log_base && pack < FIRST_SNAPSHOT_PACK) || pack == attempt->repack_number;
        bool moves = !stays && is_sparse(&use);
        if (pack != repacker->next_pack)
            *repacker = (struct repacker){.next_pack = pack};
        if (!moves || move_bodies(state, attempt, pack, &use))
            *repacker = (struct repacker){.next_pack = pack + 1};
        if (moves)
            return;
    }
}

/* All that was moved into it has been released since, so the next flush deletes it, with whatever else it has then. */
static bool open_repack_has_died(const struct state *state)
{
    for (struct reader dead = reader_of(buffer_bytes(&state->dead_packs)); reader_has_more(&dead);)
        if (reader_u64(&dead) == state->repack_number)
            return true;
    return false;
}

enum repack_outcome repack_step(struct state *state, struct repacker *repacker, uint64_t log_base)
{
    if (open_repack_has_died(state))
        return REPACK_FULL;
    struct attempt attempt = {*repacker, log_base, state->repack_number, false};
    size_t size = state->repack.size;
    if (!state_run(state, run_step, &attempt)) {
        state->repack.size = size;
        return REPACK_WAITING;
    }
    *repacker = attempt.repacker;
    state->repack_number = attempt.repack_number;
    if (attempt.finished)
        return REPACK_FINISHED;
    return state->repack.size >= REPACK_BYTES_FULL || state_wants_flush(state) ? REPACK_FULL : REPACK_GOES_ON;
}
