#include "broker/partition/description.h"

#include "broker/machine/standing.h"
#include "broker/partition/fates.h"
#include "broker/partition/purge.h"
#include "broker/partition/receivers.h"
#include "broker/partition/revival.h"
#include "broker/partition/routing.h"
#include "broker/partition/sessions.h"
#include "broker/partition/sweeps.h"

static void save_policy(struct partition *partition, struct lane *lane)
{
    struct buffer *value = state_scratch(partition->state);
    policy_write(value, &lane->policy);
    state_put(partition->state, key_under(KIND_POLICY, lane->number), buffer_bytes(value));
}

static bool is_deleted(const struct partition *partition, const struct lane *lane)
{
    return lane->exists
               ? lane->policy.deleted
               : partition->configuration.version != 0 && lane->number <= partition->configuration.last_subscription;
}

static bool is_idle(struct partition *partition, const struct lane *lane)
{
    struct key key;
    uint64_t idle_from_ms =
        saturating_add(lane_accessed_ms(partition, lane), lane_setting(lane, SETTING_AUTO_DELETE_ON_IDLE));
    if (idle_from_ms > partition_now_ms(partition) || lane->scheduled > 0 || lane->transferring > 0)
        return false;
    return lane->number != 0 || !first_under(partition, key_of(KIND_OUTBOX), &key, NULL);
}

static bool seal_holds(struct partition *partition, const struct lane *lane)
{
    return lane->policy.sealed == SEAL_IF_IDLE ? is_idle(partition, lane) : lane->receivers == 0;
}

static void set_lane(struct partition *partition, struct reader *reader)
{
    struct lane *lane = partition_lane(partition, reader_varint32(reader));
    struct reader policy = reader_of(reader_sized(reader));
    if (is_deleted(partition, lane))
        return;
    uint64_t dead_letter_target = lane->policy.forward_dead_letters.entity;
    enum seal earlier = lane->policy.sealed;
    policy_read(&policy, &lane->policy);
    if (lane->policy.sealed != earlier && !seal_holds(partition, lane))
        lane->policy.sealed = SEAL_NONE;
    if (lane->policy.forward_dead_letters.entity != dead_letter_target && lane->counts[SUBQUEUE_DEAD_LETTER] > 0)
        fate_plan_dead_letter_sweep(partition, lane->number, 0);
    lane->exists = true;
    save_policy(partition, lane);
    stir_queue(partition, queue_of(lane->number, SUBQUEUE_MAIN)); /* It may have begun to forward. */
}

static void add_rule(struct partition *partition, struct reader *reader)
{
    struct lane *lane = partition_lane(partition, reader_varint32(reader));
    uint64_t id = reader_varint(reader);
    struct bytes stored = reader_sized(reader);
    if (lane->exists && !lane->policy.deleted)
        routing_add_rule(partition, lane->number, id, stored);
}

/* Tells whether numbers, asked for in rising order, are in a list that is in that order too. */
struct survivors {
    struct reader *reader;
    uint64_t left, current;
};

static bool survives(struct survivors *survivors, uint64_t number)
{
    for (; survivors->current < number && survivors->left > 0; survivors->left--)
        survivors->current = reader_varint(survivors->reader);
    return survivors->current == number;
}

static void keep_rules(struct partition *partition, uint32_t lane, uint64_t version, struct survivors *survivors)
{
    struct key prefix = key_under(KIND_RULE, lane);
    struct bytes value;
    for (struct key key = prefix; state_seek(partition->state, &key, prefix, &value) && key_number(&key) <= version;
         key = key_successor(key))
        if (!survives(survivors, key_number(&key)))
            routing_remove_rule(partition, lane, key_number(&key));
    survives(survivors, UINT64_MAX);
}

/* Behind the alarms that are due already, since a purge can use up one tick after another. */
static void purge_later(struct partition *partition, uint32_t lane)
{
    alarm_set(partition->step, partition_now_ms(partition), key_add_u32(key_of(ALARM_PURGE), lane));
}

static void delete_lane(struct partition *partition, struct lane *lane)
{
    lane->policy.deleted = true;
    save_policy(partition, lane);
    keep_rules(partition, lane->number, UINT64_MAX, &(struct survivors){0});
    sweeps_forget(partition, lane->number);
    purge_later(partition, lane->number);
}

static void keep_lanes(struct partition *partition, uint32_t last, struct survivors *survivors)
{
    struct bytes policy;
    for (struct key key = key_under(KIND_POLICY, 1);
         state_seek(partition->state, &key, key_of(KIND_POLICY), &policy) && key_owner(&key) <= last;
         key = key_successor(key))
        if (!survives(survivors, key_owner(&key)) && !partition_lane(partition, key_owner(&key))->policy.deleted)
            delete_lane(partition, partition_lane(partition, key_owner(&key)));
    survives(survivors, UINT64_MAX);
}

static void set_entity(struct partition *partition, uint64_t version, struct reader *reader)
{
    struct configuration *configuration = &partition->configuration;
    /* One that was restored has its group already, and the secret under which its digests were made. */
    for (size_t at = 0; configuration->group == 0 && at < sizeof configuration->secret; at += 8)
        store_u64(configuration->secret + at, step_random(partition->step));
    configuration->version = version;
    configuration->group = reader_varint32(reader);
    configuration->index = reader_varint32(reader);
    configuration->kind = entity_kind_read(reader);
    configuration->last_subscription = reader_varint32(reader);
    quotas_read(reader, &configuration->quotas);
    configuration_save(partition);
    state_delete(partition->state, key_of(KIND_LOADING));
}

/* A leader whose copy of the catalog is behind may propose a description that is older than the one in force. */
void description_apply(struct partition *partition, struct reader *reader)
{
    uint64_t base = reader_varint(reader), version = reader_varint(reader);
    if (version <= partition->configuration.version)
        return;
    CHECK(base <= partition->configuration.version);
    step_add_cause(partition->step, (struct cause){CAUSE_CATALOG, 0, version});
    while (reader_has_more(reader)) {
        uint8_t item = reader_u8(reader);
        if (item == ITEM_LANE) {
            set_lane(partition, reader);
        } else if (item == ITEM_RULE) {
            add_rule(partition, reader);
        } else if (item == ITEM_ENTITY) {
            set_entity(partition, version, reader);
        } else if (item == ITEM_SUCCESSION) {
            reader_varint(reader);
            revival_start_sequences_late(partition);
        } else {
            uint32_t lane = reader_varint32(reader);
            struct survivors survivors = {reader, reader_varint(reader), 0};
            if (item == ITEM_RULES_LEFT)
                keep_rules(partition, lane, version, &survivors);
            else
                keep_lanes(partition, lane, &survivors);
        }
    }
    CHECK(!reader->failed);
    receivers_review(partition);
}

/* A session without messages, receiver or state is not saved. */
static bool purge_sessions(struct partition *partition, uint32_t lane)
{
    struct key prefix = key_under(KIND_SESSION, lane);
    struct bytes value;
    for (struct key key = prefix; state_seek(partition->state, &key, prefix, &value); key = key_successor(key)) {
        if (step_is_tired(partition->step))
            return false;
        struct reader digest = key_fields(&key, prefix);
        session_clear_state(partition, session_of_digest(partition, lane, &digest));
        state_delete(partition->state, key);
    }
    return true;
}

void description_purge_lane(struct partition *partition, uint32_t number)
{
    if (!purge_below(partition, number, UINT64_MAX) || !purge_sessions(partition, number)) {
        purge_later(partition, number);
        return;
    }
    partition_lane(partition, number)->exists = false;
    state_delete(partition->state, key_under(KIND_POLICY, number));
    state_delete(partition->state, key_under(KIND_LANE, number));
}
