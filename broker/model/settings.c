#include "broker/model/settings.h"

const struct setting SETTINGS[SETTING_COUNT] = {
    [SETTING_LOCK_DURATION] = {"lock_duration_ms", "lock-duration", "how long a receiver holds a message",
                               SETTING_DURATION, 60000, 5000, 300000},
    [SETTING_MAX_DELIVERY_COUNT] = {"max_delivery_count", "max-delivery-count",
                                    "failed deliveries after which a message is dead-lettered", SETTING_NUMBER, 10, 1,
                                    INT32_MAX},
    [SETTING_MAX_SIZE_MB] = {"max_size_mb", "max-size-mb", "stored megabytes at which sends are refused",
                             SETTING_NUMBER, 1024, 1, 81920},
    [SETTING_MAX_MESSAGE_SIZE_KB] = {"max_message_size_kb", "max-message-size-kb",
                                     "kilobytes in the largest message or batch", SETTING_NUMBER, 1024, 1, 1024},
};

void settings_init(struct settings *settings)
{
    for (size_t id = 0; id < SETTING_COUNT; id++)
        settings->values[id] = SETTINGS[id].standard;
}

enum status settings_check(const struct settings *settings, struct error *error)
{
    for (size_t id = 0; id < SETTING_COUNT; id++) {
        const struct setting *setting = &SETTINGS[id];
        const char *unit = setting->type == SETTING_DURATION ? " ms" : "";
        if (settings->values[id] < setting->minimum || settings->values[id] > setting->maximum)
            return error_set(error, RB_INVALID, "%s is %" PRIu64 "%s, but must be from %" PRIu64 " to %" PRIu64 "%s",
                             setting->flag, settings->values[id], unit, setting->minimum, setting->maximum, unit);
    }
    return RB_OK;
}

/* count | value, in the order of the ids */
void settings_write(struct buffer *buffer, const struct settings *settings)
{
    buffer_put_varint(buffer, SETTING_COUNT);
    for (size_t id = 0; id < SETTING_COUNT; id++)
        buffer_put_varint(buffer, settings->values[id]);
}

void settings_read(struct reader *reader, struct settings *settings)
{
    uint64_t count = reader_varint(reader);
    if (count > SETTING_COUNT)
        reader_fail(reader);
    for (size_t id = 0; id < SETTING_COUNT; id++)
        settings->values[id] = id < count ? reader_varint(reader) : SETTINGS[id].standard;
}
