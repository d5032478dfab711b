/* A link on which the client declares and discharges transactions.
 *
 * The .NET and Java SDKs ask for cross-entity transactions by attaching it before any other link of its AMQP session.
 * The first queue or topic that the session then uses is the one through which its transactions reach the others. */
#pragma once

#include "broker/amqp/link.h"

/* For a sender or receiver that was admitted. */
void coordinator_note_use(const struct link *link);
/* That first entity in the link's session, or zeros. */
struct address coordinator_via(const struct link *link);
