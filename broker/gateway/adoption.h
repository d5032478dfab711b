/* Takes messages and session state over from another broker, as they were there. Each call may be repeated, within 30
 * days, and stores nothing twice. None takes notice of the entity's status or of duplicate detection. `source` stands
 * for the queue or topic over there. */
#pragma once

#include "broker/gateway/gateway.h"

/* A delivery has the sender's properties, as much again from rules and settlements, and the other broker's own. */
enum { ADOPTED_PROPERTIES_BYTES_MAX = 4 * PROPERTIES_BYTES_MAX };

/* For a large message with this head. */
struct bulk *adoption_start_bulk(struct gateway *gateway, const struct entity *entity, struct bytes head);

/* Their numbers and times are the other broker's. A failure may leave some of them stored. It adds the repeats to the
 * call's count. */
void gateway_adopt(struct gateway *gateway, struct address address, uint64_t source,
                   const struct outgoing_message *messages, size_t count, struct count_call *call);
/* A session that has another state keeps that, and 1 is added to the call's count. */
void gateway_adopt_state(struct gateway *gateway, struct address address, uint64_t source, struct bytes session,
                         struct bytes state, struct count_call *call);
/* The other broker has nothing left of this queue or topic. */
void gateway_conclude_adoption(struct gateway *gateway, struct address address, struct call *call);
