#include "broker/filter/system.h"

#include "broker/model/message.h"

static const struct system_facts FACTS[SYSTEM_PROPERTY_COUNT] = {
    [SYSTEM_CORRELATION_ID] = {"CorrelationId", VALUE_STRING, SYSTEM_FILLS_GAP, AMENDED_CORRELATION_ID, 0},
    [SYSTEM_MESSAGE_ID] = {"MessageId", VALUE_STRING, SYSTEM_FILLS_GAP, AMENDED_MESSAGE_ID, ID_CHARACTERS_MAX},
    [SYSTEM_TO] = {"To", VALUE_STRING, SYSTEM_FILLS_GAP, AMENDED_TO, 0},
    [SYSTEM_REPLY_TO] = {"ReplyTo", VALUE_STRING, SYSTEM_FILLS_GAP, AMENDED_REPLY_TO, 0},
    [SYSTEM_LABEL] = {"Label", VALUE_STRING, SYSTEM_OVERWRITES, AMENDED_SUBJECT, 0},
    [SYSTEM_SESSION_ID] = {"SessionId", VALUE_STRING, SYSTEM_FILLS_GAP, AMENDED_SESSION_ID, ID_CHARACTERS_MAX},
    [SYSTEM_REPLY_TO_SESSION_ID] = {"ReplyToSessionId", VALUE_STRING, SYSTEM_FILLS_GAP, AMENDED_REPLY_TO_SESSION_ID,
                                    ID_CHARACTERS_MAX},
    [SYSTEM_CONTENT_TYPE] = {"ContentType", VALUE_STRING, SYSTEM_OVERWRITES, AMENDED_CONTENT_TYPE, 0},
    [SYSTEM_PARTITION_KEY] = {"PartitionKey", VALUE_STRING, SYSTEM_OVERWRITES, AMENDED_PARTITION_KEY,
                              ID_CHARACTERS_MAX},
    [SYSTEM_VIA_PARTITION_KEY] = {"ViaPartitionKey", VALUE_STRING, SYSTEM_OVERWRITES, AMENDED_VIA_PARTITION_KEY,
                                  ID_CHARACTERS_MAX},
    [SYSTEM_TIME_TO_LIVE] = {"TimeToLive", VALUE_TIME_SPAN, SYSTEM_OVERWRITES, AMENDED_TIME_TO_LIVE, 0},
    [SYSTEM_SCHEDULED_TIME] = {"ScheduledEnqueueTimeUtc", VALUE_DATE_TIME, SYSTEM_OVERWRITES, AMENDED_SCHEDULED_TIME,
                               0},
    [SYSTEM_FORCE_PERSISTENCE] = {"ForcePersistence", VALUE_BOOL, SYSTEM_OVERWRITES, AMENDED_NO_FIELD, 0},
    [SYSTEM_DEAD_LETTER_SOURCE] = {.name = "DeadLetterSource", .type = VALUE_STRING},
    [SYSTEM_ENQUEUED_TIME] = {.name = "EnqueuedTimeUtc", .type = VALUE_DATE_TIME},
    [SYSTEM_EXPIRES_AT] = {.name = "ExpiresAtUtc", .type = VALUE_DATE_TIME},
    [SYSTEM_LOCKED_UNTIL] = {.name = "LockedUntilUtc", .type = VALUE_DATE_TIME},
    [SYSTEM_LOCK_TOKEN] = {.name = "LockToken", .type = VALUE_GUID},
    [SYSTEM_STATE] = {.name = "State", .type = VALUE_STATE},
    [SYSTEM_DELIVERY_COUNT] = {.name = "DeliveryCount", .type = VALUE_INT},
    [SYSTEM_SEQUENCE_NUMBER] = {.name = "SequenceNumber", .type = VALUE_LONG},
    [SYSTEM_ENQUEUED_SEQUENCE_NUMBER] = {.name = "EnqueuedSequenceNumber", .type = VALUE_LONG},
    [SYSTEM_SIZE] = {.name = "Size", .type = VALUE_LONG},
};

const struct system_facts *system_facts(enum system_property property)
{
    return &FACTS[property];
}

enum system_property system_property_named(struct bytes name)
{
    enum system_property property = 0;
    while (property < SYSTEM_PROPERTY_COUNT && !bytes_equal_ignoring_case(name, bytes_of_text(FACTS[property].name)))
        property++;
    return property;
}
