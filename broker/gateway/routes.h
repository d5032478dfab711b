/* Which partition an operation goes to, and how the operations that transactions share with plain calls are written. */
#pragma once

#include "broker/gateway/core.h"
#include "broker/model/operations.h"

/* NULL, with RB_NOT_FOUND, if the entity or the subscription is gone; with RB_BUSY if its region is fenced. */
const struct entity *route_entity(struct gateway *gateway, struct address address, struct error *error);
/* Likewise, and with RB_INVALID if no session can have that id. It may be empty. */
const struct entity *route_session(struct gateway *gateway, struct address address, struct bytes session,
                                   struct error *error);

/* A node with one of its replicas that is short of room, or 0. */
uint32_t partition_full_node(const struct gateway *gateway, const struct partition_placement *partition);
/* Likewise, any node of that partner, by the id that it has there. */
uint32_t partner_full_node(const struct gateway *gateway, uint32_t partner);

/* Checks a send, and gives each message the index of its partition. Messages without a key go with the others, or to
 * where their bulk lies, or to the next partition that is up. `*mixed` says that they do not all go to the same one. */
enum status route_messages(struct gateway *gateway, struct address address, const struct incoming_message *messages,
                           size_t count, uint8_t *partitions, bool *mixed, struct error *error);
/* A token or number that can be of no partition goes to the first, which will not know it. */
uint32_t route_token(const struct entity *entity, const struct lock_token *token);
uint32_t route_sequence(const struct entity *entity, uint64_t sequence);

enum status check_schedulable(struct address address, struct error *error);
enum status check_item_count(size_t count, const char *items, struct error *error);
enum status check_amendments(struct bytes amendments, struct error *error);
/* Of a message that takes the place of another. */
enum status check_content(struct bytes encoded, struct error *error);

/* Each writes the operation with those tokens or numbers that belong to the partition, and returns how many. */
size_t write_settlement(struct buffer *operation, const struct entity *entity, uint32_t partition,
                        struct address address, enum settlement settlement, const struct lock_token *tokens,
                        size_t count, struct bytes amendments);
size_t write_tokens(struct buffer *operation, const struct entity *entity, uint32_t partition,
                    const struct lock_token *tokens, size_t count);
size_t write_sequences(struct buffer *operation, const struct entity *entity, uint32_t partition,
                       const uint64_t *sequences, size_t count);

/* For a peek_call. */
void answer_with_message(struct call *call, struct reader *content, struct bytes body, struct bulk *bulk);
/* For a renew_call. */
void answer_with_deadline(struct call *call, struct reader *result);
