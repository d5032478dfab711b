/* Messages that the syphon brings from a fenced primary. They were accepted once, so no limit or status refuses them.
 *
 *     OPERATION_RECOVER   era | source group | recovered message...
 *     recovered message   sized key | queue | enqueued at | time to live + 1 | due | failed deliveries | hops |
 *                         sized amendments | message
 *
 * One that was still on its way here is enqueued at 0, and gets its times as a transfer does.
 * The keys are those of the source's records, which no longer change. They come in order, so each is taken once. */
#pragma once

#include "broker/partition/records.h"

/* Of the fields that `message` has, those in the layout count. */
void recovered_message_write(struct buffer *operation, struct key key, const struct message *message,
                             const struct carried_message *carried);
/* RB_NOT_FOUND, and none is taken, if a subscription is gone. */
enum status homecoming_take(struct partition *partition, struct reader *reader, struct error *error);
