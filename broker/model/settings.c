#include "broker/model/settings.h"

#include "broker/model/names.h"

enum {
    SENDABLE = ENTITY_QUEUE | ENTITY_TOPIC,
    RECEIVABLE = ENTITY_QUEUE | ENTITY_SUBSCRIPTION,
    ANY = SENDABLE | RECEIVABLE,
};

#define SECONDS UINT64_C(1000)
#define MINUTES (60 * SECONDS)
#define DAYS (24 * 60 * MINUTES)

const char *const STATUS_NAMES[] = {"active", "send-disabled", "receive-disabled", "disabled"};

/* clang-format off */
const struct setting SETTINGS[SETTING_COUNT] = {
    [SETTING_LOCK_DURATION] = {"lock_duration_ms", "lock-duration",
        "how long a receiver holds a message or session",
        SETTING_DURATION, MINUTES, 5 * SECONDS, 5 * MINUTES, RECEIVABLE, .fixed = false},
    [SETTING_MAX_DELIVERY_COUNT] = {"max_delivery_count", "max-delivery-count",
        "failed deliveries after which a message is dead-lettered",
        SETTING_NUMBER, 10, 1, INT32_MAX, RECEIVABLE, .fixed = false},
    [SETTING_MAX_SIZE_MB] = {"max_size_mb", "max-size-mb",
        "megabytes in a partition at which sends are refused",
        SETTING_NUMBER, 1024, 1, INT32_MAX, SENDABLE, .fixed = false},
    [SETTING_MAX_MESSAGE_SIZE_KB] = {"max_message_size_kb", "max-message-size-kb",
        "kilobytes in the largest message; a batch has at most 1024",
        SETTING_NUMBER, 1024, 1, 102400, SENDABLE, .fixed = false},
    [SETTING_TIME_TO_LIVE] = {"time_to_live_ms", "time-to-live",
        "the longest that a message lives",
        SETTING_DURATION, FOREVER, SECONDS, FOREVER, ANY, .fixed = false},
    [SETTING_DEAD_LETTER_EXPIRED] = {"dead_letter_expired", "dead-letter-expired",
        "dead-letter expired messages instead of dropping them",
        SETTING_BOOLEAN, false, false, true, RECEIVABLE, .fixed = false},
    [SETTING_DEAD_LETTER_FILTER_ERRORS] = {"dead_letter_filter_errors", "dead-letter-filter-errors",
        "dead-letter a message on which a rule fails",
        SETTING_BOOLEAN, true, false, true, ENTITY_SUBSCRIPTION, .fixed = false},
    [SETTING_REQUIRES_SESSION] = {"requires_session", "requires-session",
        "messages belong to sessions, each received in order by one receiver",
        SETTING_BOOLEAN, false, false, true, RECEIVABLE, .fixed = true},
    [SETTING_DUPLICATE_DETECTION] = {"duplicate_detection", "duplicate-detection",
        "drop a message whose id was seen within the window",
        SETTING_BOOLEAN, false, false, true, SENDABLE, .fixed = true},
    [SETTING_DUPLICATE_WINDOW] = {"duplicate_window_ms", "duplicate-window",
        "how long a message's id is remembered",
        SETTING_DURATION, 10 * MINUTES, 5 * SECONDS, 7 * DAYS, SENDABLE, .fixed = false},
    [SETTING_PARTITIONS] = {"partitions", "partitions",
        "Raft groups over which the messages are spread",
        SETTING_NUMBER, 1, 1, PARTITIONS_MAX, SENDABLE, .fixed = true},
    [SETTING_AUTO_DELETE_ON_IDLE] = {"auto_delete_on_idle_ms", "auto-delete-on-idle",
        "delete it, with its messages, once it has been unused for so long",
        SETTING_DURATION, FOREVER, 5 * MINUTES, FOREVER, ANY, .fixed = false},
    [SETTING_STATUS] = {"status", "status",
        "active, send-disabled, receive-disabled or disabled",
        SETTING_CHOICE, STATUS_ACTIVE, STATUS_ACTIVE, STATUS_DISABLED, ANY | ENTITY_RELAY, .choices = STATUS_NAMES},
    [SETTING_FORWARD_TO] = {"forward_to", "forward-to",
        "the queue or topic to which its messages move",
        SETTING_TEXT, 0, 0, ENTITY_NAME_LENGTH_MAX, RECEIVABLE, .fixed = false},
    [SETTING_FORWARD_DEAD_LETTERS_TO] = {"forward_dead_letters_to", "forward-dead-letters-to",
        "the queue or topic to which its dead letters move",
        SETTING_TEXT, 0, 0, ENTITY_NAME_LENGTH_MAX, RECEIVABLE, .fixed = false},
    [SETTING_USER_METADATA] = {"user_metadata", "user-metadata",
        "a note of your own",
        SETTING_TEXT, 0, 0, 1024, ANY | ENTITY_RELAY, .fixed = false},
    [SETTING_BATCHED_OPERATIONS] = {"batched_operations", "batched-operations",
        "Azure's EnableBatchedOperations, kept but without effect",
        SETTING_BOOLEAN, true, false, true, ANY, .fixed = false},
    [SETTING_EXPRESS] = {"express", "express",
        "Azure's EnableExpress, kept but without effect",
        SETTING_BOOLEAN, false, false, true, SENDABLE, .fixed = false},
    [SETTING_SUPPORT_ORDERING] = {"support_ordering", "support-ordering",
        "Azure's SupportOrdering, kept but without effect",
        SETTING_BOOLEAN, true, false, true, SENDABLE, .fixed = false},
    [SETTING_REQUIRES_CLIENT_AUTHORIZATION] = {"requires_client_authorization", "requires-client-authorization",
        "senders need a token; listeners always do",
        SETTING_BOOLEAN, true, false, true, ENTITY_RELAY, .fixed = false},
    [SETTING_MAX_LOCK_DURATION] = {"max_lock_duration_ms", "max-lock-duration",
        "the longest that lock-duration, or a receiver over REST, may ask for",
        SETTING_DURATION, 5 * MINUTES, 5 * MINUTES, 7 * DAYS, RECEIVABLE, .fixed = false},
    [SETTING_RETRY_DELAY] = {"retry_delay_ms", "retry-delay",
        "how long a message waits after its first failed delivery",
        SETTING_DURATION, 0, 0, 7 * DAYS, RECEIVABLE, .fixed = false},
    [SETTING_RETRY_FACTOR] = {"retry_factor", "retry-factor",
        "by how many times the retry delay grows with each further failure",
        SETTING_NUMBER, 2, 1, 100, RECEIVABLE, .fixed = false},
    [SETTING_MAX_RETRY_DELAY] = {"max_retry_delay_ms", "max-retry-delay",
        "the longest that the retry delay grows to",
        SETTING_DURATION, 60 * MINUTES, 1, 7 * DAYS, RECEIVABLE, .fixed = false},
};
/* clang-format on */

const char *entity_kind_name(enum entity_kind kind)
{
    return kind == ENTITY_QUEUE   ? "queue"
           : kind == ENTITY_TOPIC ? "topic"
           : kind == ENTITY_RELAY ? "relay"
                                  : "subscription";
}

void settings_init(struct settings *settings)
{
    *settings = (struct settings){0};
    for (size_t id = 0; id < SETTING_COUNT; id++)
        settings->values[id] = SETTINGS[id].standard;
}

enum status setting_check(const struct setting *setting, uint64_t value, struct error *error)
{
    const char *unit = setting->type == SETTING_DURATION ? " ms" : setting->type == SETTING_TEXT ? " characters" : "";
    if (value >= setting->minimum && value <= setting->maximum)
        return RB_OK;
    if (setting->maximum == FOREVER)
        return error_set(error, RB_INVALID, "%s is %" PRIu64 "%s, but must be at least %" PRIu64 "%s", setting->flag,
                         value, unit, setting->minimum, unit);
    return error_set(error, RB_INVALID, "%s is %" PRIu64 "%s, but must be from %" PRIu64 " to %" PRIu64 "%s",
                     setting->flag, value, unit, setting->minimum, setting->maximum, unit);
}

enum status settings_check_value(const struct settings *settings, enum setting_id id, uint64_t value,
                                 struct error *error)
{
    struct setting range = SETTINGS[id];
    if (id == SETTING_LOCK_DURATION)
        range.maximum = settings->values[SETTING_MAX_LOCK_DURATION];
    if (setting_check(&range, value, error) == RB_OK)
        return RB_OK;
    if (id != SETTING_LOCK_DURATION || value < range.minimum)
        return error->code;
    struct error cause = *error;
    return error_set(error, cause.code, "%s, unless %s is raised", cause.text,
                     SETTINGS[SETTING_MAX_LOCK_DURATION].flag);
}

uint64_t settings_retry_delay_ms(const struct settings *settings, uint32_t failed_deliveries)
{
    uint64_t delay_ms = settings->values[SETTING_RETRY_DELAY], factor = settings->values[SETTING_RETRY_FACTOR];
    uint64_t max_ms = settings->values[SETTING_MAX_RETRY_DELAY];
    for (; failed_deliveries > 1 && factor > 1 && delay_ms > 0 && delay_ms < max_ms; failed_deliveries--)
        delay_ms *= factor;
    return MIN(delay_ms, max_ms);
}

/* For a text, its length in characters. */
static uint64_t measure(const struct settings *settings, enum setting_id id)
{
    if (SETTINGS[id].type != SETTING_TEXT)
        return settings->values[id];
    struct bytes text = settings_text(settings, id);
    uint64_t characters = 0;
    for (size_t i = 0; i < text.size; i++)
        characters += (text.data[i] & 0xc0) != 0x80;
    return MAX(characters, text.size / 4);
}

static enum status check_exclusive(const struct settings *settings, enum setting_id a, enum setting_id b,
                                   struct error *error)
{
    if (measure(settings, a) != 0 && measure(settings, b) != 0)
        return error_set(error, RB_INVALID, "%s cannot be combined with %s", SETTINGS[a].flag, SETTINGS[b].flag);
    return RB_OK;
}

enum status settings_check(const struct settings *settings, enum entity_kind kind, struct error *error)
{
    const char *noun = entity_kind_name(kind);
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        if (!(SETTINGS[id].kinds & kind) && measure(settings, id) != SETTINGS[id].standard)
            return error_set(error, RB_INVALID, "a %s has no %s", noun, SETTINGS[id].flag);
        if (settings_check_value(settings, id, measure(settings, id), error) != RB_OK)
            return error->code;
    }
    if (settings->values[SETTING_RETRY_DELAY] > settings->values[SETTING_MAX_RETRY_DELAY])
        return error_set(error, RB_INVALID, "%s is longer than %s: raise that too", SETTINGS[SETTING_RETRY_DELAY].flag,
                         SETTINGS[SETTING_MAX_RETRY_DELAY].flag);
    uint64_t status = settings->values[SETTING_STATUS];
    if ((kind == ENTITY_TOPIC && status == STATUS_RECEIVE_DISABLED) ||
        (kind == ENTITY_SUBSCRIPTION && status == STATUS_SEND_DISABLED))
        return error_set(error, RB_INVALID, "a %s cannot have the status %s", noun, STATUS_NAMES[status]);
    if (check_exclusive(settings, SETTING_REQUIRES_SESSION, SETTING_FORWARD_TO, error) != RB_OK)
        return error->code;
    return check_exclusive(settings, SETTING_DUPLICATE_DETECTION, SETTING_EXPRESS, error);
}

enum status settings_check_update(const struct settings *before, const struct settings *after, struct error *error)
{
    for (size_t id = 0; id < SETTING_COUNT; id++)
        if (SETTINGS[id].fixed && before->values[id] != after->values[id])
            return error_set(error, RB_INVALID, "%s cannot be changed once the entity exists", SETTINGS[id].flag);
    return RB_OK;
}

enum status settings_check_use(const struct settings *settings, enum entity_kind kind, enum subqueue subqueue,
                               enum use use, struct error *error)
{
    bool main = subqueue == SUBQUEUE_MAIN;
    uint64_t status = settings->values[SETTING_STATUS];
    if (use == USE_SEND) {
        if (!main || kind == ENTITY_SUBSCRIPTION)
            return error_set(error, RB_NOT_ALLOWED, "messages cannot be sent to a %s",
                             main ? "subscription" : "dead-letter queue");
        return status & STATUS_SEND_DISABLED
                   ? error_set(error, RB_DISABLED, "The messaging entity is disabled for sending.")
                   : RB_OK;
    }
    if (kind == ENTITY_TOPIC && subqueue != SUBQUEUE_TRANSFER_DEAD_LETTER)
        return error_set(error, RB_NOT_ALLOWED, "a topic's messages are received from its subscriptions");
    if (status & STATUS_RECEIVE_DISABLED)
        return error_set(error, RB_DISABLED, "The messaging entity is disabled for receiving.");
    if (main && settings_text(settings, SETTING_FORWARD_TO).size > 0)
        return error_set(error, RB_NOT_ALLOWED,
                         "Cannot create a message receiver on an entity with auto-forwarding enabled.");
    bool has_sessions = main && settings->values[SETTING_REQUIRES_SESSION];
    if (has_sessions != (use == USE_RECEIVE_SESSION))
        return error_set(error, RB_NOT_ALLOWED, "%s",
                         has_sessions ? "the entity requires sessions, so a receiver must accept one"
                                      : "the entity has no sessions, so a receiver cannot accept one");
    return RB_OK;
}

/* count | value or sized text, in the order of the ids. A value has 1 added, so that FOREVER takes one byte. */
void settings_write(struct buffer *buffer, const struct settings *settings)
{
    buffer_put_varint(buffer, SETTING_COUNT);
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        if (SETTINGS[id].type == SETTING_TEXT)
            buffer_put_sized(buffer, settings_text(settings, id));
        else
            buffer_put_varint(buffer, settings->values[id] + 1);
    }
}

enum entity_kind entity_kind_read(struct reader *reader)
{
    uint8_t kind = reader_u8(reader);
    if (kind == ENTITY_QUEUE || kind == ENTITY_TOPIC || kind == ENTITY_RELAY)
        return kind;
    reader_fail(reader);
    return ENTITY_QUEUE;
}

void settings_read(struct reader *reader, struct settings *settings)
{
    uint64_t count = reader_varint(reader);
    if (count > SETTING_COUNT)
        reader_fail(reader);
    settings_init(settings);
    for (enum setting_id id = 0; id < count && !reader->failed; id++) {
        if (SETTINGS[id].type == SETTING_TEXT)
            settings_set_text(settings, id, reader_sized(reader));
        else
            settings->values[id] = reader_varint(reader) - 1;
    }
}
