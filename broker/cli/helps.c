#include "broker/cli/helps.h"

option_helps INIT_HELPS = {[OPTION_DIR] = "the directory to write (default raftbus-cluster)",
                           [OPTION_ZONE] = "each host's zone, in order, with commas between"};

option_helps DEV_HELPS = {[OPTION_DIR] = "where data, keys and ports are kept from run to run (default .dev)",
                          [OPTION_LISTEN] = "for --emulator: one IP address to listen on (default: loopback)"};

option_helps RENEW_HELPS = {[OPTION_VALID_FOR] = "how long the new certificates last (default: as `init` was told)"};

option_helps NAMESPACE_HELPS = {[OPTION_CERTIFICATE] =
                                    "a certificate for its host name, followed by any intermediates"};

option_helps CONTENT_HELPS = {[OPTION_FIRST_FIELD] = "sets this field of the message"};

option_helps PEEK_HELPS = {[OPTION_HOW_MANY] = "at most so many (default 20)"};

option_helps TAIL_HELPS = {[OPTION_HOW_MANY] = "end after so many"};

option_helps RECEIVE_HELPS = {[OPTION_HOW_MANY] = "at most so many (default 1)",
                              [OPTION_STATE] = "active (the default), dead-lettered or transfer-dead-lettered",
                              [OPTION_SESSION_ID] = "the session to receive from (default: any that has messages)",
                              [OPTION_REASON] = "for --outcome dead-letter"};

option_helps SWEEP_HELPS = {[OPTION_TO] = "a queue or topic (default: back where it is from)",
                            [OPTION_RATE] = "at most so many messages a second"};

option_helps REPLACE_HELPS = {[OPTION_FILE] = "the rules, as `rule list --json` prints them"};

option_helps KEY_HELPS = {[OPTION_ENTITY] = "the keys of this queue, topic or relay, instead of the namespace's"};

option_helps ROLE_HELPS = {[OPTION_SUBJECT] = "the subject that holds the role"};

option_helps WEBHOOK_HELPS = {[OPTION_URL] = "the webhook's (required)",
                              [OPTION_ENTITY] = "only the events of this queue, topic or relay; may be repeated",
                              [OPTION_SUBSCRIPTION] = "only the events of this subscription; may be repeated"};

option_helps RESTORE_HELPS = {[OPTION_ENTITY] = "restore only this queue, topic or relay",
                              [OPTION_NAMESPACE] = "restore only this one (default: all; for --entity, the context's)"};

option_helps MIGRATE_HELPS = {[OPTION_CA] = "the CA of the source's certificate (default: the system's)",
                              [OPTION_ENTITY] = "move only this queue's or topic's messages; may be repeated"};

option_helps PAIR_HELPS = {[OPTION_UNCHECKED] = "do not check that clients can trust the secondary's certificate"};

option_helps PROMOTE_HELPS = {[OPTION_FORCE] = "do without the old primary, and without what it has not shipped"};

option_helps UNPAIR_HELPS = {[OPTION_FORCE] = "end it on this side alone"};

option_helps DRILL_HELPS = {[OPTION_DIR] = "where results are kept (default: `drills` beside the context file)",
                            [OPTION_MODE] =
                                "of the temporary namespace: sync, async or metadata (default: the pairing's, or sync)",
                            [OPTION_DURATION] = "of the traffic before, between and after the promotions (default 1s)"};

option_helps FAULT_RUN_HELPS = {[OPTION_PORT] = "the cluster's port, with the nodes' up to P+99 (default: free ones)",
                                [OPTION_NODES] = "1, 3, 5 or 7 (default 3)",
                                [OPTION_QUEUE] = "create this queue, with the settings above; may be repeated",
                                [OPTION_DURATION] = "for how long faults on nodes begin (default 1m)"};

option_helps BENCH_HELPS = {[OPTION_QUEUE] = "use this queue, which must be empty; may be repeated",
                            [OPTION_RATE] = "messages a second (default: no limit)"};
