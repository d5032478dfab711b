/* A partition's records, and a step's working copy of those that it changes again and again.
 *
 *     'C'                                   the settings
 *     'P'                                   counters
 *     'Q' | queue                           a queue's counts
 *     'M' | queue | sequence                a message
 *     'A' | queue | sequence                it is available
 *     'L' | lock                            a lock
 *     'T' | registration | lock             a lock under which a gateway takes a message for deletion
 *     'R' | registration | receiver         a receiver
 *     'W' | queue | ticket                  it has credit, and this is its place in line */
#pragma once

#include "broker/machine/registry.h"
#include "broker/model/operations.h"
#include "broker/model/settings.h"

enum record_kind {
    KIND_AVAILABLE = 'A',
    KIND_CONFIGURATION = 'C',
    KIND_LOCK = 'L',
    KIND_MESSAGE = 'M',
    KIND_COUNTERS = 'P',
    KIND_QUEUE = 'Q',
    KIND_RECEIVER = 'R',
    KIND_TAKEN = 'T',
    KIND_WAITING = 'W',
};

enum alarm_kind {
    ALARM_LOCK = 1,     /* lock: 4 */
    ALARM_DISPATCH = 2, /* queue: 4 */
};

struct configuration {
    uint64_t version;
    uint32_t group;
    struct settings settings;
};

struct counters {
    uint64_t last_sequence, last_ticket;
    uint32_t last_lock;
    uint64_t size_bytes;
    uint64_t receivers;
};

struct queue {
    uint32_t number;
    uint64_t count; /* locked messages included, taken ones not */

    bool stirred; /* it may have a message for a waiting receiver */
    struct queue *next;
};

/* One step's view of the partition. */
struct partition {
    struct step *step;
    struct state *state;
    struct configuration configuration;
    struct counters counters;
    struct queue *queues;
    size_t grants_left;
};

enum message_state {
    MESSAGE_AVAILABLE = 0,
    MESSAGE_LOCKED = 1,
    MESSAGE_TAKEN = 2, /* by a receive-and-delete: gone for all to see, but the gateway may yet give it back */
};

struct message {
    uint32_t queue;
    uint64_t sequence;
    enum message_state state;
    uint64_t body;
    uint64_t body_size;
    uint64_t enqueued_ms;
    uint32_t failed_deliveries;
    struct bytes amendments;
};

struct lock {
    uint32_t number;
    uint64_t secret;
    uint32_t queue;
    uint64_t sequence;
    uint64_t until_ms; /* 0 for a taken message */
    uint32_t taker;    /* the registration that has taken it, or 0 */
};

struct receiver_record {
    uint32_t registration;
    uint64_t id;
    uint32_t queue;
    bool deletes;
    uint64_t granted, granted_bytes;
    uint64_t limit, limit_bytes;
    uint64_t ticket; /* 0 unless it is in line */
};

static inline uint64_t setting(const struct partition *partition, enum setting_id id)
{
    return partition->configuration.settings.values[id];
}

static inline uint64_t partition_now_ms(const struct partition *partition)
{
    return step_now_ms(partition->step);
}

static inline struct key queue_key(enum record_kind kind, uint32_t queue)
{
    return key_add_u32(key_of((uint8_t)kind), queue);
}

static inline struct key registration_records(enum record_kind kind, uint32_t registration)
{
    return key_add_u32(key_of((uint8_t)kind), registration);
}

/* Of a key made of a kind, four bytes and a number. */
static inline uint64_t key_number(const struct key *key)
{
    return load_u64(key->bytes + 5);
}

void configuration_write(struct buffer *buffer, const struct configuration *configuration);
void configuration_read(struct reader *reader, struct configuration *configuration);
struct configuration configuration_load(struct state *state);

void partition_load(struct partition *partition, struct step *step);
void partition_save(struct partition *partition);
/* Changes to it are saved with the step. */
struct queue *partition_queue(struct partition *partition, uint32_t number);

/* A `load` of what must be there stops the process if it is not; a `find` returns false. */
struct message message_load(struct partition *partition, uint32_t queue, uint64_t sequence);
/* The first at or after `sequence`. */
bool message_seek(struct partition *partition, uint32_t queue, uint64_t sequence, struct message *message);
void message_save(struct partition *partition, const struct message *message);
void message_erase(struct partition *partition, const struct message *message);

bool lock_find(struct partition *partition, uint32_t number, struct lock *lock);
void lock_save(struct partition *partition, const struct lock *lock);
void lock_erase(struct partition *partition, const struct lock *lock);

/* The registration's first receiver with this id or a higher one. */
bool receiver_seek(struct partition *partition, uint32_t registration, uint64_t id, struct receiver_record *receiver);
bool receiver_find(struct partition *partition, uint32_t registration, uint64_t id, struct receiver_record *receiver);
void receiver_save(struct partition *partition, const struct receiver_record *receiver);
void receiver_erase(struct partition *partition, const struct receiver_record *receiver);
