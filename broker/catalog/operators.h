/* The credentials of those who may administer the cluster. Only the hash of a token is ever stored. The catalog has
 * those that were created through it, and those of the nodes' configs that have been revoked. */
#pragma once

#include "broker/model/names.h"

enum { TOKEN_HASH_BYTES = 32, OPERATORS_MAX = 1000 };

struct operator_credential {
    char name[OPERATOR_NAME_LENGTH_MAX + 1];
    uint8_t token_hash[TOKEN_HASH_BYTES];
    uint64_t created_ms; /* 0 for one from a config */
    bool revoked;
};

/* In order of name, and with no hash twice. All zeros is empty. */
struct operators {
    struct operator_credential *list;
    size_t count;
};

/* Replaces any with the same hash. */
void operators_put(struct operators *operators, const struct operator_credential *credential);
void operators_remove(struct operators *operators, const uint8_t token_hash[TOKEN_HASH_BYTES]);
void operators_free(struct operators *operators);

/* NULL if there is none. Takes as long whichever it is. */
const struct operator_credential *operators_find(const struct operators *operators,
                                                 const uint8_t token_hash[TOKEN_HASH_BYTES]);
/* Those of both that are not revoked, for the caller to free. */
struct operators operators_in_force(const struct operators *stored, const struct operators *configured);
/* Names compare without case. */
bool operator_is_named(const struct operator_credential *credential, struct bytes name);

void operator_write(struct buffer *buffer, const struct operator_credential *credential);
struct operator_credential operator_read(struct reader *reader);
void operators_write(struct buffer *buffer, const struct operators *operators);
/* Adds to those that are there. */
void operators_read(struct reader *reader, struct operators *operators);
