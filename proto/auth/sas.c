#include "proto/auth/sas.h"

#include <sodium.h>

#include "proto/http/request.h"

enum field { FIELD_RESOURCE, FIELD_SIGNATURE, FIELD_EXPIRY, FIELD_KEY_NAME, FIELD_COUNT };

static const char *const FIELD_NAMES[FIELD_COUNT] = {"sr", "sig", "se", "skn"};

static enum status malformed(struct error *error, enum field field, const char *fault)
{
    return error_set(error, RB_UNAUTHORIZED, "MalformedToken: the token's field '%s' %s", FIELD_NAMES[field], fault);
}

static enum status split_fields(struct bytes text, struct bytes fields[FIELD_COUNT], struct error *error)
{
    while (text.size > 0) {
        struct bytes value = http_take_until(&text, '&');
        struct bytes name = http_take_until(&value, '=');
        for (enum field field = 0; field < FIELD_COUNT; field++) {
            if (!bytes_equal_text(name, FIELD_NAMES[field]))
                continue;
            if (fields[field].size > 0)
                return malformed(error, field, "appears twice");
            fields[field] = value;
        }
    }
    for (enum field field = 0; field < FIELD_COUNT; field++)
        if (fields[field].size == 0)
            return malformed(error, field, "is missing");
    return RB_OK;
}

static bool parse_expiry(struct bytes digits, uint64_t *expires_ms)
{
    /* "Never" is often written as the largest number that the maker's language has. */
    const uint64_t seconds_max = INT64_MAX / 1000;
    uint64_t seconds = 0;
    for (size_t i = 0; i < digits.size; i++) {
        if (digits.data[i] < '0' || digits.data[i] > '9')
            return false;
        seconds = MIN(seconds * 10 + (digits.data[i] - '0'), seconds_max);
    }
    *expires_ms = seconds * 1000;
    return true;
}

static bool parse_signature(struct bytes escaped, uint8_t signature[SAS_SIGNATURE_BYTES])
{
    char base64[sodium_base64_ENCODED_LEN(SAS_SIGNATURE_BYTES, sodium_base64_VARIANT_ORIGINAL)];
    size_t size;
    return resource_unescape(escaped, base64, sizeof base64) &&
           sodium_base642bin(signature, SAS_SIGNATURE_BYTES, base64, strlen(base64), NULL, &size, NULL,
                             sodium_base64_VARIANT_ORIGINAL) == 0 &&
           size == SAS_SIGNATURE_BYTES;
}

enum status sas_parse(struct bytes text, struct sas_token *token, struct error *error)
{
    struct bytes prefix = bytes_of_text(SAS_PREFIX);
    if (!bytes_start_with(text, prefix))
        return error_set(error, RB_UNAUTHORIZED, "MalformedToken: a token starts with 'SharedAccessSignature '");
    if (text.size > SAS_TOKEN_BYTES_MAX)
        return error_set(error, RB_UNAUTHORIZED, "MalformedToken: a token has at most %d bytes", SAS_TOKEN_BYTES_MAX);
    struct bytes fields[FIELD_COUNT] = {0};
    if (split_fields(bytes_after(text, prefix.size), fields, error) != RB_OK)
        return error->code;

    token->signed_resource = fields[FIELD_RESOURCE];
    token->signed_expiry = fields[FIELD_EXPIRY];
    char uri[SAS_TOKEN_BYTES_MAX];
    if (!resource_unescape(token->signed_resource, uri, sizeof uri) ||
        !resource_path_of_uri(bytes_of_text(uri), &token->scope))
        return malformed(error, FIELD_RESOURCE, "is badly escaped or too long");
    if (!parse_signature(fields[FIELD_SIGNATURE], token->signature))
        return malformed(error, FIELD_SIGNATURE, "is not 32 bytes in base64");
    if (!parse_expiry(token->signed_expiry, &token->expires_ms))
        return malformed(error, FIELD_EXPIRY, "is not a whole number of seconds");
    if (!resource_unescape(fields[FIELD_KEY_NAME], token->key_name, sizeof token->key_name))
        return malformed(error, FIELD_KEY_NAME, "is badly escaped or too long");
    return RB_OK;
}

static void sign(struct bytes resource, struct bytes expiry, struct bytes key, uint8_t signature[SAS_SIGNATURE_BYTES])
{
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, key.data, key.size);
    crypto_auth_hmacsha256_update(&state, resource.data, resource.size);
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)"\n", 1);
    crypto_auth_hmacsha256_update(&state, expiry.data, expiry.size);
    crypto_auth_hmacsha256_final(&state, signature);
}

bool sas_is_signed_with(const struct sas_token *token, struct bytes key)
{
    uint8_t expected[SAS_SIGNATURE_BYTES];
    sign(token->signed_resource, token->signed_expiry, key, expected);
    return crypto_verify_32(expected, token->signature) == 0;
}

char *sas_sign(const char *resource, const char *key_name, const char *key, uint64_t expires_ms)
{
    struct buffer token = {0};
    buffer_put_format(&token, SAS_PREFIX "sr=");
    size_t start = token.size;
    http_percent_encode(bytes_of_text(resource), &token);
    char *expiry = text_format("%" PRIu64, expires_ms / 1000);
    uint8_t signature[SAS_SIGNATURE_BYTES];
    sign(bytes_after(buffer_bytes(&token), start), bytes_of_text(expiry), bytes_of_text(key), signature);
    char base64[sodium_base64_ENCODED_LEN(SAS_SIGNATURE_BYTES, sodium_base64_VARIANT_ORIGINAL)];
    sodium_bin2base64(base64, sizeof base64, signature, sizeof signature, sodium_base64_VARIANT_ORIGINAL);
    buffer_put_format(&token, "&sig=");
    http_percent_encode(bytes_of_text(base64), &token);
    buffer_put_format(&token, "&se=%s&skn=", expiry);
    http_percent_encode(bytes_of_text(key_name), &token);
    buffer_put_u8(&token, 0);
    free(expiry);
    return (char *)token.data;
}
