/* What an option means to the commands for which its line in OPTIONS would be wrong. NULL leaves that line. */
#pragma once

#include "broker/cli/invocation.h"

typedef const char *const option_helps[OPTION_COUNT];

extern option_helps INIT_HELPS, DEV_HELPS, RENEW_HELPS, NAMESPACE_HELPS;
extern option_helps CONTENT_HELPS, PEEK_HELPS, TAIL_HELPS, RECEIVE_HELPS, SWEEP_HELPS, REPLACE_HELPS;
extern option_helps KEY_HELPS, ROLE_HELPS, WEBHOOK_HELPS, RESTORE_HELPS, MIGRATE_HELPS;
extern option_helps PAIR_HELPS, PROMOTE_HELPS, UNPAIR_HELPS, DRILL_HELPS;
extern option_helps FAULT_RUN_HELPS, BENCH_HELPS;
