/* The body sections of a large message. They lie in a partition, and pass through a gateway in pieces, so that neither
 * its memory nor any request grows with the message.
 *
 * To send one, start a bulk, append to it, and pass it with the rest of the message to any call that sends. One that
 * comes with a delivery can be read for as long as it is retained, whatever becomes of the message.
 *
 * Only a few of a gateway's pieces are on their way at a time. The others wait in line, so large messages take turns
 * and leave the log, the peer links and the request budget to the small ones. */
#pragma once

#include "broker/gateway/gateway.h"

enum { PIECE_BYTES_MAX = 320 * 1024 };

struct transaction;

/* Starts one, with one reference, where the message will probably be committed. `head` is as much of the rest of the
 * message as is known. `via` and `transaction` may be NULL. */
struct bulk *bulk_start(struct gateway *gateway, struct address address, const struct address *via,
                        const struct transaction *transaction, struct bytes head);
/* Both take NULL. The last release frees what the partition keeps for it. */
struct bulk *bulk_retain(struct bulk *bulk);
void bulk_release(struct bulk *bulk);

/* 0 for NULL. */
uint64_t bulk_size(const struct bulk *bulk);
/* NULL unless a piece could not be written or read. A send then fails with it, and nothing more can be read. */
const struct error *bulk_failure(const struct bulk *bulk);
/* Finishes, never with a failure, when it is worth looking again. Cancel it before the bulk is released. */
void bulk_await(struct bulk *bulk, struct call *call);

/* Copies a piece of 1 to PIECE_BYTES_MAX bytes. */
void bulk_append(struct bulk *bulk, struct bytes piece);
/* A piece waits for its turn: append no more for now. */
bool bulk_is_backed_up(const struct bulk *bulk);

/* The next bytes, until the loop's turn ends or they are consumed. Empty if they have not come yet. */
struct bytes bulk_peek(struct bulk *bulk);
void bulk_consume(struct bulk *bulk, size_t count);
uint64_t bulk_unread(const struct bulk *bulk);
