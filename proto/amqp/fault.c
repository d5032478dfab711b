#include "proto/amqp/fault.h"

#include "proto/amqp/descriptor.h"
#include "proto/amqp/writer.h"

static char harmless(char character)
{
    if (character == '{')
        return '(';
    if (character == '}')
        return ')';
    if (character < ' ' || character > '~')
        return '?';
    return character;
}

void amqp_fault_set(struct amqp_fault *fault, const char *condition, const char *description)
{
    fault->condition = condition;
    size_t length = strnlen(description, sizeof fault->description - 1);
    for (size_t i = 0; i < length; i++)
        fault->description[i] = harmless(description[i]);
    fault->description[length] = '\0';
}

void amqp_put_fault(struct buffer *out, const struct amqp_fault *fault)
{
    if (fault == NULL) {
        amqp_put_null(out);
        return;
    }
    size_t list = amqp_begin_described_list(out, AMQP_ERROR);
    amqp_put_symbol(out, bytes_of_text(fault->condition));
    amqp_put_string(out, bytes_of_text(fault->description));
    amqp_put_null(out); /* info */
    amqp_end(out, list);
}
