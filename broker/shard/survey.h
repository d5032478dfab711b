/* Asks every shard of every node how its groups are, for `cluster status`. */
#pragma once

#include "broker/shard/membership.h"
#include "broker/shard/shard.h"

struct surveyor {
    struct host *host;
    const struct keeper *keeper;
    struct peer_listener listener;
    uint64_t last_survey;
    LIST_HEAD(, survey) surveys;
    SLIST_HEAD(, examiner) examiners;
};

void surveyor_init(struct surveyor *surveyor, struct host *host, const struct keeper *keeper);
void surveyor_free(struct surveyor *surveyor);
void surveyor_ask(struct surveyor *surveyor, struct survey_call *call);
