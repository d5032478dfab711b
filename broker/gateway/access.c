#include "broker/gateway/access.h"

#include <sodium.h>

/* What a client showed: a token, or the digest of a key. Digests have one length, so comparing them hides the key's. */
struct proof {
    struct bytes rule_name;
    const struct sas_token *token;
    const char *path; /* that the token is wanted for */
    uint8_t key_digest[KEY_DIGEST_BYTES];
};

static void digest_key(uint8_t digest[KEY_DIGEST_BYTES], struct bytes key)
{
    crypto_hash_sha256(digest, key.data, key.size);
}

static bool proves(const struct proof *proof, struct bytes key)
{
    if (key.size == 0)
        return false;
    if (proof->token != NULL)
        return sas_is_signed_with(proof->token, key);
    uint8_t digest[KEY_DIGEST_BYTES];
    digest_key(digest, key);
    return crypto_verify_32(digest, proof->key_digest) == 0;
}

static bool answers_to(const struct access_rule *rule, struct bytes wanted)
{
    const struct bytes suffix = bytes_of_text(RESTORED_RULE_SUFFIX);
    struct bytes name = bytes_of_text(rule->name);
    while (name.size >= wanted.size + suffix.size && bytes_equal(bytes_after(name, name.size - suffix.size), suffix))
        name.size -= suffix.size;
    return bytes_equal_ignoring_case(name, wanted);
}

/* Fills in the grant's rights, rule and key. */
static bool verify_rules(const struct access_rules *access, const struct proof *proof, struct grant *grant)
{
    for (size_t i = 0; i < access->count; i++) {
        const struct access_rule *rule = &access->rules[i];
        if (!answers_to(rule, proof->rule_name))
            continue;
        for (size_t k = 0; k < ARRAY_LENGTH(rule->keys); k++) {
            struct bytes key = bytes_of_text(rule->keys[k]);
            if (!proves(proof, key))
                continue;
            grant->rights = rule->rights;
            CHECK(strlen(rule->name) < sizeof grant->rule_name);
            memcpy(grant->rule_name, rule->name, strlen(rule->name) + 1);
            digest_key(grant->key_digest, key);
            return true;
        }
    }
    return false;
}

static bool verify_namespace(const struct catalog *catalog, const struct name_space *space, const struct proof *proof,
                             struct grant *grant)
{
    struct access_rule well_known = {
        .name = EMULATOR_KEY_NAME, .rights = RIGHT_MANAGE | RIGHT_SEND | RIGHT_LISTEN, .keys = {EMULATOR_KEY}};
    bool is_emulated = catalog->emulated_namespace != NULL && strcmp(catalog->emulated_namespace, space->name) == 0;
    return verify_rules(&space->access, proof, grant) ||
           (is_emulated && verify_rules(&(struct access_rules){&well_known, 1}, proof, grant));
}

/* Narrows the grant to the entity. */
static bool verify_entity(const struct entity *entity, const struct proof *proof, struct grant *grant)
{
    if (entity == NULL || entity->access.count == 0)
        return false;
    bool is_wider = resource_covers(grant->scope.text, entity->name);
    if (!(is_wider || resource_covers(entity->name, grant->scope.text)) || !verify_rules(&entity->access, proof, grant))
        return false;
    grant->entity = entity->id;
    grant->entity_name_length = strlen(entity->name);
    if (is_wider)
        memcpy(grant->scope.text, entity->name, grant->entity_name_length + 1);
    return true;
}

static bool verify_entities(const struct name_space *space, const struct proof *proof, struct grant *grant)
{
    if (proof->path == NULL) { /* A login does not say what it is for. */
        for (const struct entity *entity = space->entities; entity != NULL; entity = entity->by_name.next)
            if (verify_entity(entity, proof, grant))
                return true;
        return false;
    }
    for (size_t length = strlen(proof->path); length > 0; length--)
        if (resource_stays_in_entity(proof->path + length) &&
            verify_entity(catalog_find_entity(space, bytes_of(proof->path, length)), proof, grant))
            return true;
    return false;
}

/* The grant comes with the scope and expiry that were claimed. */
static bool verify_in(const struct catalog *catalog, const struct name_space *space, const struct proof *proof,
                      struct grant *grant)
{
    if (space == NULL)
        return false;
    grant->namespace_id = space->id;
    return verify_namespace(catalog, space, proof, grant) || verify_entities(space, proof, grant);
}

static struct bytes up_to(struct bytes text, char separator)
{
    const uint8_t *found = text.size > 0 ? memchr(text.data, separator, text.size) : NULL;
    return found != NULL ? bytes_of(text.data, (size_t)(found - text.data)) : text;
}

const struct name_space *access_host_namespace(const struct catalog *catalog, struct bytes host)
{
    host = up_to(host, ':');
    host.size -= host.size > 0 && host.data[host.size - 1] == '.';
    const struct name_space *space = catalog_find_host(catalog, host);
    return space != NULL ? space : catalog_find_namespace(catalog, up_to(host, '.'));
}

/* False if the realm leaves it to the credential. Otherwise `*space` may still be NULL, for one that has gone. */
static bool names_namespace(const struct catalog *catalog, struct realm realm, const struct name_space **space)
{
    if (realm.namespace_id != 0) {
        *space = catalog_namespace(catalog, realm.namespace_id);
        return true;
    }
    *space = access_host_namespace(catalog, realm.host);
    return *space != NULL;
}

static bool verify(const struct catalog *catalog, struct realm realm, const struct proof *proof, struct grant *grant)
{
    const struct name_space *space;
    if (names_namespace(catalog, realm, &space))
        return verify_in(catalog, space, proof, grant);
    while ((space = catalog_next_namespace(catalog, space)) != NULL)
        if (verify_in(catalog, space, proof, grant))
            return true;
    return false;
}

static enum status check_perimeter(const struct catalog *catalog, const char *client, const struct grant *grant,
                                   struct error *error)
{
    const struct perimeter *perimeter = &catalog_namespace(catalog, grant->namespace_id)->perimeter;
    if (!perimeter_admits(perimeter, client))
        return error_set(error, RB_UNAUTHORIZED, "AddressNotAllowed: the namespace takes no client from %s", client);
    if (perimeter->refuses_keys && grant->principal == NULL)
        return error_set(error, RB_UNAUTHORIZED,
                         "LocalAuthDisabled: the namespace takes access tokens only, and no shared access keys");
    return RB_OK;
}

static enum status verify_signature(const struct catalog *catalog, struct realm realm, struct bytes token,
                                    uint64_t now_ms, struct grant *grant, struct error *error)
{
    struct sas_token parsed;
    if (sas_parse(token, &parsed, error) != RB_OK)
        return error->code;
    struct proof proof = {
        .rule_name = bytes_of_text(parsed.key_name),
        .token = &parsed,
        .path = realm.path != NULL ? realm.path : parsed.scope.text,
    };
    grant->scope = parsed.scope;
    grant->expires_ms = parsed.expires_ms;
    if (!verify(catalog, realm, &proof, grant))
        return error_set(error, RB_UNAUTHORIZED,
                         "InvalidSignature: the token was not signed with a key of the rule that it names");
    if (parsed.expires_ms <= now_ms)
        return error_set(error, RB_UNAUTHORIZED, "ExpiredToken: the token expired %" PRIu64 " s ago",
                         (now_ms - parsed.expires_ms) / 1000);
    return RB_OK;
}

static bool holds_role(const struct catalog *catalog, const struct principal *principal, const struct name_space *space)
{
    return principal_rights(principal, &catalog->issuers, space, NULL) != 0;
}

static enum status verify_principal(const struct catalog *catalog, struct realm realm, struct bytes token,
                                    uint64_t now_ms, struct grant *grant, struct error *error)
{
    if (principal_verify(&catalog->issuers, token, now_ms, &grant->principal, error) != RB_OK)
        return error->code;
    grant->expires_ms = grant->principal->expires_ms;
    const struct name_space *space;
    bool is_named = names_namespace(catalog, realm, &space);
    if (is_named && holds_role(catalog, grant->principal, space))
        grant->namespace_id = space->id;
    while (!is_named && (space = catalog_next_namespace(catalog, space)) != NULL) {
        if (!holds_role(catalog, grant->principal, space))
            continue;
        if (grant->namespace_id != 0)
            return error_set(
                error, RB_UNAUTHORIZED,
                "AmbiguousNamespace: '%s' has roles in several namespaces: connect to one by its host name",
                grant->principal->subject);
        grant->namespace_id = space->id;
    }
    if (grant->namespace_id == 0)
        return error_set(error, RB_UNAUTHORIZED, "NoRole: neither '%s' nor any of its groups has a role here",
                         grant->principal->subject);
    return RB_OK;
}

void grant_free(struct grant *grant)
{
    principal_free(grant->principal);
    *grant = (struct grant){0};
}

bool grant_is_public(const struct grant *grant)
{
    uint8_t digest[KEY_DIGEST_BYTES];
    digest_key(digest, bytes_of_text(EMULATOR_KEY));
    return crypto_verify_32(digest, grant->key_digest) == 0;
}

enum status access_verify_token(const struct catalog *catalog, struct realm realm, struct bytes token, uint64_t now_ms,
                                struct grant *grant, struct error *error)
{
    *grant = (struct grant){0};
    if ((jwt_is_likely(token) ? verify_principal : verify_signature)(catalog, realm, token, now_ms, grant, error) ==
            RB_OK &&
        check_perimeter(catalog, realm.client, grant, error) == RB_OK)
        return RB_OK;
    grant_free(grant);
    return error->code;
}

enum status access_verify_key(const struct catalog *catalog, struct realm realm, struct bytes rule_name,
                              struct bytes key, struct grant *grant, struct error *error)
{
    struct proof proof = {.rule_name = rule_name};
    digest_key(proof.key_digest, key);
    *grant = (struct grant){.expires_ms = UINT64_MAX};
    if (!verify(catalog, realm, &proof, grant))
        return error_set(error, RB_UNAUTHORIZED, "the key's name or the key is wrong");
    return check_perimeter(catalog, realm.client, grant, error);
}

/* An entity is looked up by name, since a secondary's fresh copy of it has another id. */
static bool still_has_key(const struct catalog *catalog, const struct name_space *space, struct grant *grant)
{
    struct proof proof = {.rule_name = bytes_of_text(grant->rule_name)};
    memcpy(proof.key_digest, grant->key_digest, sizeof proof.key_digest);
    if (space == NULL)
        return false;
    if (grant->entity == 0)
        return verify_namespace(catalog, space, &proof, grant);
    const struct entity *entity = catalog_find_entity(space, bytes_of(grant->scope.text, grant->entity_name_length));
    if (entity == NULL)
        return false;
    grant->entity = entity->id;
    return verify_rules(&entity->access, &proof, grant);
}

enum status access_recheck(const struct catalog *catalog, const char *client, struct grant *grant, struct error *error)
{
    const struct name_space *space = catalog_namespace(catalog, grant->namespace_id);
    if (grant->principal != NULL && !holds_role(catalog, grant->principal, space))
        return error_set(error, RB_UNAUTHORIZED, "the role was removed");
    if (grant->principal == NULL && !still_has_key(catalog, space, grant))
        return error_set(error, RB_UNAUTHORIZED, "the key was replaced or removed");
    return check_perimeter(catalog, client, grant, error);
}

bool access_allows(const struct catalog *catalog, const struct grant *grant, const char *path, unsigned rights,
                   uint64_t now_ms)
{
    if (now_ms >= grant->expires_ms)
        return false;
    if (grant->principal != NULL)
        return (principal_rights(grant->principal, &catalog->issuers, catalog_namespace(catalog, grant->namespace_id),
                                 path) &
                rights) != 0;
    return (grant->rights & rights) != 0 && resource_covers(grant->scope.text, path) &&
           (grant->entity == 0 || resource_stays_in_entity(path + grant->entity_name_length));
}

enum status access_refuse(const char *path, unsigned rights, struct error *error)
{
    const char *needed = (rights & RIGHT_SEND) && (rights & RIGHT_LISTEN) ? "'Send' or 'Listen'"
                         : (rights & RIGHT_SEND)                          ? "'Send'"
                         : (rights & RIGHT_LISTEN)                        ? "'Listen'"
                                                                          : "'Manage'";
    return error_set(error, RB_UNAUTHORIZED,
                     "Unauthorized access: this needs a valid token or key with the right %s for '%s'", needed, path);
}
