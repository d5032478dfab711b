/* Who may do what, in no protocol's terms. A credential is verified against the catalog and becomes a grant. It is a
 * key, a shared access signature, or an access token whose principal holds roles.
 *
 * An entity's rule covers that entity, its subscriptions and its $ nodes, but not another entity whose name starts
 * with its own.
 *
 * Check the grant before looking for the entity, so that a refusal tells nothing of what exists. Every failure is
 * RB_UNAUTHORIZED; its text holds no key or signature, and does not tell an unknown name from a wrong key. Only a
 * client whose credential is good there is told of a namespace's perimeter. */
#pragma once

#include "broker/gateway/principal.h"
#include "proto/auth/sas.h"

enum { KEY_DIGEST_BYTES = 32 };

/* A rule whose name ends in this answers to the name without it too. So a restore can bring an old rule's keys into a
 * namespace that has a rule of that name, and both work. */
#define RESTORED_RULE_SUFFIX ".restored"

/* What Microsoft's emulator has in its connection string. It is never stored, so neither a backup nor a later start in
 * another mode can carry it along. */
#define EMULATOR_KEY_NAME "RootManageSharedAccessKey"
#define EMULATOR_KEY "SAS_KEY_VALUE"

/* It borrows nothing. All zeros allows nothing. */
struct grant {
    uint64_t namespace_id;
    uint64_t expires_ms;         /* Unix time, or UINT64_MAX */
    struct principal *principal; /* of an access token, for which all that follows is zeros; NULL for a key */

    struct resource_path scope;
    unsigned rights;
    /* Where it came from, for `access_recheck`. */
    uint64_t entity;           /* whose rule it is, or 0 for the namespace's */
    size_t entity_name_length; /* `scope` starts with that entity's name */
    char rule_name[SAS_KEY_NAME_BYTES_MAX + 1];
    uint8_t key_digest[KEY_DIGEST_BYTES];
};

void grant_free(struct grant *grant);
/* It rests on the emulator's key, which everybody knows. */
bool grant_is_public(const struct grant *grant);

/* Which namespace a credential is tried in: `namespace_id` if that is not 0; else the one whose host name is `host`, or
 * whose name is its first label; else the one that has the key, or the only one in which the principal has a role. */
struct realm {
    uint64_t namespace_id;
    struct bytes host;  /* as the client gave it, with or without a port; may be empty */
    const char *path;   /* what a token is wanted for, which tells whose rules to try; NULL for its own scope */
    const char *client; /* its address, as a transport has it */
};

/* The one that the host alone names, or NULL. */
const struct name_space *access_host_namespace(const struct catalog *catalog, struct bytes host);

/* Of either kind. The caller frees the grant; after a failure there is nothing to free, and `gateway_awaits_news`
 * tells whether to try again. */
enum status access_verify_token(const struct catalog *catalog, struct realm realm, struct bytes token, uint64_t now_ms,
                                struct grant *grant, struct error *error);
/* A rule's name and one of its keys. The grant covers all that the rule does, and does not expire. */
enum status access_verify_key(const struct catalog *catalog, struct realm realm, struct bytes rule_name,
                              struct bytes key, struct grant *grant, struct error *error);

/* After the catalog changed: takes over the rule's present rights, or says why the grant is good for nothing now. */
enum status access_recheck(const struct catalog *catalog, const char *client, struct grant *grant, struct error *error);

/* The grant has not expired, covers the path, and has at least one of `rights`. */
bool access_allows(const struct catalog *catalog, const struct grant *grant, const char *path, unsigned rights,
                   uint64_t now_ms);
/* The refusal for a client none of whose grants allows this. */
enum status access_refuse(const char *path, unsigned rights, struct error *error);
