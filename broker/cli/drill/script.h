/* The steps of a drill. */
#pragma once

#include "broker/cli/drill/venue.h"

enum scenario { SCENARIO_PLANNED, SCENARIO_REGION_LOSS, SCENARIO_CUT_LINK, SCENARIO_COUNT };

extern const char *const SCENARIO_NAMES[SCENARIO_COUNT];

/* Each phase of plain traffic lasts `phase_ms`. It adds `steps`, `lags`, `max_lag_ms`, `duration_ms` and the ledger's
 * figures to the result, after a failure too, but then without `lost`. It leaves no fault in force. */
enum status script_play(const struct venue *venue, enum scenario scenario, uint64_t phase_ms, json_object *result,
                        struct error *error);
