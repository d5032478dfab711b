#include "broker/admin/atom/elements.h"

const char *const DESCRIPTION_ELEMENTS[TARGET_RULE + 1] = {
    [TARGET_NAMESPACE] = "NamespaceInfo", [TARGET_QUEUE] = "QueueDescription",
    [TARGET_TOPIC] = "TopicDescription",  [TARGET_SUBSCRIPTION] = "SubscriptionDescription",
    [TARGET_RULE] = "RuleDescription",
};

const char *const SETTING_ELEMENTS[SETTING_COUNT] = {
    [SETTING_LOCK_DURATION] = "LockDuration",
    [SETTING_MAX_DELIVERY_COUNT] = "MaxDeliveryCount",
    [SETTING_MAX_SIZE_MB] = "MaxSizeInMegabytes",
    [SETTING_MAX_MESSAGE_SIZE_KB] = "MaxMessageSizeInKilobytes",
    [SETTING_TIME_TO_LIVE] = "DefaultMessageTimeToLive",
    [SETTING_DEAD_LETTER_EXPIRED] = "DeadLetteringOnMessageExpiration",
    [SETTING_DEAD_LETTER_FILTER_ERRORS] = "DeadLetteringOnFilterEvaluationExceptions",
    [SETTING_REQUIRES_SESSION] = "RequiresSession",
    [SETTING_DUPLICATE_DETECTION] = "RequiresDuplicateDetection",
    [SETTING_DUPLICATE_WINDOW] = "DuplicateDetectionHistoryTimeWindow",
    [SETTING_PARTITIONS] = "EnablePartitioning",
    [SETTING_AUTO_DELETE_ON_IDLE] = "AutoDeleteOnIdle",
    [SETTING_STATUS] = "Status",
    [SETTING_FORWARD_TO] = "ForwardTo",
    [SETTING_FORWARD_DEAD_LETTERS_TO] = "ForwardDeadLetteredMessagesTo",
    [SETTING_USER_METADATA] = "UserMetadata",
    [SETTING_BATCHED_OPERATIONS] = "EnableBatchedOperations",
    [SETTING_EXPRESS] = "EnableExpress",
    [SETTING_SUPPORT_ORDERING] = "SupportOrdering",
};

const char *const STATUS_WORDS[STATUS_DISABLED + 1] = {"Active", "SendDisabled", "ReceiveDisabled", "Disabled"};

const char *const FILTER_TYPES[FILTER_CORRELATION + 1] = {"TrueFilter", "FalseFilter", "SqlFilter",
                                                          "CorrelationFilter"};

const char *const CORRELATION_ELEMENTS[CORRELATION_FIELD_COUNT] = {
    "CorrelationId", "MessageId", "To", "ReplyTo", "Label", "SessionId", "ReplyToSessionId", "ContentType"};

const char *const KEY_ELEMENTS[2] = {"PrimaryKey", "SecondaryKey"};
