/* What one node tells another. The first byte says at which depth the input's parts go in.
 *
 * Peers prove who they are, and Raft takes a leader's word: a node stops, by design, rather than skip a committed
 * command that makes no sense. So the log's commands are fuzzed where a leader takes them from a gateway, and a
 * snapshot is staged but never installed. */
#include "broker/gateway/channel.h"
#include "broker/machine/protocol.h"
#include "broker/partition/records.h"
#include "replication/replica.h"
#include "storage/state/export.h"
#include "tests/fuzz/specimen.h"
#include "tests/fuzz/target.h"
#include "tests/simulator/backups.h"
#include "tests/simulator/damage.h"

enum depth {
    PARCELS,    /* sender: 1 | type: 1 | slot: 1 | content, or with type 0 a whole packet; to node 1 of three */
    OPERATIONS, /* group: 1 | operation; to a cluster of one */
    CHUNKS,     /* of a snapshot, to an importer */
    DEPTH_COUNT,
};

enum { PARTS_PER_SEED = 12, PARTS_MAX = 64 };

/* False if it is malformed. */
static bool put_note(struct buffer *packet, struct bytes content)
{
    static const uint8_t no_commands[ENTRY_HEADER_BYTES] = {ENTRY_VERSION};
    struct wire_entry entries[APPEND_ENTRIES_MAX];
    struct raft_note note, again;
    if (!raft_note_read(content, &note, entries))
        return false;
    for (size_t i = 0; i < note.entry_count; i++)
        if (entries[i].type == ENTRY_COMMANDS)
            entries[i].payload = bytes_of(no_commands, sizeof no_commands);
    size_t start = packet->size;
    raft_note_write(packet, &note);
    CHECK(raft_note_read(bytes_after(buffer_bytes(packet), start), &again, entries));
    CHECK(again.term == note.term && again.index == note.index && again.entry_count == note.entry_count);
    return true;
}

static void put_unfinished_chunk(struct buffer *packet, struct bytes content)
{
    struct reader reader = reader_of(content);
    for (int field = 0; field < 4; field++)
        reader_varint(&reader);
    reader_u64(&reader);
    reader_varint(&reader);
    buffer_put(packet, content);
    if (reader_has_more(&reader))
        packet->data[packet->size - reader.rest.size] = false;
}

static void put_parcel(struct buffer *packet, uint8_t type, uint8_t slot, struct bytes content)
{
    buffer_put_u8(packet, type);
    buffer_put_u8(packet, slot);
    buffer_put_u32(packet, 0);
    size_t start = packet->size;
    if (type == PARCEL_SNAPSHOT_CHUNK)
        put_unfinished_chunk(packet, content);
    else if (type != PARCEL_RAFT || !put_note(packet, content))
        buffer_put(packet, content);
    store_u32(packet->data + start - 4, (uint32_t)(packet->size - start));
}

typedef void parcel_visitor(void *context, uint32_t from, uint8_t type, uint8_t slot, struct bytes content);

/* Returns what is left that is no parcel. */
static struct bytes visit_parcels(struct bytes packet, uint32_t from, parcel_visitor *visit, void *context)
{
    for (struct reader reader = reader_of(bytes_after(packet, PACKET_HEADER_BYTES));;) {
        struct bytes rest = reader.rest;
        uint8_t type = reader_u8(&reader), slot = reader_u8(&reader);
        struct bytes content = reader_take(&reader, reader_u32(&reader));
        if (reader.failed)
            return rest;
        visit(context, from, type, slot, content);
    }
}

static void copy_parcel(void *packet, uint32_t from, uint8_t type, uint8_t slot, struct bytes content)
{
    (void)from;
    put_parcel(packet, type, slot, content);
}

/* Keeps the last header that each node has sent, and loses the packet. */
static bool keep_header(void *headers, uint32_t from, uint32_t to, struct bytes packet)
{
    (void)to;
    memcpy((uint8_t *)headers + from * PACKET_HEADER_BYTES, packet.data, PACKET_HEADER_BYTES);
    return true;
}

static void deliver(struct world *world, uint8_t headers[][PACKET_HEADER_BYTES], struct bytes part)
{
    struct reader reader = reader_of(part);
    struct buffer packet = {0};
    uint32_t from = 2 + reader_u8(&reader) % 3;
    uint8_t type = reader_u8(&reader), slot = reader_u8(&reader);
    if (type != 0) {
        buffer_put(&packet, bytes_of(headers[MIN(from, 3)], PACKET_HEADER_BYTES));
        put_parcel(&packet, type, slot, reader.rest);
    } else {
        buffer_put(&packet, bytes_of(reader.rest.data, MIN(reader.rest.size, (size_t)PACKET_HEADER_BYTES)));
        buffer_put(&packet, visit_parcels(reader.rest, from, copy_parcel, &packet));
    }
    struct network_handler *handler = world->wire.ports[1].plugs[0].network.handler;
    struct bytes copy = exact_copy(buffer_bytes(&packet));
    world_gateway(world, 1);
    handler->received(handler, from, copy);
    exact_free(copy);
    buffer_free(&packet);
    world_run_for(world, 2);
}

/* The other two nodes are heard no more, and the input speaks for them and for a stranger. */
static void run_parcels(struct bytes input)
{
    struct specimen specimen;
    uint8_t headers[WORLD_NODES_MAX + 1][PACKET_HEADER_BYTES] = {0};
    specimen_open(&specimen, 3);
    struct world *world = specimen.world;
    world->wire.intercept = keep_header;
    world->wire.intercept_context = headers;
    world_run_for(world, 100);
    world_crash(world, 2, CRASH_POWER_CUT);
    world_crash(world, 3, CRASH_POWER_CUT);
    for (size_t count = 0; count < PARTS_MAX && input.size > 0 && world_is_running(world, 1); count++)
        deliver(world, headers, part_take(&input));
    world_run_for(world, 200);
    specimen_close(&specimen);
}

static void copy_secret(struct state *state, void *token)
{
    struct bytes lock;
    if (state_get(state, key_under(KIND_LOCK, load_u32((uint8_t *)token + 4)), &lock))
        memcpy((uint8_t *)token + 8, lock.data, 8);
}

static void submit(struct world *world, struct bytes part)
{
    struct reader reader = reader_of(part);
    uint8_t group = reader_u8(&reader), operation = reader_u8(&reader);
    struct group *replica = world_is_running(world, 1) ? world_group(world, 1, group) : NULL;
    if (replica == NULL)
        return;
    struct request *request = request_new(operation);
    struct buffer *fields = &request->operation;
    buffer_put(fields, reader.rest);
    /* No fuzzer guesses a token. */
    if ((operation == OPERATION_SETTLE || operation == OPERATION_SETTLE_LAST || operation == OPERATION_RENEW) &&
        fields->size > sizeof(struct lock_token))
        state_query(group_state(replica), copy_secret, fields->data + fields->size - sizeof(struct lock_token));
    channel_submit(channel_to(world_gateway(world, 1), group), request, NULL);
    world_run_for(world, 5);
}

static void run_operations(struct bytes input)
{
    struct specimen specimen;
    specimen_open(&specimen, 1);
    for (size_t count = 0; count < PARTS_MAX && input.size > 0; count++)
        submit(specimen.world, part_take(&input));
    world_set_clock_error(specimen.world, 1, YEAR_MS);
    world_run_for(specimen.world, 5 * SECOND_MS);
    specimen_close(&specimen);
}

static void put_items(struct buffer *items, struct bytes chunk)
{
    struct reader reader = reader_of(bytes_after(chunk, 1));
    for (struct export_item item; export_item_read(&reader, &item);)
        export_item_write(items, &item);
}

/* What an importer takes is exported again as the same items. */
static void run_chunks(struct bytes input)
{
    enum { STORE = 1 };
    struct world *world = world_new((struct world_options){.node_count = 1});
    struct disk *disk = &world->nodes[1].disk;
    struct importer importer;
    struct exporter exporter;
    struct storage_batch batch = {0};
    struct buffer taken = {0}, exported = {0};
    struct error error = {0};
    importer_init(&importer, STORE);
    while (input.size > 0 && error.code == RB_OK) {
        struct bytes chunk = exact_copy(part_take(&input));
        error.code = importer_add(&importer, &batch, chunk, &error);
        put_items(&taken, chunk);
        exact_free(chunk);
    }
    if (error.code == RB_OK) {
        disk_apply(disk, &batch);
        exporter_init(&exporter, &disk->storage, NULL, STORE);
        CHECK(exporter_next(&exporter, MIB, &exported, &error) == RB_OK);
        CHECK(exported.size == 1 + taken.size);
        exporter_free(&exporter);
    }
    buffer_free(&taken);
    buffer_free(&exported);
    buffer_free(&batch.changes);
    importer_free(&importer);
    world_free(world);
}

static void run(struct bytes input)
{
    static void (*const runs[DEPTH_COUNT])(struct bytes input) = {run_parcels, run_operations, run_chunks};
    if (input.size > 0)
        runs[input.data[0] % DEPTH_COUNT](bytes_after(input, 1));
}

/* The seeds are what the nodes of a real story say. */
struct recording {
    struct seeds *seeds;
    struct buffer operations;
    size_t parts;
    unsigned seen[PARCEL_TYPE_COUNT];
};

static void record_operations(struct recording *recording, struct reader parcel)
{
    uint8_t group = (uint8_t)reader_varint(&parcel);
    if (reader_u8(&parcel) != ASK_REQUESTS)
        return;
    for (int field = 0; field < 4; field++)
        reader_varint(&parcel);
    while (reader_has_more(&parcel)) {
        buffer_put_u8(&recording->operations, group);
        buffer_put(&recording->operations, reader_sized(&parcel));
        part_end(&recording->operations);
    }
}

static void record_part(struct recording *recording, uint32_t from, uint8_t type, uint8_t slot, struct bytes content)
{
    struct buffer *seed = &recording->seeds->next;
    if (seed->size == 0)
        buffer_put_u8(seed, PARCELS);
    buffer_put(seed, bytes_of((uint8_t[]){from == 3, type, slot}, 3));
    buffer_put(seed, content);
    part_end(seed);
    if (++recording->parts % PARTS_PER_SEED == 0)
        seeds_end_one(recording->seeds);
}

static void record_parcel(void *context, uint32_t from, uint8_t type, uint8_t slot, struct bytes content)
{
    struct recording *recording = context;
    if (type == PARCEL_TO_LEADER)
        record_operations(recording, reader_of(content));
    if (recording->seen[type]++ < (type == PARCEL_RAFT ? 8 : 2) && type != PARCEL_BEAT)
        record_part(recording, from, type, slot, content);
}

static bool record_packet(void *context, uint32_t from, uint32_t to, struct bytes packet)
{
    struct recording *recording = context;
    (void)to;
    if (recording->parts == 0)
        record_part(recording, from, 0, 0, packet);
    visit_parcels(packet, from, record_parcel, recording);
    return false;
}

static void end_chapter(struct recording *recording)
{
    struct seeds *seeds = recording->seeds;
    if (seeds->next.size > 0)
        seeds_end_one(seeds);
    if (recording->operations.size > 0) {
        buffer_put_u8(&seeds->next, OPERATIONS);
        buffer_put(&seeds->next, buffer_bytes(&recording->operations));
        seeds_end_one(seeds);
    }
    buffer_free(&recording->operations);
    *recording = (struct recording){.seeds = seeds};
}

static void sow_chunks(struct seeds *seeds, const struct group *group)
{
    struct exporter exporter;
    exporter_init(&exporter, group->host->storage, NULL, group->store);
    for (buffer_put_u8(&seeds->next, CHUNKS); !exporter.finished; part_end(&seeds->next))
        CHECK(exporter_next(&exporter, 300, &seeds->next, &(struct error){0}) == RB_OK);
    seeds_end_one(seeds);
    exporter_free(&exporter);
}

static void ignore_answer(struct call *call, const struct error *failure)
{
    (void)call, (void)failure;
}

static void operate(struct world *world)
{
    struct survey_call survey = {.call.done = ignore_answer};
    struct drain_call drain = {.call.done = ignore_answer};
    world_gateway(world, 2);
    shard_survey(world->nodes[2].shard, &survey);
    shard_order_drain(world->nodes[2].shard, 1, DRAIN_REPORT, &drain);
    world_run_for(world, 2 * SECOND_MS);
    damage_verify(world);
}

static void sow(struct seeds *seeds)
{
    struct specimen specimen;
    struct recording recording = {.seeds = seeds};
    struct safe safe;
    specimen_open(&specimen, 3);
    struct world *world = specimen.world;
    world->wire.intercept = record_packet;
    world->wire.intercept_context = &recording;
    specimen_use(&specimen,
                 other_node(world_leader(world, specimen.queue.entity), world_leader(world, specimen.sessions.entity)));
    end_chapter(&recording);
    operate(world);
    sow_chunks(seeds, world_group(world, 1, specimen.queue.entity));
    end_chapter(&recording);

    safe_init(&safe);
    assert_int_equal(safe_create(&safe, world), RB_OK);
    assert_int_equal(safe_restore(&safe, world, (struct selection){"default", "t", "copy"}), RB_OK);
    safe_free(&safe);
    end_chapter(&recording);

    world_wipe(world, 1);
    world_heal(world);
    assert_true(world_await_whole(world));
    end_chapter(&recording);
    world->wire.intercept = NULL;
    specimen_close(&specimen);
}

const struct fuzz_target FUZZ_PEERS = {"peers", run, sow, 100};
