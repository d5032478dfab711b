/* Messages on their way to other partitions: one numbered stream for each target, so a target that is down holds up no
 * other. The leader's courier carries them, and commits what it learns. */
#pragma once

#include "broker/partition/records.h"

/* The numbers are stored. */
enum transfer_kind { TRANSFER_FORWARD = 1, TRANSFER_DEAD_LETTER = 2, TRANSFER_VIA = 3, TRANSFER_MOVE = 4 };

struct outbox_item {
    uint32_t target;
    uint64_t number;
    enum transfer_kind kind;
    uint64_t reserved_sequence;
    uint64_t sweep;           /* that moves it */
    enum message_state state; /* to which a move that is refused returns it */
    struct message message;   /* in no queue; its `queue` says whose it is */
};

/* How often its message will have been forwarded when it arrives. */
static inline uint32_t outbox_item_hops(const struct outbox_item *item)
{
    return item->kind == TRANSFER_MOVE ? 0 : item->message.hops + (item->kind != TRANSFER_VIA);
}

/* Gives it the next number. */
void outbox_add(struct partition *partition, const struct outbox_item *item);

/* Takes it out of its stream, for the caller to decide its fate. */
void outbox_remove(struct partition *partition, const struct outbox_item *item);
/* All but `target` and `number`, from the value of its record. A malformed one fails the reader. */
void outbox_item_read(struct reader *reader, struct outbox_item *item);
/* Also for queries. The first item at or after that one, whatever its target. */
bool outbox_seek(struct state *state, uint32_t target, uint64_t number, struct outbox_item *item);
/* The content of an OPERATION_TRANSFER. `first` is the number of the stream's first item. */
void outbox_write_transfer(struct buffer *operation, const struct outbox_item *item, uint32_t source, uint64_t first,
                           const struct carried_message *message);
/* The content of a COMMAND_CONFIGURE: the target has taken the items before `number`, and that one unless it refused.
 */
void outbox_write_done(struct buffer *command, uint32_t target, uint64_t number, enum status refusal);
/* The item that an OWN_OUTBOX_DONE removes next, with its refusal if it has one. False when there is none left. */
bool outbox_take_done(struct partition *partition, struct reader command, struct outbox_item *item,
                      enum status *refusal);

enum status outbox_tell_undelivered(struct partition *partition, struct reader *reader, struct error *error);

/* The stream that says where new ones start. It is the catalog's, to which nothing is forwarded. */
enum { FIRST_NUMBER_STREAM = 1, NUMBERS_PER_MS_MAX = 1 << 16 };

/* After a recovery: targets may have taken numbers that this partition no longer knows of. The new ones come from the
 * time, since it may have lost everything. */
void outbox_skip_numbers(struct partition *partition);
