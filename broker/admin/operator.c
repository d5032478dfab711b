#include "broker/admin/operator.h"

#include <openssl/sha.h>
#include <sodium/utils.h>

static struct operator_digits digits_of(const uint8_t bytes[TOKEN_HASH_BYTES])
{
    struct operator_digits digits;
    sodium_bin2hex(digits.text, sizeof digits.text, bytes, TOKEN_HASH_BYTES);
    return digits;
}

struct operator_digits operator_token_new(struct platform *platform)
{
    uint8_t secret[TOKEN_HASH_BYTES];
    platform->random(platform, secret, sizeof secret);
    return digits_of(secret);
}

struct operator_digits operator_token_digest(const char *token)
{
    uint8_t hash[TOKEN_HASH_BYTES];
    operator_token_hash(bytes_of_text(token), hash);
    return digits_of(hash);
}

void operator_token_hash(struct bytes token, uint8_t hash[TOKEN_HASH_BYTES])
{
    CHECK(SHA256(token.data, token.size, hash) != NULL);
}

const struct operator_credential *operators_authenticate(const struct operators *stored,
                                                         const struct operators *configured, struct bytes authorization)
{
    struct bytes scheme = bytes_of_text("Bearer ");
    struct reader reader = reader_of(authorization);
    if (!bytes_equal_ignoring_case(reader_take(&reader, scheme.size), scheme) || !reader_has_more(&reader))
        return NULL;
    uint8_t hash[TOKEN_HASH_BYTES];
    operator_token_hash(reader.rest, hash);
    const struct operator_credential *found = operators_find(stored, hash);
    if (found == NULL)
        return operators_find(configured, hash);
    return found->revoked ? NULL : found;
}
