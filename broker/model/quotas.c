#include "broker/model/quotas.h"

#include "broker/filter/rule.h"

#define QUOTA(name, flag, help, standard, maximum) {name, flag, help, SETTING_NUMBER, standard, 1, maximum, 0, false}

const struct setting QUOTAS[QUOTA_COUNT] = {
    [QUOTA_ENTITIES] = QUOTA("max_entities", "max-entities", "queues and topics", 10000, INT32_MAX),
    [QUOTA_PARTITIONED_ENTITIES] =
        QUOTA("max_partitioned_entities", "max-partitioned-entities", "of those, partitioned ones", 100, INT32_MAX),
    [QUOTA_ENTITY_SIZE_MB] =
        QUOTA("max_entity_size_mb", "max-entity-size-mb", "what an entity's size can be set to", 81920, INT32_MAX),
    [QUOTA_SUBSCRIPTIONS] = QUOTA("max_subscriptions", "max-subscriptions", "subscriptions of a topic", 2000, 100000),
    [QUOTA_SQL_FILTERS] =
        QUOTA("max_sql_filters", "max-sql-filters", "SQL filters in a topic", TOPIC_SQL_FILTERS_MAX, 100000),
    [QUOTA_CORRELATION_FILTERS] = QUOTA("max_correlation_filters", "max-correlation-filters",
                                        "correlation filters in a topic", TOPIC_CORRELATION_FILTERS_MAX, 500000),
    [QUOTA_RECEIVERS] = QUOTA("max_receivers", "max-receivers", "open receivers of a queue or topic", 5000, 100000),
    [QUOTA_SESSION_STATES] =
        QUOTA("max_session_states", "max-session-states", "sessions with a state in a partition", 1000000, INT32_MAX),
    [QUOTA_TRANSACTION_MESSAGES] = QUOTA("max_transaction_messages", "max-transaction-messages",
                                         "messages sent in one transaction", 100, BATCH_MESSAGES_MAX),
};

void quotas_init(struct quotas *quotas)
{
    for (size_t id = 0; id < QUOTA_COUNT; id++)
        quotas->values[id] = QUOTAS[id].standard;
}

enum status quotas_check(const struct quotas *quotas, struct error *error)
{
    for (size_t id = 0; id < QUOTA_COUNT; id++)
        if (setting_check(&QUOTAS[id], quotas->values[id], error) != RB_OK)
            return error->code;
    return RB_OK;
}

void quotas_write(struct buffer *buffer, const struct quotas *quotas)
{
    buffer_put_varint(buffer, QUOTA_COUNT);
    for (size_t id = 0; id < QUOTA_COUNT; id++)
        buffer_put_varint(buffer, quotas->values[id]);
}

void quotas_read(struct reader *reader, struct quotas *quotas)
{
    uint64_t count = reader_varint(reader);
    if (count > QUOTA_COUNT)
        reader_fail(reader);
    for (size_t id = 0; id < QUOTA_COUNT; id++)
        quotas->values[id] = id < count ? reader_varint(reader) : QUOTAS[id].standard;
}
