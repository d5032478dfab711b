#include "proto/amqp/descriptor.h"

#include "proto/amqp/format.h"

static const char *const NAMES[] = {
    [AMQP_OPEN] = "amqp:open:list",
    [AMQP_BEGIN] = "amqp:begin:list",
    [AMQP_ATTACH] = "amqp:attach:list",
    [AMQP_FLOW] = "amqp:flow:list",
    [AMQP_TRANSFER] = "amqp:transfer:list",
    [AMQP_DISPOSITION] = "amqp:disposition:list",
    [AMQP_DETACH] = "amqp:detach:list",
    [AMQP_END] = "amqp:end:list",
    [AMQP_CLOSE] = "amqp:close:list",
    [AMQP_ERROR] = "amqp:error:list",
    [AMQP_RECEIVED] = "amqp:received:list",
    [AMQP_ACCEPTED] = "amqp:accepted:list",
    [AMQP_REJECTED] = "amqp:rejected:list",
    [AMQP_RELEASED] = "amqp:released:list",
    [AMQP_MODIFIED] = "amqp:modified:list",
    [AMQP_SOURCE] = "amqp:source:list",
    [AMQP_TARGET] = "amqp:target:list",
    [AMQP_COORDINATOR] = "amqp:coordinator:list",
    [AMQP_DECLARE] = "amqp:declare:list",
    [AMQP_DISCHARGE] = "amqp:discharge:list",
    [AMQP_DECLARED] = "amqp:declared:list",
    [AMQP_TRANSACTIONAL_STATE] = "amqp:transactional-state:list",
    [AMQP_SASL_MECHANISMS] = "amqp:sasl-mechanisms:list",
    [AMQP_SASL_INIT] = "amqp:sasl-init:list",
    [AMQP_SASL_OUTCOME] = "amqp:sasl-outcome:list",
    [AMQP_HEADER] = "amqp:header:list",
    [AMQP_DELIVERY_ANNOTATIONS] = "amqp:delivery-annotations:map",
    [AMQP_MESSAGE_ANNOTATIONS] = "amqp:message-annotations:map",
    [AMQP_PROPERTIES] = "amqp:properties:list",
    [AMQP_APPLICATION_PROPERTIES] = "amqp:application-properties:map",
    [AMQP_BODY_DATA] = "amqp:data:binary",
    [AMQP_BODY_SEQUENCE] = "amqp:amqp-sequence:list",
    [AMQP_BODY_VALUE] = "amqp:amqp-value:*",
    [AMQP_FOOTER] = "amqp:footer:map",
};

static enum amqp_code code_numbered(uint64_t number)
{
    return number < ARRAY_LENGTH(NAMES) && NAMES[number] != NULL ? (enum amqp_code)number : AMQP_UNKNOWN_CODE;
}

enum amqp_code amqp_code_of(struct amqp_value described)
{
    if (described.type == AMQP_DESCRIBED && described.bytes.data[0] == FORMAT_ULONG8) /* as nearly all are written */
        return code_numbered(described.bytes.data[1]);
    struct amqp_value descriptor = amqp_descriptor(described);
    if (descriptor.type == AMQP_ULONG)
        return code_numbered(descriptor.natural);
    if (descriptor.type == AMQP_SYMBOL)
        for (size_t code = 0; code < ARRAY_LENGTH(NAMES); code++)
            if (NAMES[code] != NULL && bytes_equal_text(descriptor.bytes, NAMES[code]))
                return (enum amqp_code)code;
    return AMQP_UNKNOWN_CODE;
}
