/* Azure's names for what we store. */
#pragma once

#include "broker/admin/target.h"

extern const char *const DESCRIPTION_ELEMENTS[TARGET_RULE + 1];
extern const char *const SETTING_ELEMENTS[SETTING_COUNT];
extern const char *const STATUS_WORDS[STATUS_DISABLED + 1];
extern const char *const FILTER_TYPES[FILTER_CORRELATION + 1];
extern const char *const CORRELATION_ELEMENTS[CORRELATION_FIELD_COUNT];
extern const char *const KEY_ELEMENTS[2];
