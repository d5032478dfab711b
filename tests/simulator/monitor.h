/* Looks into the replicas after every turn of a node. A term has one leader, whose votes are on disk; replicas apply
 * the same entries and have equal states at equal indexes; and log time is never ahead of the true time. */
#pragma once

#include "tests/simulator/simulation.h"

struct monitor *monitor_start(struct simulation *simulation);
void monitor_stop(struct monitor *monitor);
