/* What became of each message of a run. In a file, it lets one process check what another sent. */
#pragma once

#include "bench/load/options.h"

/* Each copy has a bit of its own, from LEDGER_ARRIVED up. */
enum { LEDGER_ACCEPTED = 1, LEDGER_REFUSED = 2, LEDGER_ARRIVED = 4 };

struct ledger {
    int64_t run;     /* tells this run's messages from those that an earlier one left behind */
    int64_t missing; /* copies of accepted messages that have not arrived */
    uint16_t fates[MESSAGES_MAX];
};

/* With a NULL `path` the ledger lives in memory. It lasts as long as the process. */
struct ledger *ledger_map(const char *path, bool starts_run);

/* Each returns false, and changes nothing, if the same was recorded before. */
bool ledger_record_outcome(struct ledger *ledger, int64_t number, bool accepted, size_t copies);
bool ledger_record_arrival(struct ledger *ledger, int64_t number, size_t copy);
