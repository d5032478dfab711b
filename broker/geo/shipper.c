#include "broker/geo/shipper.h"

#include "broker/geo/copier.h"
#include "storage/state/bodies.h"

enum {
    SHIPMENT_BYTES_FULL = 256 * 1024,
    WINDOW_BYTES = 8 * 1024 * 1024,
    SHARED_WINDOW_CHUNKS = 32, /* of a snapshot's: 32 MiB, unless the cache is tiny */
    SCANT_WINDOW_BYTES = 16 * 1024,
    COPIES_AT_ONCE = 16, /* on a shard */
    FIRST_PROBE_MS = 20,
    PROBE_MS_MAX = 320,
    SILENCE_MS = 500, /* then something was lost */
};

struct in_flight {
    uint64_t last, bytes;
};

struct shipper {
    struct twin *twin;
    uint32_t leader; /* the mirror's; 0 while probing */
    uint64_t probe_ms;
    struct timer silence;
    struct task work;
    bool stranded;

    uint64_t sent; /* the last position */
    struct buffer shipment;
    uint64_t first;          /* the position with which that begins */
    struct buffer in_flight; /* an array */
    uint64_t in_flight_bytes;

    bool awaits_copy; /* its turn to make one */
    TAILQ_ENTRY(shipper) link;
    struct copier *copier;
    uint16_t copies;
    uint64_t copied_bytes;
};

static struct buffer *shipment_begin(struct twin *twin, uint32_t node, enum shipment_kind kind)
{
    struct buffer *parcel = twin_parcel_begin(twin, node, PARCEL_SHIPMENT);
    buffer_put_u64(parcel, twin->standing.terms.stream);
    buffer_put_u8(parcel, (uint8_t)kind);
    return parcel;
}

/* One that seems stranded keeps asking, since the receipt that said so may only have been late. */
static bool is_owed_a_receipt(const struct shipper *shipper)
{
    return shipper->stranded ||
           (shipper->twin->acknowledged < shipper->twin->standing.written && !shipper->awaits_copy);
}

static void probe(struct shipper *shipper)
{
    struct twin *twin = shipper->twin;
    for (uint32_t node = 0; (node = peers_next_alive(twin_peers(twin), twin->service->passport.partner, node)) != 0;) {
        shipment_begin(twin, node, SHIPMENT_PROBE);
        parcel_end(twin_peers(twin), node);
    }
    shipper->probe_ms = MIN(MAX(2 * shipper->probe_ms, (uint64_t)FIRST_PROBE_MS), (uint64_t)PROBE_MS_MAX);
    timer_start(&shipper->silence, shipper->probe_ms);
}

static void on_silence(struct timer *timer)
{
    struct shipper *shipper = CONTAINER_OF(timer, struct shipper, silence);
    if (!is_owed_a_receipt(shipper) || shipper->twin->service->passport.partner == 0)
        return;
    shipper->leader = 0;
    probe(shipper);
}

static void count_in_flight(struct shipper *shipper, uint64_t bytes)
{
    shipper->twin->border->in_flight_bytes += bytes - shipper->in_flight_bytes;
    shipper->in_flight_bytes = bytes;
}

static void send_shipment(struct shipper *shipper)
{
    if (shipper->shipment.size == 0)
        return;
    struct buffer *parcel = shipment_begin(shipper->twin, shipper->leader, SHIPMENT_COMMANDS);
    buffer_put_varint(parcel, shipper->first);
    buffer_put(parcel, buffer_bytes(&shipper->shipment));
    parcel_end(twin_peers(shipper->twin), shipper->leader);
    struct in_flight sent = {shipper->sent, shipper->shipment.size};
    buffer_put(&shipper->in_flight, bytes_of(&sent, sizeof sent));
    count_in_flight(shipper, shipper->in_flight_bytes + sent.bytes);
    shipper->shipment.size = 0;
}

/* The secondary holds what is in flight in its memory, so a shard's shippers share a window. Each has a scant one
 * besides, since what fills the shared one may be waiting over there for a cause that this one has to ship. */
static bool has_room(const struct shipper *shipper)
{
    const struct border *border = shipper->twin->border;
    return shipper->in_flight_bytes + shipper->shipment.size < SCANT_WINDOW_BYTES ||
           (shipper->in_flight_bytes < WINDOW_BYTES &&
            border->in_flight_bytes < SHARED_WINDOW_CHUNKS * border->host->snapshot_chunk_bytes);
}

/* A command is read whole before it is added, as reading may abandon the query. */
static void load_commands(struct state *state, void *context)
{
    struct shipper *shipper = context;
    struct twin *twin = shipper->twin;
    struct standing standing;
    standing_load(state, &standing);
    while (shipper->sent < standing.written && shipper->sent >= standing.shipped &&
           standing.terms.stream == twin->standing.terms.stream && has_room(shipper) &&
           !peers_is_congested(twin_peers(twin), shipper->leader)) {
        struct journal_item item = journal_load(state, shipper->sent + 1);
        struct bytes command = body_read(state, item.body);
        struct buffer *stamp = state_scratch(state);
        stamp_write(stamp, &item.stamp);
        shipper->first = shipper->shipment.size == 0 ? shipper->sent + 1 : shipper->first;
        buffer_put_sized(&shipper->shipment, item.causes);
        buffer_put_varint(&shipper->shipment, stamp->size + command.size);
        buffer_put(&shipper->shipment, buffer_bytes(stamp));
        buffer_put(&shipper->shipment, command);
        shipper->sent++;
        if (shipper->shipment.size >= SHIPMENT_BYTES_FULL)
            send_shipment(shipper);
    }
}

static void send_chunk(void *context, uint64_t copy, uint64_t number, bool is_last, struct bytes items)
{
    struct shipper *shipper = context;
    if (shipper->leader == 0)
        return;
    struct buffer *parcel = shipment_begin(shipper->twin, shipper->leader, SHIPMENT_CHUNK);
    buffer_put_varint(parcel, copy);
    buffer_put_varint(parcel, number);
    buffer_put_u8(parcel, is_last);
    buffer_put(parcel, items);
    parcel_end(twin_peers(shipper->twin), shipper->leader);
    task_queue(&shipper->work);
}

static void leave_line(struct shipper *shipper)
{
    if (shipper->awaits_copy)
        TAILQ_REMOVE(&shipper->twin->border->awaiting_copy, shipper, link);
    shipper->awaits_copy = false;
}

/* A later copy has a higher number, so that a mirror does not go back to an earlier one. */
static void start_copies(struct border *border)
{
    for (struct shipper *shipper;
         border->copy_count < COPIES_AT_ONCE && (shipper = TAILQ_FIRST(&border->awaiting_copy)) != NULL;) {
        struct group *group = shipper->twin->service->group;
        leave_line(shipper);
        border->copy_count++;
        shipper->copier = copier_start(border->host, group, &shipper->twin->standing,
                                       group_term(group) << 16 | ++shipper->copies, send_chunk, shipper);
        task_queue(&shipper->work);
    }
}

static void stop_copying(struct shipper *shipper)
{
    leave_line(shipper);
    if (shipper->copier == NULL)
        return;
    shipper->copied_bytes = copier_bytes(shipper->copier);
    copier_stop(shipper->copier);
    shipper->copier = NULL;
    shipper->twin->border->copy_count--;
    start_copies(shipper->twin->border);
}

static void work(struct task *task)
{
    struct shipper *shipper = CONTAINER_OF(task, struct shipper, work);
    struct twin *twin = shipper->twin;
    if (!is_owed_a_receipt(shipper))
        return;
    if (!timer_is_running(&shipper->silence))
        timer_start(&shipper->silence, shipper->leader != 0 ? SILENCE_MS : 0);
    if (shipper->leader == 0 || peers_is_congested(twin_peers(twin), shipper->leader))
        return;
    if (shipper->copier != NULL) {
        copier_go_on(shipper->copier);
        return;
    }
    shipper->sent = MAX(shipper->sent, twin->acknowledged);
    state_query(group_state(twin->service->group), load_commands, shipper);
    send_shipment(shipper);
}

void shipper_review(struct twin *twin)
{
    if (twin->shipper == NULL) {
        twin->shipper = NEW(struct shipper);
        twin->shipper->twin = twin;
        timer_init(&twin->shipper->silence, twin->border->host->scheduler, on_silence);
        task_init(&twin->shipper->work, twin->border->host->scheduler, STAGE_REQUEST, work);
    }
    task_queue(&twin->shipper->work);
}

void shipper_stop(struct twin *twin)
{
    struct shipper *shipper = twin->shipper;
    if (shipper == NULL)
        return;
    stop_copying(shipper);
    count_in_flight(shipper, 0);
    timer_stop(&shipper->silence);
    task_cancel(&shipper->work);
    buffer_free(&shipper->shipment);
    buffer_free(&shipper->in_flight);
    free(shipper);
    twin->shipper = NULL;
}

static void land(struct shipper *shipper, uint64_t position)
{
    const struct in_flight *in_flight = (const struct in_flight *)shipper->in_flight.data;
    size_t count = 0;
    for (; count < shipper->in_flight.size / sizeof *in_flight && in_flight[count].last <= position; count++)
        count_in_flight(shipper, shipper->in_flight_bytes - in_flight[count].bytes);
    if (count > 0)
        buffer_drop_front(&shipper->in_flight, count * sizeof *in_flight);
    if (shipper->in_flight.size == 0)
        buffer_free(&shipper->shipment);
}

/* What the mirror has taken stays in the window, since it may be waiting there for its causes. */
static void go_back(struct shipper *shipper, uint64_t taken)
{
    const struct in_flight *in_flight = (const struct in_flight *)shipper->in_flight.data;
    for (size_t count = shipper->in_flight.size / sizeof *in_flight; count > 0 && in_flight[count - 1].last > taken;
         count--) {
        count_in_flight(shipper, shipper->in_flight_bytes - in_flight[count - 1].bytes);
        shipper->in_flight.size -= sizeof *in_flight;
    }
    shipper->sent = taken;
}

/* Once something is promised, a copy would bring effects whose causes the other mirrors may lack. */
static void start_over(struct shipper *shipper, uint32_t node, const struct receipt *receipt)
{
    const struct standing *standing = &shipper->twin->standing;
    bool needs_copy = receipt->taken < standing->shipped;
    shipper->stranded = needs_copy && standing->terms.lag_cap_ms != NEVER;
    if (shipper->stranded)
        return;
    if (shipper->copier != NULL && copier_has_failed(shipper->copier))
        stop_copying(shipper);
    shipper->leader = node;
    shipper->probe_ms = 0;
    timer_stop(&shipper->silence);
    go_back(shipper, receipt->taken);
    if (needs_copy && shipper->copier == NULL && !shipper->awaits_copy) {
        shipper->awaits_copy = true;
        TAILQ_INSERT_TAIL(&shipper->twin->border->awaiting_copy, shipper, link);
        start_copies(shipper->twin->border);
    }
}

void shipper_receive(struct twin *twin, uint32_t node, struct reader *reader)
{
    struct shipper *shipper = twin->shipper;
    uint64_t stream = reader_u64(reader);
    struct receipt receipt = {.start_over = reader_u8(reader) != 0};
    uint64_t *const numbers[] = {&receipt.position, &receipt.taken, &receipt.copy, &receipt.chunks,
                                 &receipt.chunks_taken};
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
        *numbers[i] = reader_varint(reader);
    if (shipper == NULL || !reader_finished(reader) || stream != twin->standing.terms.stream)
        return;
    if (receipt.start_over)
        start_over(shipper, node, &receipt);
    else if (node == shipper->leader)
        timer_stop(&shipper->silence);
    if (receipt.taken >= twin->standing.shipped) {
        shipper->stranded = false;
        stop_copying(shipper);
    }
    if (shipper->copier != NULL && node == shipper->leader)
        copier_take_receipt(shipper->copier, &receipt);
    twin_acknowledge(twin, receipt.position);
    land(shipper, receipt.position);
    task_queue(&shipper->work);
}

void shipper_peer_changed(struct twin *twin, uint32_t node, enum peer_event event)
{
    struct shipper *shipper = twin->shipper;
    if (shipper == NULL || (shipper->leader != 0 && node != shipper->leader))
        return;
    if (event != PEER_WRITABLE) {
        shipper->leader = 0;
        shipper->probe_ms = 0;
        timer_stop(&shipper->silence);
    }
    task_queue(&shipper->work);
}

bool shipper_is_stranded(const struct twin *twin)
{
    return (twin->standing.broken && twin->standing.role == TWIN_SOURCE) ||
           (twin->shipper != NULL && twin->shipper->stranded);
}

uint64_t shipper_copied_bytes(const struct twin *twin)
{
    const struct shipper *shipper = twin->shipper;
    if (shipper == NULL)
        return 0;
    return shipper->copier != NULL ? copier_bytes(shipper->copier) : shipper->copied_bytes;
}
