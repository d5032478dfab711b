#include "broker/admin/operator.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

void operator_token_hash(struct bytes token, uint8_t hash[TOKEN_HASH_BYTES])
{
    CHECK(SHA256(token.data, token.size, hash) != NULL);
}

const struct operator_credential *operators_authenticate(const struct operators *operators, struct bytes authorization)
{
    struct bytes scheme = bytes_of_text("Bearer ");
    struct reader reader = reader_of(authorization);
    if (!bytes_equal_ignoring_case(reader_take(&reader, scheme.size), scheme) || !reader_has_more(&reader))
        return NULL;
    uint8_t hash[TOKEN_HASH_BYTES];
    operator_token_hash(reader.rest, hash);
    const struct operator_credential *found = NULL;
    for (size_t i = 0; i < operators->count; i++)
        if (CRYPTO_memcmp(hash, operators->list[i].token_hash, sizeof hash) == 0)
            found = &operators->list[i];
    return found;
}
