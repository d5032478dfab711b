/* Who may administer the cluster. A node knows only the hash of an operator's token. */
#pragma once

#include "base/bytes.h"
#include "base/platform.h"

enum { TOKEN_HASH_BYTES = 32 };

struct operator_credential {
    char *name;
    uint8_t token_hash[TOKEN_HASH_BYTES];
};

struct operators {
    struct operator_credential *list;
    size_t count;
};

/* 256 bits in hexadecimal. */
struct operator_digits {
    char text[2 * TOKEN_HASH_BYTES + 1];
};

struct operator_digits operator_token_new(struct platform *platform);
/* Its hash, as a config has it. */
struct operator_digits operator_token_digest(const char *token);
/* SHA-256. A token is long and random, so it needs no salt or slow hash. */
void operator_token_hash(struct bytes token, uint8_t hash[TOKEN_HASH_BYTES]);

/* Takes the value of an Authorization header: "Bearer TOKEN". NULL if it is nobody's. */
const struct operator_credential *operators_authenticate(const struct operators *operators, struct bytes authorization);
