/*     operator    sized name | token's hash: 32 | created | revoked: 1
 *     operators   count | operator... */
#include "broker/catalog/operators.h"

#include <sodium/utils.h>

static bool comes_after(const struct operator_credential *a, const struct operator_credential *b)
{
    int order = strcmp(a->name, b->name);
    return (order != 0 ? order : memcmp(a->token_hash, b->token_hash, TOKEN_HASH_BYTES)) > 0;
}

void operators_put(struct operators *operators, const struct operator_credential *credential)
{
    operators_remove(operators, credential->token_hash);
    size_t at = operators->count++;
    operators->list = memory_resize(operators->list, operators->count, sizeof *credential);
    for (; at > 0 && comes_after(&operators->list[at - 1], credential); at--)
        operators->list[at] = operators->list[at - 1];
    operators->list[at] = *credential;
}

void operators_remove(struct operators *operators, const uint8_t token_hash[TOKEN_HASH_BYTES])
{
    size_t kept = 0;
    for (size_t i = 0; i < operators->count; i++)
        if (memcmp(operators->list[i].token_hash, token_hash, TOKEN_HASH_BYTES) != 0)
            operators->list[kept++] = operators->list[i];
    operators->count = kept;
}

void operators_free(struct operators *operators)
{
    free(operators->list);
    *operators = (struct operators){0};
}

const struct operator_credential *operators_find(const struct operators *operators,
                                                 const uint8_t token_hash[TOKEN_HASH_BYTES])
{
    const struct operator_credential *found = NULL;
    for (size_t i = 0; i < operators->count; i++)
        if (sodium_memcmp(token_hash, operators->list[i].token_hash, TOKEN_HASH_BYTES) == 0)
            found = &operators->list[i];
    return found;
}

struct operators operators_in_force(const struct operators *stored, const struct operators *configured)
{
    struct operators in_force = {0};
    for (size_t i = 0; i < stored->count; i++)
        if (!stored->list[i].revoked)
            operators_put(&in_force, &stored->list[i]);
    for (size_t i = 0; i < configured->count; i++)
        if (operators_find(stored, configured->list[i].token_hash) == NULL)
            operators_put(&in_force, &configured->list[i]);
    return in_force;
}

bool operator_is_named(const struct operator_credential *credential, struct bytes name)
{
    return bytes_equal_ignoring_case(bytes_of_text(credential->name), name);
}

void operator_write(struct buffer *buffer, const struct operator_credential *credential)
{
    buffer_put_sized(buffer, bytes_of_text(credential->name));
    buffer_put(buffer, bytes_of(credential->token_hash, TOKEN_HASH_BYTES));
    buffer_put_varint(buffer, credential->created_ms);
    buffer_put_u8(buffer, credential->revoked);
}

struct operator_credential operator_read(struct reader *reader)
{
    struct operator_credential credential = {0};
    struct bytes name = reader_sized(reader);
    if (name.size > OPERATOR_NAME_LENGTH_MAX)
        reader_fail(reader);
    else
        bytes_copy(credential.name, name);
    bytes_copy(credential.token_hash, reader_take(reader, TOKEN_HASH_BYTES));
    credential.created_ms = reader_varint(reader);
    credential.revoked = reader_u8(reader) != 0;
    return credential;
}

void operators_write(struct buffer *buffer, const struct operators *operators)
{
    buffer_put_varint(buffer, operators->count);
    for (size_t i = 0; i < operators->count; i++)
        operator_write(buffer, &operators->list[i]);
}

void operators_read(struct reader *reader, struct operators *operators)
{
    for (uint64_t count = reader_varint(reader); count > 0; count--) {
        struct operator_credential credential = operator_read(reader);
        if (reader->failed)
            return;
        operators_put(operators, &credential);
    }
}
