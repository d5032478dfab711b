#include "broker/amqp/verdict.h"

#include "broker/amqp/intake.h"
#include "broker/amqp/vocabulary.h"
#include "proto/amqp/performative.h"

enum { MODIFIED_UNDELIVERABLE_HERE = 1, MODIFIED_ANNOTATIONS = 2 };
enum { ERROR_CONDITION, ERROR_DESCRIPTION, ERROR_INFO };

/* delivery-failed is ignored: only the Python SDK sets it, but all mean an abandon to count. */
static enum status read_modified(struct amqp_value fields, struct verdict *verdict, struct error *error)
{
    struct amqp_value undeliverable = amqp_list_get(fields, MODIFIED_UNDELIVERABLE_HERE);
    verdict->settlement = amqp_is_true(undeliverable) ? SETTLE_DEFER : SETTLE_ABANDON;
    return intake_amendments(&verdict->amendments, amqp_list_get(fields, MODIFIED_ANNOTATIONS), error);
}

static enum status read_rejected(struct amqp_value fields, struct verdict *verdict, struct error *error)
{
    struct amqp_value cause = amqp_undescribed(amqp_list_get(fields, 0));
    struct amqp_value condition = amqp_list_get(cause, ERROR_CONDITION);
    verdict->settlement = SETTLE_DEAD_LETTER;
    /* The SDKs put reason and description in the info. For any other client, its error is the reason. */
    if (!bytes_equal_text(amqp_text(condition), "com.microsoft:dead-letter") &&
        (intake_amendment(&verdict->amendments, bytes_of_text(DEAD_LETTER_REASON), condition, error) != RB_OK ||
         intake_amendment(&verdict->amendments, bytes_of_text(DEAD_LETTER_DESCRIPTION),
                          amqp_list_get(cause, ERROR_DESCRIPTION), error) != RB_OK))
        return error->code;
    return intake_amendments(&verdict->amendments, amqp_list_get(cause, ERROR_INFO), error);
}

enum status verdict_read(struct amqp_value state, struct verdict *verdict, struct error *error)
{
    struct amqp_value outcome = amqp_state_outcome(state);
    *verdict = (struct verdict){.answer = amqp_code_of(outcome)};
    if (state.type == AMQP_NULL || amqp_code_of(state) == AMQP_RECEIVED) {
        /* Settled with no outcome. Counting it keeps the message from going round for ever. */
        verdict->settlement = SETTLE_ABANDON;
        return RB_OK;
    }
    switch (verdict->answer) {
    case AMQP_ACCEPTED:
        verdict->settlement = SETTLE_COMPLETE;
        return RB_OK;
    case AMQP_RELEASED:
        verdict->settlement = SETTLE_RELEASE;
        return RB_OK;
    case AMQP_MODIFIED:
        return read_modified(amqp_undescribed(outcome), verdict, error);
    case AMQP_REJECTED:
        return read_rejected(amqp_undescribed(outcome), verdict, error);
    default:
        return error_set(error, RB_INVALID, "a delivery's outcome must be accepted, released, modified or rejected");
    }
}
