/* Turns what a survey counted, and what the catalog says, into findings about nodes, replicas and zones. */
#pragma once

#include "broker/shard/shard.h"

/* `survey` is complete but for its findings. */
void diagnose(const struct survey_call *survey, const struct catalog *catalog, struct findings *findings);
