#include "broker/model/quotas.h"

#define ROW(name_, flag_, help_, ...) {.name = name_, .flag = flag_, .help = help_, __VA_ARGS__}
#define QUOTA(name, flag, help, standard, maximum) ROW(name, flag, help, SETTING_NUMBER, standard, 1, maximum)
#define OPTIONAL(name, flag, help, maximum) ROW(name, flag, help, SETTING_NUMBER, 0, 0, maximum)

enum { SECOND_MS = 1000, MINUTE_MS = 60 * SECOND_MS, DAY_MS = 24 * 60 * MINUTE_MS };

static const char *const TIER_NAMES[] = {"shared", "standard", "premium"};

const struct setting QUOTAS[QUOTA_COUNT] = {
    [QUOTA_ENTITIES] = QUOTA("max_entities", "max-entities", "queues, topics and relays", 10000, INT32_MAX),
    [QUOTA_PARTITIONED_ENTITIES] =
        QUOTA("max_partitioned_entities", "max-partitioned-entities", "partitioned queues and topics", 100, INT32_MAX),
    [QUOTA_ENTITY_SIZE_MB] =
        QUOTA("max_entity_size_mb", "max-entity-size-mb", "what an entity's size can be set to", 81920, INT32_MAX),
    [QUOTA_SUBSCRIPTIONS] = QUOTA("max_subscriptions", "max-subscriptions", "subscriptions of a topic", 2000, 100000),
    [QUOTA_SQL_FILTERS] = QUOTA("max_sql_filters", "max-sql-filters", "SQL filters in a topic", 2000, 100000),
    [QUOTA_CORRELATION_FILTERS] =
        QUOTA("max_correlation_filters", "max-correlation-filters", "correlation filters in a topic", 100000, 500000),
    [QUOTA_RECEIVERS] = QUOTA("max_receivers", "max-receivers", "open receivers of a queue or topic", 5000, 100000),
    [QUOTA_SESSION_STATES] =
        QUOTA("max_session_states", "max-session-states", "sessions with a state in a partition", 1000000, INT32_MAX),
    [QUOTA_TRANSACTION_MESSAGES] = QUOTA("max_transaction_messages", "max-transaction-messages",
                                         "messages sent in one transaction", 100, BATCH_MESSAGES_MAX),
    [QUOTA_TIER] = ROW("tier", "tier", "shared, standard or premium", SETTING_CHOICE, TIER_SHARED, TIER_SHARED,
                       TIER_PREMIUM, .choices = TIER_NAMES),
    [QUOTA_UNITS] = OPTIONAL("messaging_units", "messaging-units", "1, 2, 4, 8 or 16 make it Premium", UNITS_MAX),
    [QUOTA_AUTOSCALE_MIN] = OPTIONAL("autoscale_min", "autoscale-min", "the fewest units of autoscale", UNITS_MAX),
    [QUOTA_AUTOSCALE_MAX] =
        OPTIONAL("autoscale_max", "autoscale-max", "the most units of autoscale; 0 turns it off", UNITS_MAX),
    [QUOTA_AUTOSCALE_WINDOW] =
        ROW("autoscale_window_ms", "autoscale-window", "how long use must be high or low before autoscale takes a step",
            SETTING_DURATION, MINUTE_MS, SECOND_MS, DAY_MS),
    [QUOTA_AUTOSCALE_COOL_DOWN] =
        ROW("autoscale_cool_down_ms", "autoscale-cool-down", "the least time between the steps of autoscale",
            SETTING_DURATION, (uint64_t)5 * MINUTE_MS, SECOND_MS, DAY_MS),
    [QUOTA_STORAGE_MB] =
        OPTIONAL("max_storage_mb", "max-storage-mb", "megabytes of all its messages; 0 for no limit", INT32_MAX),
    [QUOTA_CONNECTIONS] =
        OPTIONAL("max_connections", "max-connections", "connections to all nodes together; 0 for no limit", INT32_MAX),
    [QUOTA_MESSAGE_KB] =
        QUOTA("max_message_kb", "max-message-kb", "kilobytes in the largest message of any entity", 102400, 102400),
    [QUOTA_BUFFERED_MB] = OPTIONAL("max_buffered_mb", "max-buffered-mb",
                                   "megabytes of messages in transit; 0 leaves it to the tier", INT32_MAX),
};

void quotas_init(struct quotas *quotas)
{
    *quotas = (struct quotas){0};
    for (size_t id = 0; id < QUOTA_COUNT; id++)
        quotas->values[id] = QUOTAS[id].standard;
}

static size_t text_place(enum quota_id id)
{
    size_t place = 0;
    for (size_t earlier = 0; earlier < id; earlier++)
        place += QUOTAS[earlier].type == SETTING_TEXT;
    CHECK(place < QUOTA_TEXTS_MAX && QUOTAS[id].maximum <= QUOTA_TEXT_BYTES_MAX);
    return place;
}

struct bytes quotas_text(const struct quotas *quotas, enum quota_id id)
{
    return bytes_of(quotas->texts[text_place(id)], MIN(quotas->values[id], (uint64_t)QUOTA_TEXT_BYTES_MAX));
}

void quotas_set_text(struct quotas *quotas, enum quota_id id, struct bytes text)
{
    quotas->values[id] = text.size;
    bytes_copy(quotas->texts[text_place(id)], bytes_of(text.data, MIN(text.size, (size_t)QUOTA_TEXT_BYTES_MAX)));
}

static bool has(uint64_t given, enum quota_id id)
{
    return (given >> id & 1) != 0;
}

static void imply(struct quotas *quotas, uint64_t given, enum quota_id id, uint64_t value)
{
    if (!has(given, id))
        quotas->values[id] = value;
}

void quotas_complete(struct quotas *quotas, uint64_t given)
{
    const uint64_t *values = quotas->values;
    if ((has(given, QUOTA_UNITS) && values[QUOTA_UNITS] > 0) ||
        (has(given, QUOTA_AUTOSCALE_MAX) && values[QUOTA_AUTOSCALE_MAX] > 0))
        imply(quotas, given, QUOTA_TIER, TIER_PREMIUM);
    else if (has(given, QUOTA_UNITS) && values[QUOTA_TIER] == TIER_PREMIUM)
        imply(quotas, given, QUOTA_TIER, TIER_SHARED);

    bool premium = values[QUOTA_TIER] == TIER_PREMIUM;
    if (!premium)
        imply(quotas, given, QUOTA_AUTOSCALE_MAX, 0);
    uint64_t most = values[QUOTA_AUTOSCALE_MAX];
    imply(quotas, given, QUOTA_AUTOSCALE_MIN, most > 0 ? MAX(values[QUOTA_AUTOSCALE_MIN], 1) : 0);
    uint64_t units = MAX(values[QUOTA_UNITS], MAX(values[QUOTA_AUTOSCALE_MIN], 1));
    imply(quotas, given, QUOTA_UNITS, !premium ? 0 : most > 0 ? MIN(units, most) : units);
}

static enum status check_tier(const uint64_t *values, struct error *error)
{
    uint64_t units = values[QUOTA_UNITS], least = values[QUOTA_AUTOSCALE_MIN], most = values[QUOTA_AUTOSCALE_MAX];
    if (values[QUOTA_TIER] != TIER_PREMIUM && (units > 0 || most > 0))
        return error_set(error, RB_INVALID, "only the tier premium has messaging units");
    if (values[QUOTA_TIER] == TIER_PREMIUM && units == 0)
        return error_set(error, RB_INVALID, "the tier premium needs at least one messaging unit");
    if ((least > 0) != (most > 0) || least > most)
        return error_set(error, RB_INVALID, "autoscale-min must be from 1 to autoscale-max, or both must be 0");
    if (most > 0 && (units < least || units > most))
        return error_set(error, RB_INVALID,
                         "messaging-units is %" PRIu64 ", but autoscale keeps it from %" PRIu64 " to %" PRIu64, units,
                         least, most);
    return RB_OK;
}

enum status quotas_check(const struct quotas *quotas, struct error *error)
{
    for (enum quota_id id = 0; id < QUOTA_COUNT; id++) {
        uint64_t value = quotas->values[id];
        bool counts_units = id == QUOTA_UNITS || id == QUOTA_AUTOSCALE_MIN || id == QUOTA_AUTOSCALE_MAX;
        if (counts_units && (value > UNITS_MAX || (value > 0 && !powerof2(value))))
            return error_set(error, RB_INVALID, "%s is %" PRIu64 ", but must be 1, 2, 4, 8 or 16", QUOTAS[id].flag,
                             value);
        if (setting_check(&QUOTAS[id], value, error) != RB_OK)
            return error->code;
    }
    return check_tier(quotas->values, error);
}

uint64_t quotas_message_kb(const struct quotas *quotas, const struct settings *settings)
{
    uint64_t limit_kb = MIN(quotas->values[QUOTA_MESSAGE_KB], settings->values[SETTING_MAX_MESSAGE_SIZE_KB]);
    return quotas->values[QUOTA_TIER] == TIER_STANDARD ? MIN(limit_kb, (uint64_t)STANDARD_MESSAGE_KB) : limit_kb;
}

/* count | value or sized text, in the order of the ids */
void quotas_write(struct buffer *buffer, const struct quotas *quotas)
{
    buffer_put_varint(buffer, QUOTA_COUNT);
    for (enum quota_id id = 0; id < QUOTA_COUNT; id++) {
        if (QUOTAS[id].type == SETTING_TEXT)
            buffer_put_sized(buffer, quotas_text(quotas, id));
        else
            buffer_put_varint(buffer, quotas->values[id]);
    }
}

void quotas_read(struct reader *reader, struct quotas *quotas)
{
    uint64_t count = reader_varint(reader);
    if (count > QUOTA_COUNT)
        reader_fail(reader);
    quotas_init(quotas);
    for (enum quota_id id = 0; id < count && !reader->failed; id++) {
        if (QUOTAS[id].type == SETTING_TEXT)
            quotas_set_text(quotas, id, reader_sized(reader));
        else
            quotas->values[id] = reader_varint(reader);
    }
}
