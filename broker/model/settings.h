/* What an operator can set on an entity. One table describes every setting, and the stored form, the JSON API and
 * the command line's flags are all driven by it. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

enum entity_kind { ENTITY_QUEUE = 1 };

/* The numbers are stored: add at the end, never renumber. */
enum setting_id {
    SETTING_LOCK_DURATION,
    SETTING_MAX_DELIVERY_COUNT,
    SETTING_MAX_SIZE_MB,
    SETTING_MAX_MESSAGE_SIZE_KB,
    SETTING_COUNT,
};

enum setting_type {
    SETTING_NUMBER,
    SETTING_DURATION, /* milliseconds */
};

struct setting {
    const char *name; /* in JSON: "lock_duration_ms" */
    const char *flag; /* "lock-duration" */
    const char *help;
    enum setting_type type;
    uint64_t standard, minimum, maximum;
};

extern const struct setting SETTINGS[SETTING_COUNT];

struct settings {
    uint64_t values[SETTING_COUNT];
};

void settings_init(struct settings *settings);
/* RB_INVALID names the first setting that is out of range, and the range. */
enum status settings_check(const struct settings *settings, struct error *error);

void settings_write(struct buffer *buffer, const struct settings *settings);
/* A setting that is absent has its standard value. */
void settings_read(struct reader *reader, struct settings *settings);
