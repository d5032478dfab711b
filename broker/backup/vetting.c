/* Most records come with others: a message with its index, its lock and its body; a lock with its alarm. One side of
 * each such pair expects a fact and the other shows it, so the balance is zero at the end exactly if all of them agree.
 * Counts that only clients read are not checked. */
#include "broker/backup/vetting.h"

#include "broker/backup/balance.h"
#include "broker/catalog/edit.h"
#include "broker/gateway/bulk.h"
#include "broker/machine/standing.h"
#include "broker/partition/messages.h"
#include "broker/partition/outbox.h"
#include "broker/partition/selecting.h"
#include "broker/partition/sessions.h"
#include "proto/amqp/message.h"

/* Far above what a client can cause, and low enough for a body to fit in a restore's request. */
enum { RECORD_BYTES_MAX = 1024 * 1024, BODY_BYTES_MAX = 2560 * 1024 };
/* So that no counter comes round to a number that is in use. */
#define COUNTER_MAX (UINT64_C(1) << 62)
#define SEQUENCE_MAX ((UINT64_C(1) << SEQUENCE_PARTITION_SHIFT) - UINT32_MAX)

/* Facts that are no record's key. */
enum fact {
    FACT_LOCK = KIND_END - 16,
    FACT_HOLDER,
    FACT_PLACE,
    FACT_READY,
    FACT_PURGE,
    FACT_MESSAGE_BODY,
    FACT_TAIL,
    FACT_COPY,
    FACT_COPIED_BYTE
};

enum lock_ending { ENDS_BY_ALARM, ENDS_WITH_TAKER, ENDS_WITH_SESSION };

struct vetted_lane {
    uint32_t number;
    bool exists, requires_session;
    bool has_sessions, has_sessionless; /* messages, in its main queue */
    bool has_messages;
    uint64_t last_sequence;
    struct runs sequences; /* of its three queues, and of what may come back to them from the outbox */
    UT_hash_handle hh;
};

/* Its counts go down as its messages come. */
struct vetted_session {
    struct key key;
    uint64_t number, highest_sequence;
    uint64_t messages, available, locks, taken, waiting;
    UT_hash_handle hh;
};

/* A body's holders other than messages. */
struct keepers {
    uint64_t body, count;
    UT_hash_handle hh;
};

struct vetting {
    const struct entity *entity;
    uint32_t group;
    struct key previous;
    struct balance balance;

    struct partition partition; /* only its configuration and counters */
    uint64_t last_body, highest_ticket;
    struct vetted_lane *lanes;
    struct vetted_session *sessions;
    struct runs session_numbers;
    struct keepers *keepers;
    uint64_t tail_body; /* whose pieces are coming */
    struct body_tail tail;
};

struct vetting *vetting_new(const struct catalog *catalog, uint32_t group)
{
    struct vetting *vetting = NEW(struct vetting);
    *vetting = (struct vetting){.entity = catalog_group_entity(catalog, group), .group = group};
    balance_init(&vetting->balance);
    return vetting;
}

void vetting_free(struct vetting *vetting)
{
    if (vetting == NULL)
        return;
    struct vetted_lane *lane, *next_lane;
    HASH_ITER (hh, vetting->lanes, lane, next_lane) {
        HASH_DEL(vetting->lanes, lane);
        runs_free(&lane->sequences);
        free(lane);
    }
    struct vetted_session *session, *next_session;
    HASH_ITER (hh, vetting->sessions, session, next_session) {
        HASH_DEL(vetting->sessions, session);
        free(session);
    }
    struct keepers *keepers, *next_keepers;
    HASH_ITER (hh, vetting->keepers, keepers, next_keepers) {
        HASH_DEL(vetting->keepers, keepers);
        free(keepers);
    }
    runs_free(&vetting->session_numbers);
    free(vetting);
}

#define FACT(...) bytes_of((uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))

static void expect(struct vetting *vetting, struct bytes fact)
{
    balance_count(&vetting->balance, fact, 1);
}

static void show(struct vetting *vetting, struct bytes fact)
{
    balance_count(&vetting->balance, fact, -1);
}

static void expect_record(struct vetting *vetting, struct key key)
{
    expect(vetting, key_bytes(&key));
}

static void expect_alarm(struct vetting *vetting, uint64_t due_ms, struct key subject)
{
    expect_record(vetting, key_add(key_add_u64(key_of(KIND_ALARM), due_ms), key_bytes(&subject)));
}

static struct vetted_lane *lane_of(struct vetting *vetting, uint32_t number)
{
    struct vetted_lane *lane;
    HASH_FIND(hh, vetting->lanes, &number, sizeof number, lane);
    if (lane != NULL)
        return lane;
    lane = NEW(struct vetted_lane);
    lane->number = number;
    HASH_ADD(hh, vetting->lanes, number, sizeof number, lane);
    return lane;
}

static struct keepers *find_keepers(const struct vetting *vetting, uint64_t body)
{
    struct keepers *keepers;
    HASH_FIND(hh, vetting->keepers, &body, sizeof body, keepers);
    return keepers;
}

static void keep_body(struct vetting *vetting, uint64_t body)
{
    struct keepers *keepers = find_keepers(vetting, body);
    if (keepers == NULL) {
        keepers = NEW(struct keepers);
        keepers->body = body;
        HASH_ADD(hh, vetting->keepers, body, sizeof body, keepers);
    }
    keepers->count++;
}

/* The other alarms do no harm where there is nothing to do. */
static bool vet_alarm(struct vetting *vetting, const struct key *key)
{
    static const uint8_t subject_sizes[UINT8_MAX + 1] = {
        [ALARM_SWEEP] = 4,
        [ALARM_LOCK] = 4,
        [ALARM_DISPATCH] = 4,
        [ALARM_PURGE] = 4,
        [ALARM_CUT] = 8,
        [ALARM_SCHEDULE] = 9,
        [ALARM_EXPIRY] = 12,
        [ALARM_DEAD_LETTERS] = 12,
        [ALARM_SEEN] = 16,
        [ALARM_SESSION_LOCK] = 20,
        [ALARM_SESSION_DISPATCH] = 20,
        [ALARM_RETRY] = 12,
        [ALARM_REAP] = 4,
        [ALARM_SWEEPING] = 12,
        [ALARM_HOLDER] = 8,
        [ALARM_TAIL] = 4,
    };
    struct reader subject = key_fields(key, key_add_u64(key_of(KIND_ALARM), 0));
    uint8_t kind = reader_u8(&subject);
    if (subject.rest.size == 0 || (subject_sizes[kind] != 0 && subject_sizes[kind] != subject.rest.size))
        return false;
    if (kind == ALARM_LOCK || kind == ALARM_SCHEDULE || kind == ALARM_SEEN || kind == ALARM_SESSION_LOCK ||
        kind == ALARM_RETRY)
        show(vetting, key_bytes(key));
    if (kind == ALARM_PURGE)
        show(vetting, FACT(FACT_PURGE, reader_u32(&subject)));
    return true;
}

static bool vet_configuration(struct vetting *vetting, struct bytes value)
{
    const struct configuration *configuration = &vetting->partition.configuration;
    vetting->partition.configuration = configuration_read(value);
    return catalog_alias_group(vetting->entity->space, configuration->group) == vetting->group &&
           configuration->index == vetting->group - vetting->entity->id && configuration->kind == vetting->entity->kind;
}

/* Each has a row to itself. */
static bool vet_seen_id(struct vetting *vetting, const struct key *key, struct reader *value)
{
    expect_alarm(vetting, reader_varint(value), key_add(key_of(ALARM_SEEN), bytes_after(key_bytes(key), 1)));
    return memcmp(vetting->previous.bytes, key->bytes, key->size - 1U) != 0;
}

static bool vet_session(struct vetting *vetting, const struct key *key, struct reader *value)
{
    struct session session = {.lane = key_owner(key)};
    session_read(value, &session);
    session.digest = partition_digest(&vetting->partition, session.name);
    uint64_t digest[] = {load_u64(session.digest.bytes), load_u64(session.digest.bytes + 8)};
    if (session.registration != 0) {
        expect(vetting, FACT(FACT_HOLDER, session.registration, session.receiver, session.lane, digest[0], digest[1]));
        expect_alarm(vetting, session.locked_until_ms, session_alarm(ALARM_SESSION_LOCK, &session));
    }
    if (session.ticket != 0)
        expect(vetting, FACT(FACT_READY, session.lane, session.ticket, digest[0], digest[1]));
    if (session.state_body != 0)
        keep_body(vetting, session.state_body);
    if (session.messages > 0)
        runs_add(&vetting->session_numbers, session.number);
    vetting->highest_ticket = MAX(vetting->highest_ticket, session.ticket);
    lane_of(vetting, session.lane)->has_sessions = true;

    struct vetted_session *vetted = NEW(struct vetted_session);
    *vetted = (struct vetted_session){
        *key,          session.number,         session.highest_sequence,  session.messages, session.available,
        session.locks, .taken = session.taken, .waiting = session.waiting};
    HASH_ADD(hh, vetting->sessions, key, sizeof vetted->key, vetted);
    struct key expected = session_key(session.lane, &session.digest);
    return key_compare(key, &expected) == 0 && session.taken_earlier <= session.taken &&
           (session.registration != 0) == (session.locked_until_ms != 0) &&
           (session.ticket != 0) == (session.available > 0 && session.waiting == 0 && session.registration == 0);
}

static bool vet_lock(struct vetting *vetting, struct lock lock)
{
    enum lock_ending ending = lock.taker != 0      ? ENDS_WITH_TAKER
                              : lock.until_ms != 0 ? ENDS_BY_ALARM
                                                   : ENDS_WITH_SESSION;
    show(vetting, FACT(FACT_LOCK, lock.number, lock.queue, lock.sequence, ending));
    if (ending == ENDS_WITH_TAKER)
        expect_record(vetting, key_add_u32(key_under(KIND_TAKEN, lock.taker), lock.number));
    if (ending == ENDS_BY_ALARM)
        expect_alarm(vetting, lock.until_ms, key_add_u32(key_of(ALARM_LOCK), lock.number));
    return lock.taker == 0 || lock.until_ms == 0;
}

static bool are_amendments(struct bytes amendments)
{
    struct reader reader = reader_of(amendments);
    struct error error;
    for (struct bytes name, value; reader_has_more(&reader) && amendment_next(&reader, &name, &value);) {
        struct amqp_value decoded = amqp_decode(value);
        if (decoded.encoded.size != value.size || amqp_validate(decoded, &error) != RB_OK)
            return false;
    }
    return !reader.failed;
}

/* What holds for a message in a queue and in the outbox alike. */
static bool vet_content(struct vetting *vetting, const struct message *message)
{
    expect(vetting, FACT(FACT_MESSAGE_BODY, message->body, message->body_size, message->large));
    return message->queue == queue_of(queue_subscription(message->queue), queue_subqueue(message->queue)) &&
           are_amendments(message->amendments);
}

static bool claim_sequence(struct vetting *vetting, const struct message *message)
{
    uint64_t first = (uint64_t)vetting->partition.configuration.index << SEQUENCE_PARTITION_SHIFT;
    runs_add(&lane_of(vetting, queue_subscription(message->queue))->sequences, message->sequence - first);
    return message->sequence > first;
}

static struct vetted_session *find_session(struct vetting *vetting, const struct message *message)
{
    struct vetted_session *session = NULL;
    struct vetted_lane *lane = lane_of(vetting, queue_subscription(message->queue));
    lane->has_messages = true;
    if (queue_subqueue(message->queue) != SUBQUEUE_MAIN || message->state == MESSAGE_SCHEDULED)
        return NULL;
    if (lane->has_sessions) {
        struct digest digest = partition_digest(&vetting->partition, message->session);
        struct key key = session_key(lane->number, &digest);
        HASH_FIND(hh, vetting->sessions, &key, sizeof key, session);
    }
    lane->has_sessionless |= session == NULL;
    return session;
}

static void expect_in_session(struct vetting *vetting, const struct message *message, struct vetted_session *session)
{
    const struct session indexed = {.number = session->number};
    session->messages--;
    expect_record(vetting, key_add_u64(session_index(KIND_SESSION_MESSAGE, &indexed), message->sequence));
    if (message->state == MESSAGE_AVAILABLE) {
        session->available--;
        expect_record(vetting, key_add_u64(session_index(KIND_SESSION_AVAILABLE, &indexed), message->sequence));
    } else if (message->state == MESSAGE_TAKEN) {
        session->taken--;
    } else if (message->state == MESSAGE_WAITING) {
        session->waiting--;
    } else if (message->state != MESSAGE_DEFERRED) {
        session->locks--;
        expect_record(vetting, key_add_u32(session_index(KIND_SESSION_LOCK, &indexed), message->lock));
    }
}

static bool can_be_in(uint32_t queue, enum message_state state)
{
    return state <= MESSAGE_WAITING && state != MESSAGE_NOWHERE &&
           (state != MESSAGE_SCHEDULED || queue == queue_of(0, SUBQUEUE_MAIN));
}

static bool vet_message(struct vetting *vetting, const struct key *key, struct reader *value)
{
    struct message message = {.queue = key_owner(key), .sequence = key_number(key)};
    message_read(value, &message);
    struct vetted_session *session = find_session(vetting, &message);
    if (session != NULL)
        expect_in_session(vetting, &message, session);
    else if (message.state == MESSAGE_AVAILABLE)
        expect_record(vetting, key_numbered(KIND_AVAILABLE, message.queue, message.sequence));

    if (message.state == MESSAGE_SCHEDULED)
        expect_alarm(vetting, message.due_ms, key_add_u8(key_add_u64(key_of(ALARM_SCHEDULE), message.sequence), 0));
    if (message.state == MESSAGE_WAITING)
        expect_alarm(vetting, message.due_ms,
                     key_add_u64(key_add_u32(key_of(ALARM_RETRY), message.queue), message.sequence));
    enum lock_ending ending = message.state == MESSAGE_TAKEN ? ENDS_WITH_TAKER
                              : session != NULL              ? ENDS_WITH_SESSION
                                                             : ENDS_BY_ALARM;
    if (message_is_locked(&message))
        expect(vetting, FACT(FACT_LOCK, message.lock, message.queue, message.sequence, ending));
    return can_be_in(message.queue, message.state) && vet_content(vetting, &message) &&
           claim_sequence(vetting, &message) && (session == NULL || message.sequence <= session->highest_sequence);
}

/* One that is sent via this partition gets its sequence number only if it comes back. */
static bool vet_outbox_item(struct vetting *vetting, struct reader *value)
{
    struct outbox_item item;
    outbox_item_read(value, &item);
    bool is_at_rest =
        item.state == MESSAGE_AVAILABLE || item.state == MESSAGE_DEFERRED || item.state == MESSAGE_SCHEDULED;
    if (item.kind == TRANSFER_MOVE && !(is_at_rest && can_be_in(item.message.queue, item.state)))
        return false;
    return item.message.state == MESSAGE_NOWHERE && vet_content(vetting, &item.message) &&
           (item.kind == TRANSFER_VIA || claim_sequence(vetting, &item.message));
}

static void vet_tail_lease(struct vetting *vetting, uint32_t lane, struct reader *value)
{
    reader_varint(value);
    balance_count(&vetting->balance, FACT(FACT_COPY, lane), reader_varint(value));
    balance_count(&vetting->balance, FACT(FACT_COPIED_BYTE, lane), reader_varint(value));
}

static bool vet_tail_copy(struct vetting *vetting, uint32_t lane, struct reader *value)
{
    struct message copy = {0};
    message_read(value, &copy);
    show(vetting, FACT(FACT_COPY, lane));
    balance_count(&vetting->balance, FACT(FACT_COPIED_BYTE, lane), -(__int128)(copy.body_size + copy.amendments.size));
    return can_be_in(copy.queue, copy.state) && vet_content(vetting, &copy);
}

static void vet_receiver(struct vetting *vetting, const struct export_item *item)
{
    struct receiver_record receiver;
    receiver_read(&item->key, item->value, &receiver);
    if (receiver.choice == SESSION_NAMED) {
        struct digest digest = partition_digest(&vetting->partition, receiver.session);
        show(vetting, FACT(FACT_HOLDER, receiver.registration, receiver.id, queue_subscription(receiver.queue),
                           load_u64(digest.bytes), load_u64(digest.bytes + 8)));
    }
    enum record_kind line = receiver_selects(&receiver) ? KIND_SELECTING : KIND_WAITING;
    if (receiver.ticket != 0)
        expect(vetting, FACT(FACT_PLACE, line, receiver.queue, receiver.ticket));
    if (receiver.watch_ticket != 0)
        expect(vetting, FACT(FACT_PLACE, KIND_WATCHING, receiver.queue, receiver.watch_ticket));
}

/* One that the backup lacks is restored as none. */
static bool is_target(const struct name_space *space, const struct target *target)
{
    const struct entity *entity = catalog_alias_entity(space, target->entity);
    return entity == NULL || (entity->alias == target->entity && entity->partition_count == target->partitions);
}

static bool vet_policy(struct vetting *vetting, uint32_t number, struct reader *value)
{
    const struct entity *entity = vetting->entity;
    const struct settings *described = catalog_settings(entity, number);
    struct vetted_lane *lane = lane_of(vetting, number);
    struct policy policy;
    struct error error;
    policy_read(value, &policy);
    lane->exists = true;
    lane->requires_session = policy.settings.values[SETTING_REQUIRES_SESSION] != 0;
    if (policy.deleted)
        expect(vetting, FACT(FACT_PURGE, number));
    return (number == 0 ? !policy.deleted : entity->kind == ENTITY_TOPIC && number <= SUBSCRIPTION_NUMBER_MAX) &&
           settings_check(&policy.settings, number == 0 ? entity->kind : ENTITY_SUBSCRIPTION, &error) == RB_OK &&
           (described == NULL || settings_check_update(described, &policy.settings, &error) == RB_OK) &&
           is_target(entity->space, &policy.forward) && is_target(entity->space, &policy.forward_dead_letters);
}

static bool vet_lane(struct vetting *vetting, uint32_t number, struct reader *value)
{
    struct lane lane;
    lane_read(value, &lane);
    lane_of(vetting, number)->last_sequence = lane.last_sequence;
    return lane.purged_below <= lane_last_sequence(&vetting->partition, &lane) + 1;
}

static bool vet_body(struct vetting *vetting, const struct export_item *item)
{
    uint64_t id = load_u64(item->key.bytes + 1), kept = 0;
    struct keepers *keepers = find_keepers(vetting, id);
    if (keepers != NULL) {
        kept = keepers->count;
        keepers->count = 0;
    }
    if (id == 0 || id > vetting->last_body || item->holders < MAX(kept, 1) || item->value.size > BODY_BYTES_MAX)
        return false;
    if (item->tail.pieces > 0)
        expect(vetting, FACT(FACT_TAIL, id, item->tail.pieces, item->tail.bytes));
    uint64_t messages = item->holders - kept;
    balance_count(&vetting->balance,
                  FACT(FACT_MESSAGE_BODY, id, item->value.size + item->tail.bytes, item->tail.pieces > 0),
                  -(__int128)messages);
    return messages == 0 || amqp_message_validate(item->value, &(struct amqp_message){0}, &(struct error){0}) == RB_OK;
}

static void end_tail(struct vetting *vetting)
{
    if (vetting->tail.pieces > 0)
        show(vetting, FACT(FACT_TAIL, vetting->tail_body, vetting->tail.pieces, vetting->tail.bytes));
    vetting->tail = (struct body_tail){0};
}

static bool vet_piece(struct vetting *vetting, const struct export_item *item)
{
    struct reader fields = key_fields(&item->key, key_of(KIND_TAIL));
    uint64_t body = reader_u64(&fields);
    if (body != vetting->tail_body)
        end_tail(vetting);
    vetting->tail_body = body;
    vetting->tail.bytes += item->value.size;
    return reader_u32(&fields) == ++vetting->tail.pieces && item->value.size > 0 && item->value.size <= PIECE_BYTES_MAX;
}

static bool vet_record(struct vetting *vetting, const struct export_item *item, struct reader *value)
{
    const struct key *key = &item->key;
    switch (key->bytes[0]) {
    case KIND_ALARM:
        return vet_alarm(vetting, key);
    case KIND_CONFIGURATION:
        return vet_configuration(vetting, item->value);
    case KIND_SEEN:
        return vet_seen_id(vetting, key, value);
    case KIND_SESSION:
        return vet_session(vetting, key, value);
    case KIND_LOCK:
        return vet_lock(vetting, lock_read(key_owner(key), item->value));
    case KIND_MESSAGE:
        return vet_message(vetting, key, value);
    case KIND_OUTBOX:
        return vet_outbox_item(vetting, value);
    case KIND_POLICY:
        return vet_policy(vetting, key_owner(key), value);
    case KIND_TAIL_COPY:
        return vet_tail_copy(vetting, key_owner(key), value);
    case KIND_TAIL_LEASE:
        vet_tail_lease(vetting, key_owner(key), value);
        break;
    case KIND_ROOT:
        vetting->last_body = machine_root_read(item->value).last_body;
        break;
    case KIND_COUNTERS:
        counters_read(value, &vetting->partition.counters);
        break;
    case KIND_LANE:
        return vet_lane(vetting, key_owner(key), value);
    case KIND_RECEIVER:
        vet_receiver(vetting, item);
        break;
    case KIND_OUTPUT:
        if (output_read(item->value).body != 0)
            keep_body(vetting, output_read(item->value).body);
        break;
    case KIND_STAGED:
    case KIND_HOLD:
    case KIND_JOURNAL:
        keep_body(vetting, reader_varint(value));
        break;
    case KIND_SESSION_READY: {
        uint64_t first = reader_u64(value), second = reader_u64(value);
        show(vetting, FACT(FACT_READY, key_owner(key), key_number(key), first, second));
        break;
    }
    case KIND_WAITING:
    case KIND_WATCHING:
    case KIND_SELECTING:
        show(vetting, FACT(FACT_PLACE, key->bytes[0], key_owner(key), key_number(key)));
        break;
    case KIND_AVAILABLE:
    case KIND_SESSION_AVAILABLE:
    case KIND_SESSION_MESSAGE:
    case KIND_SESSION_LOCK:
    case KIND_TAKEN:
        show(vetting, key_bytes(key));
        break;
    default:
        break;
    }
    return true;
}

static bool has_its_size(const struct key *key)
{
    static const uint8_t sizes[KIND_END + 1] = {
        [KIND_ROOT] = 1,
        [KIND_CONFIGURATION] = 1,
        [KIND_COUNTERS] = 1,
        [KIND_LOADING] = 1,
        [KIND_MIGRATIONS] = 1,
        [KIND_POLICY] = 5,
        [KIND_LANE] = 5,
        [KIND_LOCK] = 5,
        [KIND_OUTBOX_STREAM] = 5,
        [KIND_INBOX_STREAM] = 5,
        [KIND_TAIL_LEASE] = 5,
        [KIND_TAKEN] = 9,
        [KIND_HOLDER] = 9,
        [KIND_JOURNAL] = 9,
        [KIND_OUTPUT] = 13,
        [KIND_MESSAGE] = 13,
        [KIND_AVAILABLE] = 13,
        [KIND_RECEIVER] = 13,
        [KIND_WAITING] = 13,
        [KIND_WATCHING] = 13,
        [KIND_SELECTING] = 13,
        [KIND_SESSION_READY] = 13,
        [KIND_SESSION_LOCK] = 13,
        [KIND_STAGED] = 13,
        [KIND_HOLD] = 13,
        [KIND_OUTBOX] = 13,
        [KIND_TAIL_COPY] = 13,
        [KIND_INBOX_REFUSAL] = 13,
        [KIND_SEEN] = 17,
        [KIND_SESSION_MESSAGE] = 17,
        [KIND_SESSION_AVAILABLE] = 17,
        [KIND_SESSION] = 21,
    };
    return sizes[key->bytes[0]] == 0 || sizes[key->bytes[0]] == key->size;
}

static enum status refuse(const struct vetting *vetting, const char *fault, struct error *error)
{
    return error_set(error, RB_CORRUPT, "partition %" PRIu64 " of '%s' has %s", vetting->group - vetting->entity->id,
                     vetting->entity->name, fault);
}

enum status vetting_add(struct vetting *vetting, const struct export_item *item, struct error *error)
{
    struct reader value = reader_of(item->value);
    if (!export_key_follows(&vetting->previous, &item->key) || !has_its_size(&item->key))
        return refuse(vetting, "a key that is malformed or out of order", error);
    if (export_item_is_body(item)) {
        if (!(item->key.bytes[0] == KIND_BODY ? vet_body : vet_piece)(vetting, item))
            return refuse(vetting, "a body that is malformed, or does not fit its holders", error);
    } else if (item->value.size > RECORD_BYTES_MAX || !vet_record(vetting, item, &value) || value.failed) {
        return refuse(vetting, "a record that no cluster writes", error);
    }
    vetting->previous = item->key;
    return RB_OK;
}

bool vetting_lane_has_vanished(const struct vetting *vetting, uint32_t number)
{
    const struct vetted_lane *lane;
    HASH_FIND(hh, vetting->lanes, &number, sizeof number, lane);
    return lane != NULL && !lane->exists;
}

/* Items in the outbox may outlast their lane, which must then never come back. */
static bool is_lane_sound(const struct entity *entity, struct vetted_lane *lane)
{
    if (!lane->exists)
        return !lane->has_messages && !lane->has_sessions && lane->last_sequence == 0 &&
               lane->number <= entity->last_subscription && catalog_subscription(entity, lane->number) == NULL;
    return !(lane->requires_session ? lane->has_sessionless : lane->has_sessions) &&
           lane->sequences.highest <= lane->last_sequence && lane->last_sequence <= SEQUENCE_MAX &&
           runs_are_distinct(&lane->sequences);
}

static bool are_counters_ahead(const struct vetting *vetting)
{
    const struct counters *counters = &vetting->partition.counters;
    return vetting->highest_ticket <= counters->last_ticket &&
           vetting->session_numbers.highest <= counters->last_session &&
           (vetting->last_body | counters->last_ticket | counters->last_session) < COUNTER_MAX;
}

enum status vetting_finish(struct vetting *vetting, struct error *error)
{
    end_tail(vetting);
    if (vetting->partition.configuration.group == 0 || !lane_of(vetting, 0)->exists)
        return refuse(vetting, "no settings", error);
    for (struct vetted_lane *lane = vetting->lanes; lane != NULL; lane = lane->hh.next)
        if (!is_lane_sound(vetting->entity, lane))
            return refuse(vetting, "messages that do not fit their queue's settings or numbers", error);
    for (const struct vetted_session *each = vetting->sessions; each != NULL; each = each->hh.next)
        if ((each->messages | each->available | each->locks | each->taken | each->waiting) != 0)
            return refuse(vetting, "a session that disagrees with its messages", error);
    for (const struct keepers *each = vetting->keepers; each != NULL; each = each->hh.next)
        if (each->count != 0)
            return refuse(vetting, "a record whose body is missing", error);
    if (!are_counters_ahead(vetting) || !runs_are_distinct(&vetting->session_numbers))
        return refuse(vetting, "numbers that would be given out twice", error);
    if (vetting->balance.sum != 0)
        return refuse(vetting, "messages, locks, indexes or bodies that disagree with each other", error);
    return RB_OK;
}
