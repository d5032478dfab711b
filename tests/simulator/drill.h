/* A backup of a feature's workload, made while the nemesis strikes. In the end it is restored into a second world, of
 * another size and under a nemesis of its own, and that world's disks are compared with what the clients saw. */
#pragma once

#include "tests/simulator/post.h"

struct drill *drill_new(struct post *post);
/* Does nothing once a backup has been made. In a `calm` cluster a failure is a violation. */
void drill_back_up(struct drill *drill, bool calm);
/* After the workload has finished. Frees the drill. */
void drill_restore(struct drill *drill);
