/* Sends in transactions (part 4 of the specification), many at a time: declare, send, await the answers, commit.
 * A message counts as accepted when its transaction has committed. */
#pragma once

#include "bench/load/outgoing.h"

#include <proton/types.h>

struct transactions;

/* Opens a link to the coordinator beside `sender`. Borrows all three; release the result with `free`. */
struct transactions *transactions_new(struct run *run, struct outgoing *outgoing, pn_link_t *sender);
/* Declares as many as the run has messages for. */
void transactions_begin(struct transactions *transactions);
/* Takes the answer to any delivery on either link. The caller settles it. */
void transactions_on_outcome(struct transactions *transactions, pn_delivery_t *delivery);
