/* Messages coming into the entity: from clients, transactions and other partitions' outboxes, or from the schedule. */
#pragma once

#include "broker/model/envelope.h"
#include "broker/partition/records.h"

struct arrival {
    struct carried_message carried;
    struct bytes amendments;
    uint32_t source; /* the group from whose outbox it comes, or 0 */
    struct bytes lineage;
    uint64_t body; /* with a holder for the message to take over; 0 if the message lies in the command */
    uint64_t reserved_sequence, enqueued_sequence;
    uint32_t hops;
    bool moved;    /* by an operator, so it is no duplicate and no dead letter */
    bool accepted; /* by another partition of this entity, so a change of status does not tear its batch */
};

/* Otherwise its id is remembered with that sequence number, where the entity detects duplicates. */
bool intake_is_duplicate(struct partition *partition, const struct envelope *envelope, uint64_t sequence);
/* For a message that the other region has accepted: whether this one has had its id from a sender since, within the
 * window from its own enqueueing. Otherwise the id is remembered for the rest of that window, against senders alone. */
bool intake_was_sent_again(struct partition *partition, const struct envelope *envelope, const struct message *message);
/* Takes it or refuses it. A duplicate is taken, and dropped. */
enum status intake_one(struct partition *partition, const struct arrival *arrival, struct error *error);

/* Names the ids and sessions that a send or transfer will look up. False if the entity has neither. */
bool intake_foresee(struct partition *partition, uint8_t operation, struct reader *reader);
enum status intake_send(struct partition *partition, struct reader *reader, struct error *error);
enum status intake_transfer(struct partition *partition, struct reader *reader, struct error *error);
enum status intake_reserve(struct partition *partition, struct reader *reader, struct error *error);
enum status intake_cancel(struct partition *partition, struct reader *reader, struct error *error);

/* Into one subscription, past the topic's rules. */
enum status intake_insert(struct partition *partition, struct reader *reader, struct error *error);
/* Gives a message another content, which lies in the command, and does not save it. */
enum status intake_replace(struct partition *partition, struct message *message, struct bytes encoded,
                           struct error *error);

/* For one that is scheduled. */
void intake_activate(struct partition *partition, struct message *message);
void intake_forget_id(struct partition *partition, struct bytes digest);
