#include "broker/partition/partition.h"

#include "broker/partition/locks.h"
#include "broker/partition/messages.h"
#include "broker/partition/receivers.h"

uint64_t partition_configured_version(struct state *state)
{
    return configuration_load(state).version;
}

void partition_write_configuration(struct buffer *command, const struct entity *entity, uint32_t group)
{
    configuration_write(command, &(struct configuration){entity->version, group, entity->settings});
}

static void begin(struct step *step)
{
    struct partition *partition = step->scratch = state_allocate(step->state, sizeof *partition);
    partition_load(partition, step);
    partition->grants_left = GRANTS_PER_COMMAND;
}

static void end(struct step *step)
{
    receivers_dispatch(step->scratch);
    partition_save(step->scratch);
}

/* A leader whose copy of the catalog is behind may propose settings that are older than those in force. */
static void configure(struct step *step, struct reader *reader)
{
    struct partition *partition = step->scratch;
    struct bytes encoded = reader->rest;
    struct configuration configuration;
    configuration_read(reader, &configuration);
    CHECK(reader_finished(reader));
    if (configuration.version <= partition->configuration.version)
        return;
    partition->configuration = configuration;
    state_put(step->state, key_of(KIND_CONFIGURATION), encoded);
}

static enum status inspect(struct partition *partition, struct reader *reader, struct error *error)
{
    if (!reader_finished(reader))
        return error_set(error, RB_PROTOCOL, "the inspection is malformed");
    struct entity_counts counts = {.active = partition_queue(partition, SUBQUEUE_MAIN)->count,
                                   .size_bytes = partition->counters.size_bytes};
    counts.dead_lettered = partition_queue(partition, SUBQUEUE_DEAD_LETTER)->count;
    struct buffer *result = state_scratch(partition->state);
    buffer_put_varint(result, partition->configuration.version);
    entity_counts_write(result, &counts);
    step_answer(partition->step, buffer_bytes(result));
    return RB_OK;
}

static enum status request(struct step *step, uint8_t operation, struct reader *reader, struct error *error)
{
    static enum status (*const operations[])(struct partition *, struct reader *, struct error *) = {
        [OPERATION_SEND] = messages_send,      [OPERATION_SETTLE] = locks_settle,   [OPERATION_RENEW] = locks_renew,
        [OPERATION_PEEK] = messages_peek,      [OPERATION_INSPECT] = inspect,       [OPERATION_OPEN] = receivers_open,
        [OPERATION_CREDIT] = receivers_credit, [OPERATION_DRAIN] = receivers_drain, [OPERATION_CLOSE] = receivers_close,
    };
    struct partition *partition = step->scratch;
    if (operation >= ARRAY_LENGTH(operations))
        return error_set(error, RB_UNSUPPORTED, "operation %d is not known", operation);
    if (partition->configuration.version == 0)
        return error_set(error, RB_BUSY, "the entity is still being created");
    return operations[operation](partition, reader, error);
}

static void ring(struct step *step, uint8_t kind, struct reader *subject)
{
    struct partition *partition = step->scratch;
    switch ((enum alarm_kind)kind) {
    case ALARM_LOCK:
        lock_expire(partition, reader_u32(subject));
        break;
    case ALARM_DISPATCH:
        partition_queue(partition, reader_u32(subject))->stirred = true;
        break;
    }
}

static void gateway_returned(struct step *step, uint32_t registration)
{
    receivers_resume(step->scratch, registration);
}

/* Its peek-locks stay: their holders can settle them through another node. */
static bool gateway_ended(struct step *step, uint32_t registration)
{
    return receivers_forget(step->scratch, registration) && locks_forget_taker(step->scratch, registration);
}

const struct machine_class PARTITION_MACHINE = {begin, request, configure, ring, gateway_returned, gateway_ended, end};
