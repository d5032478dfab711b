/* What a run has exercised. A run of many seeds in which one of these never happened proves too little, and fails. */
#pragma once

#include "base/common.h"

#define COVERAGE(X)                                                                                                    \
    X(ELECTIONS, "elections")                                                                                          \
    X(SNAPSHOTS, "snapshots installed")                                                                                \
    X(REPLACEMENTS, "replicas replaced")                                                                               \
    X(ABANDONED_RUNS, "commands that waited for the disk")                                                             \
    X(HASHES, "states compared")                                                                                       \
    X(CRASHES, "crashes")                                                                                              \
    X(AMBUSHES, "crashes during a snapshot")                                                                           \
    X(BATCHES_LOST, "unsynced writes lost")                                                                            \
    X(PAUSES, "pauses")                                                                                                \
    X(PARTITIONS, "partitions")                                                                                        \
    X(BAD_WIRES, "spells of loss and reordering")                                                                      \
    X(CONGESTIONS, "congested links")                                                                                  \
    X(SLOW_DISKS, "slow disks")                                                                                        \
    X(CLOCK_JUMPS, "clock jumps")                                                                                      \
    X(TRANSFERS, "leader transfers")                                                                                   \
    X(WIPES, "nodes wiped")                                                                                            \
    X(RECREATIONS, "queues deleted and made again")                                                                    \
    X(ENDED_GATEWAYS, "gateways given up")                                                                             \
    X(UNHARMED, "operations that a lost node had to leave unharmed")                                                   \
    X(SENT, "messages acknowledged")                                                                                   \
    X(REFUSED, "messages refused")                                                                                     \
    X(UNKNOWN, "messages of unknown outcome")                                                                          \
    X(UNKNOWN_STORED, "of those, stored")                                                                              \
    X(DELIVERIES, "deliveries")                                                                                        \
    X(DECLINED, "deliveries declined")                                                                                 \
    X(DRAINS, "drains")                                                                                                \
    X(SETTLED, "locks settled")                                                                                        \
    X(RENEWED, "locks renewed")                                                                                        \
    X(EXPIRED, "locks expired")                                                                                        \
    X(STALE_TOKENS, "stale tokens refused")                                                                            \
    X(FORGED_TOKENS, "forged tokens refused")                                                                          \
    X(EXHAUSTED, "messages that used up their deliveries")                                                             \
    X(PEEKED, "messages peeked")                                                                                       \
    X(INSPECTIONS, "inspections")

#define COVERAGE_ENUMERATOR(name, text) COVERED_##name,
enum covered { COVERAGE(COVERAGE_ENUMERATOR) COVERED_COUNT };

struct coverage {
    uint64_t counts[COVERED_COUNT];
};
