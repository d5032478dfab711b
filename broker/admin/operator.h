/* The tokens with which operators prove who they are. */
#pragma once

#include "base/platform.h"
#include "broker/catalog/operators.h"

/* 256 bits in hexadecimal. */
struct operator_digits {
    char text[2 * TOKEN_HASH_BYTES + 1];
};

struct operator_digits operator_token_new(struct platform *platform);
/* Its hash, as a config has it. */
struct operator_digits operator_token_digest(const char *token);
/* SHA-256. A token is long and random, so it needs no salt or slow hash. */
void operator_token_hash(struct bytes token, uint8_t hash[TOKEN_HASH_BYTES]);

/* Takes the value of an Authorization header: "Bearer TOKEN". NULL if it is nobody's, or revoked. */
const struct operator_credential *
operators_authenticate(const struct operators *stored, const struct operators *configured, struct bytes authorization);
