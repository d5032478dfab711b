/* A namespace's limits. They start at Azure's, and the operator can change each. */
#pragma once

#include "broker/model/settings.h"

/* The numbers are stored: add at the end, never renumber. */
enum quota_id {
    QUOTA_ENTITIES,
    QUOTA_PARTITIONED_ENTITIES,
    QUOTA_ENTITY_SIZE_MB,
    QUOTA_SUBSCRIPTIONS,
    QUOTA_SQL_FILTERS,
    QUOTA_CORRELATION_FILTERS,
    QUOTA_RECEIVERS,
    QUOTA_SESSION_STATES,
    QUOTA_TRANSACTION_MESSAGES,
    QUOTA_COUNT,
};

/* Described like settings; all are numbers. */
extern const struct setting QUOTAS[QUOTA_COUNT];

struct quotas {
    uint64_t values[QUOTA_COUNT];
};

void quotas_init(struct quotas *quotas);
enum status quotas_check(const struct quotas *quotas, struct error *error);
void quotas_write(struct buffer *buffer, const struct quotas *quotas);
void quotas_read(struct reader *reader, struct quotas *quotas);
