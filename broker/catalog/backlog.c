#include "broker/catalog/backlog.h"

#include "broker/catalog/pairing.h"
#include <ctype.h>

#include <xxhash.h>

#include "broker/catalog/texts.h"
#include "broker/machine/registry.h"
#include "broker/model/operations.h"

enum { KIND_LEDGER = 'V', KIND_WAITING_EVENT = 'W', KIND_ALIKE = 'Y', KIND_LISTENERS = 'Z' };

/* The first may be on its way, and its receiver may have emptied the queue already. So a second must wait behind it,
 * and a third would add nothing. */
enum { ALIKE_MAX = 2 };

#define LEDGER_NUMBERS(ledger)                                                                                         \
    {&(ledger)->last_number, &(ledger)->waiting,  &(ledger)->delivered,    &(ledger)->dropped,                         \
     &(ledger)->failures,    &(ledger)->attempts, &(ledger)->delivered_ms, &(ledger)->failed_ms}

static struct key key_for(uint8_t kind, struct webhook_key webhook)
{
    return key_add_u64(key_add_u64(key_of(kind), webhook.namespace_id), webhook.id);
}

static void ledger_write(struct buffer *buffer, const struct ledger_of_events *ledger)
{
    const uint64_t *const numbers[] = LEDGER_NUMBERS(ledger);
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
        buffer_put_varint(buffer, *numbers[i]);
    buffer_put_sized(buffer, bytes_of_text(ledger->failure));
}

static void ledger_set_failure(struct ledger_of_events *ledger, struct bytes cause)
{
    memset(ledger->failure, 0, sizeof ledger->failure);
    bytes_copy(ledger->failure, bytes_of(cause.data, MIN(cause.size, (size_t)FAILURE_BYTES_MAX)));
}

void ledger_of_events_read(struct reader *reader, struct ledger_of_events *ledger)
{
    uint64_t *const numbers[] = LEDGER_NUMBERS(ledger);
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
        *numbers[i] = reader_varint(reader);
    ledger_set_failure(ledger, reader_sized(reader));
}

/* Zeros if there is none yet. */
static struct ledger_of_events ledger_load(struct state *state, struct webhook_key webhook)
{
    struct reader reader = {0};
    struct ledger_of_events ledger;
    state_get(state, key_for(KIND_LEDGER, webhook), &reader.rest);
    ledger_of_events_read(&reader, &ledger);
    return ledger;
}

static void ledger_save(struct state *state, struct webhook_key webhook, const struct ledger_of_events *ledger)
{
    struct buffer *value = state_scratch(state);
    ledger_write(value, ledger);
    state_put(state, key_for(KIND_LEDGER, webhook), buffer_bytes(value));
}

bool backlog_next_ledger(struct state *state, struct webhook_key *webhook, struct ledger_of_events *ledger)
{
    struct key key = key_successor(key_for(KIND_LEDGER, *webhook));
    struct reader value = {0};
    if (!state_seek(state, &key, key_of(KIND_LEDGER), &value.rest))
        return false;
    *webhook = (struct webhook_key){load_u64(key.bytes + 1), load_u64(key.bytes + 9)};
    ledger_of_events_read(&value, ledger);
    return true;
}

bool backlog_first_event(struct state *state, struct webhook_key webhook, struct waiting_event *waiting)
{
    struct key prefix = key_for(KIND_WAITING_EVENT, webhook), key = prefix;
    struct reader value = {0};
    if (!state_seek(state, &key, prefix, &value.rest))
        return false;
    waiting->number = load_u64(key.bytes + prefix.size);
    bytes_copy(waiting->id, reader_take(&value, sizeof waiting->id));
    waiting->time_ms = reader_varint(&value);
    waiting->event = bus_event_read(&value);
    return true;
}

const struct webhook *catalog_webhook(const struct catalog *catalog, struct webhook_key key)
{
    const struct name_space *space = catalog_namespace(catalog, key.namespace_id);
    const struct stored_webhook *stored = space != NULL ? webhooks_find_id(&space->webhooks, key.id) : NULL;
    return stored != NULL ? &stored->webhook : NULL;
}

/* Counts one more or one less. False, and nothing changes, if that would be too many. */
static bool count_alike(struct state *state, struct webhook_key webhook, const struct bus_event *event, int change)
{
    if (event->type >= MESSAGE_EVENT_COUNT)
        return true;
    struct buffer *encoded = state_scratch(state);
    bus_event_write(encoded, event);
    struct key key = key_add_u64(key_for(KIND_ALIKE, webhook), XXH3_64bits(encoded->data, encoded->size));
    struct bytes value;
    uint8_t count = (uint8_t)((state_get(state, key, &value) ? value.data[0] : 0) + change);
    if (count == 0)
        state_delete(state, key);
    else if (count <= ALIKE_MAX)
        state_put(state, key, bytes_of(&count, 1));
    return count <= ALIKE_MAX;
}

static void append(struct step *step, struct webhook_key webhook, const uint8_t id[16], const struct bus_event *event)
{
    struct state *state = step->state;
    if (!count_alike(state, webhook, event, 1))
        return;
    struct ledger_of_events ledger = ledger_load(state, webhook);
    if (ledger.waiting < BACKLOG_EVENTS_MAX) {
        struct buffer *value = state_scratch(state);
        buffer_put(value, bytes_of(id, 16));
        buffer_put_varint(value, step_now_ms(step));
        bus_event_write(value, event);
        state_put(state, key_add_u64(key_for(KIND_WAITING_EVENT, webhook), ++ledger.last_number), buffer_bytes(value));
        ledger.waiting++;
    } else {
        count_alike(state, webhook, event, -1);
        ledger.dropped++;
    }
    ledger_save(state, webhook, &ledger);
}

void backlog_raise(struct step *step, const struct name_space *space, const struct bus_event *event)
{
    uint8_t id[16];
    store_u64(id, step_random(step));
    store_u64(id + 8, step_random(step));
    id[6] = 0x40 | (id[6] & 0x0f); /* RFC 4122, 4.4 */
    id[8] = 0x80 | (id[8] & 0x3f);
    for (size_t i = 0; i < space->webhooks.count; i++)
        if (webhook_wants(&space->webhooks.list[i].webhook, event))
            append(step, (struct webhook_key){space->id, space->webhooks.list[i].id}, id, event);
}

/* A relay's name is ASCII. */
static struct key relay_key(struct state *state, uint64_t namespace_id, const char *relay)
{
    struct buffer *folded = state_scratch(state);
    for (const char *each = relay; *each != '\0'; each++)
        buffer_put_u8(folded, (uint8_t)tolower((uint8_t)*each));
    return key_add_u64(key_add_u64(key_of(KIND_LISTENERS), namespace_id), XXH3_64bits(folded->data, folded->size));
}

bool backlog_next_relay(struct state *state, struct known_relay *relay)
{
    struct key key = key_successor(key_add_u64(key_add_u64(key_of(KIND_LISTENERS), relay->namespace_id), relay->hash));
    struct reader value = {0};
    if (!state_seek(state, &key, key_of(KIND_LISTENERS), &value.rest))
        return false;
    *relay = (struct known_relay){load_u64(key.bytes + 1), load_u64(key.bytes + 9), .listeners = reader_varint(&value)};
    relay->name = text_read(&value);
    return true;
}

bool backlog_knows_relay(struct state *state, uint64_t namespace_id, const char *relay)
{
    return state_get(state, relay_key(state, namespace_id, relay), &(struct bytes){0});
}

bool backlog_wants_relay(const struct name_space *space, const char *relay)
{
    return space != NULL && (webhooks_want(&space->webhooks, &(struct bus_event){EVENT_LISTENER_CAME, relay, "", 0}) ||
                             webhooks_want(&space->webhooks, &(struct bus_event){EVENT_LISTENER_WENT, relay, "", 0}));
}

/* One operation being applied. `space` is NULL if the namespace has gone. */
struct entry {
    struct step *step;
    const struct catalog *catalog;
    uint64_t namespace_id;
    const struct name_space *space;
    struct reader *reader;
};

/* Each of these returns false, having changed nothing, if its operation is malformed. */
static bool raise_events(const struct entry *entry)
{
    struct reader trial = *entry->reader;
    while (reader_has_more(&trial))
        bus_event_read(&trial);
    while (!trial.failed && entry->space != NULL && reader_has_more(entry->reader)) {
        struct bus_event event = bus_event_read(entry->reader);
        backlog_raise(entry->step, entry->space, &event);
    }
    return !trial.failed;
}

/* A deposed leader may report on an event that is no longer the first. */
static bool report_post(const struct entry *entry)
{
    struct state *state = entry->step->state;
    struct webhook_key webhook = {entry->namespace_id, reader_varint(entry->reader)};
    uint64_t number = reader_varint(entry->reader);
    uint8_t outcome = reader_u8(entry->reader);
    struct waiting_event first;
    if (entry->reader->failed || !backlog_first_event(state, webhook, &first) || first.number != number)
        return !entry->reader->failed;
    struct ledger_of_events ledger = ledger_load(state, webhook);
    if (outcome == POST_DELIVERED) {
        ledger.delivered++;
        ledger.delivered_ms = step_now_ms(entry->step);
    } else {
        ledger.failures++;
        ledger.failed_ms = step_now_ms(entry->step);
        ledger_set_failure(&ledger, entry->reader->rest);
    }
    ledger.dropped += outcome == POST_REJECTED;
    ledger.attempts = outcome == POST_FAILED ? ledger.attempts + 1 : 0;
    if (outcome != POST_FAILED) {
        ledger.waiting--;
        count_alike(state, webhook, &first.event, -1);
        state_delete(state, key_add_u64(key_for(KIND_WAITING_EVENT, webhook), number));
    }
    ledger_save(state, webhook, &ledger);
    return true;
}

static bool read_ledgers(const struct entry *entry)
{
    struct buffer *result = state_scratch(entry->step->state);
    for (size_t i = 0; entry->space != NULL && i < entry->space->webhooks.count; i++) {
        struct webhook_key webhook = {entry->namespace_id, entry->space->webhooks.list[i].id};
        struct ledger_of_events ledger = ledger_load(entry->step->state, webhook);
        buffer_put_varint(result, webhook.id);
        ledger_write(result, &ledger);
    }
    step_answer(entry->step, buffer_bytes(result));
    return true;
}

/* The ledger goes last, so the postman asks again until all is gone. */
static bool drop_backlog(const struct entry *entry)
{
    static const uint8_t kinds[] = {KIND_WAITING_EVENT, KIND_ALIKE};
    struct state *state = entry->step->state;
    struct webhook_key webhook = {entry->namespace_id, reader_varint(entry->reader)};
    if (entry->reader->failed || catalog_webhook(entry->catalog, webhook) != NULL)
        return !entry->reader->failed;
    for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
        struct key prefix = key_for(kinds[i], webhook), key = prefix;
        while (!step_is_tired(entry->step) && state_seek(state, &key, prefix, &(struct bytes){0}))
            state_delete(state, key);
    }
    if (!step_is_tired(entry->step))
        state_delete(state, key_for(KIND_LEDGER, webhook));
    return true;
}

/* A secondary has listeners of its own, but their count would read as the primary's. */
static bool speaks_for(const struct name_space *space)
{
    return space != NULL && (space->pairing == NULL || pairing_is_primary(space->pairing));
}

static bool count_listeners(const struct entry *entry)
{
    struct state *state = entry->step->state;
    uint8_t count = reader_u8(entry->reader);
    const char *relay = text_read(entry->reader);
    if (!reader_finished(entry->reader))
        return false;
    struct key key = relay_key(state, entry->namespace_id, relay);
    struct reader stored = {0};
    state_get(state, key, &stored.rest);
    for (uint64_t known = reader_varint(&stored); known != count && speaks_for(entry->space);) {
        enum event_type type = known < count ? EVENT_LISTENER_CAME : EVENT_LISTENER_WENT;
        known = known < count ? known + 1 : known - 1;
        backlog_raise(entry->step, entry->space, &(struct bus_event){type, relay, "", known});
    }
    struct buffer *value = state_scratch(state);
    buffer_put_varint(value, count);
    text_write(value, relay);
    if (count > 0)
        state_put(state, key, buffer_bytes(value));
    else
        state_delete(state, key);
    return true;
}

static bool (*const OPERATIONS[])(const struct entry *entry) = {
    [OPERATION_RAISE_EVENTS] = raise_events,       [OPERATION_REPORT_POST] = report_post,
    [OPERATION_READ_LEDGERS] = read_ledgers,       [OPERATION_DROP_BACKLOG] = drop_backlog,
    [OPERATION_COUNT_LISTENERS] = count_listeners,
};

bool backlog_has_operation(uint8_t operation)
{
    return operation < ARRAY_LENGTH(OPERATIONS) && OPERATIONS[operation] != NULL;
}

enum status backlog_apply(struct step *step, const struct catalog *catalog, uint8_t operation, struct reader *reader,
                          struct error *error)
{
    uint64_t namespace_id = reader_varint(reader);
    struct entry entry = {step, catalog, namespace_id, catalog_namespace(catalog, namespace_id), reader};
    return OPERATIONS[operation](&entry) ? RB_OK : error_set(error, RB_PROTOCOL, "the operation is malformed");
}
