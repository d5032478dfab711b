/* An AMQP error, as it travels in a close, a detach or a rejection. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#define AMQP_CONNECTION_FORCED "amqp:connection:forced"
#define AMQP_DECODE_ERROR "amqp:decode-error"
#define AMQP_FRAMING_ERROR "amqp:connection:framing-error"
#define AMQP_HANDLE_IN_USE "amqp:session:handle-in-use"
#define AMQP_ILLEGAL_STATE "amqp:illegal-state"
#define AMQP_INVALID_FIELD "amqp:invalid-field"
#define AMQP_RESOURCE_LIMIT_EXCEEDED "amqp:resource-limit-exceeded"
#define AMQP_TRANSACTION_ROLLBACK "amqp:transaction:rollback"
#define AMQP_TRANSACTION_TIMEOUT "amqp:transaction:timeout"
#define AMQP_TRANSACTION_UNKNOWN_ID "amqp:transaction:unknown-id"
#define AMQP_TRANSFER_LIMIT_EXCEEDED "amqp:link:transfer-limit-exceeded"
#define AMQP_UNATTACHED_HANDLE "amqp:session:unattached-handle"
#define AMQP_UNAUTHORIZED_ACCESS "amqp:unauthorized-access"

struct amqp_fault {
    const char *condition; /* a constant */
    char description[ERROR_TEXT_BYTES_MAX];
};

/* The description may quote a client's bytes. It is reduced to printable ASCII, so that it is always valid UTF-8, and
 * loses its braces, which the .NET SDK would take for a format. */
void amqp_fault_set(struct amqp_fault *fault, const char *condition, const char *description);

/* Writes a null for NULL. */
void amqp_put_fault(struct buffer *out, const struct amqp_fault *fault);
