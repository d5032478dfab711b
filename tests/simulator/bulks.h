/* Large messages on a small scale. A letter says how large its bulk is, and the bytes follow from the letter, so
 * whoever is given one can check it. */
#pragma once

#include "broker/gateway/bulk.h"
#include "tests/simulator/world.h"

enum { SMALL_PIECE_BYTES = 100 };

/* Appends all of the letter's bulk. Release the result's after the send. `via` and `transaction` may be NULL. */
struct incoming_message bulks_upload(struct gateway *gateway, struct address address, const struct address *via,
                                     const struct transaction *transaction, struct bytes letter);

/* Reads the message's bulk in the background, if it has one. A wrong size or byte is a violation. A read that fails is
 * not, and is only missing from the world's `bulks_read`. */
void bulks_check(struct world *world, uint32_t node, const struct outgoing_message *message);
/* Waits until none is being read. */
void bulks_await(struct world *world);
