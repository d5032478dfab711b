#include "broker/amqp/credentials.h"

#include "broker/amqp/link.h"
#include "broker/gateway/audit.h"

/* Timers are monotonic and expiry is not, so a long wait is cut into parts in case the cluster's time jumps. */
enum { EXPIRY_CHECK_MS_MAX = 5 * 60 * 1000 };

static struct realm realm_of(const struct credentials *credentials)
{
    return (struct realm){.namespace_id = credentials->namespace_id, .host = buffer_bytes(&credentials->host)};
}

static void set_timers(struct client *client)
{
    struct credentials *credentials = &client->credentials;
    if (credentials->grant_count > 0 && client->wire.phase == AMQP_OPENED)
        timer_stop(&credentials->deadline);
    else if (!timer_is_running(&credentials->deadline))
        timer_start(&credentials->deadline, UNAUTHENTICATED_MS_MAX);

    uint64_t first_ms = UINT64_MAX;
    for (size_t i = 0; i < credentials->grant_count; i++)
        first_ms = MIN(first_ms, credentials->grants[i].expires_ms);
    uint64_t now_ms = gateway_time_ms(client->gateway);
    if (first_ms == UINT64_MAX)
        timer_stop(&credentials->expiry);
    else
        timer_start(&credentials->expiry, MIN(first_ms - MIN(first_ms, now_ms), EXPIRY_CHECK_MS_MAX));
}

static enum status add_grant(struct client *client, const struct grant *grant, struct error *error)
{
    struct credentials *credentials = &client->credentials;
    size_t slot = 0;
    for (; slot < credentials->grant_count; slot++) {
        const struct grant *earlier = &credentials->grants[slot];
        if (earlier->expires_ms != UINT64_MAX && earlier->entity == grant->entity &&
            strcmp(earlier->rule_name, grant->rule_name) == 0 &&
            bytes_equal_ignoring_case(bytes_of_text(earlier->scope.text), bytes_of_text(grant->scope.text)))
            break;
    }
    if (slot == GRANTS_MAX)
        return error_set(error, RB_QUOTA, "a connection holds at most %d tokens", GRANTS_MAX);
    if (slot == credentials->grant_count)
        credentials->grants = memory_resize(credentials->grants, ++credentials->grant_count, sizeof *grant);
    credentials->grants[slot] = *grant;
    credentials->namespace_id = grant->namespace_id;
    client->wire.trusted = true;
    set_timers(client);
    return RB_OK;
}

enum status credentials_put_token(struct client *client, struct bytes token, struct bytes audience, struct error *error)
{
    struct resource_path path;
    struct realm realm = realm_of(&client->credentials);
    if (audience.size > 0 && resource_path_of_uri(audience, &path))
        realm.path = path.text;
    struct grant grant;
    if (access_verify_token(gateway_catalog(client->gateway), realm, token, gateway_time_ms(client->gateway), &grant,
                            error) != RB_OK)
        return error->code;
    if (audience.size > 0 && !(realm.path != NULL && resource_covers(grant.scope.text, realm.path)))
        return error_set(error, RB_UNAUTHORIZED, "InvalidAudience: the token is for '%s', which does not cover '%.*s'",
                         grant.scope.text, BYTES_FORMAT(audience));
    return add_grant(client, &grant, error);
}

static void forget_login(struct credentials *credentials)
{
    if (credentials->password.size > 0)
        explicit_bzero(credentials->password.data, credentials->password.size);
    buffer_free(&credentials->password);
    buffer_free(&credentials->user);
}

static enum amqp_login_result verify_login(struct client *client)
{
    struct credentials *credentials = &client->credentials;
    struct grant grant;
    struct error error;
    if (access_verify_key(gateway_catalog(client->gateway), realm_of(credentials), buffer_bytes(&credentials->user),
                          buffer_bytes(&credentials->password), &grant, &error) != RB_OK ||
        add_grant(client, &grant, &error) != RB_OK)
        return AMQP_LOGIN_REFUSED;
    return AMQP_LOGIN_OK;
}

static void finish_login(struct client *client, enum amqp_login_result result)
{
    if (result == AMQP_LOGIN_REFUSED) { /* Not with the name, which is the key when the two were swapped. */
        audit_count_bad_credential(client->gateway);
        log_event(gateway_scheduler(client->gateway)->platform, LOG_INFO, "refused an AMQP login",
                  LOG_FIELDS("client", client->transport->peer_address, "cause", "the key's name or the key is wrong"));
    }
    forget_login(&client->credentials);
    amqp_connection_answer_login(&client->wire, result);
}

static void retry_login(struct call *call, const struct error *failure)
{
    struct client *client = CONTAINER_OF(call, struct client, credentials.catalog);
    finish_login(client, failure != NULL ? AMQP_LOGIN_TRY_LATER : verify_login(client));
}

void credentials_log_in(struct client *client, struct bytes user, struct bytes password)
{
    buffer_put(&client->credentials.user, user);
    buffer_put(&client->credentials.password, password);
    enum amqp_login_result result = verify_login(client);
    if (result != AMQP_LOGIN_OK && !gateway_catalog_is_current(client->gateway))
        gateway_await_catalog(client->gateway, &client->credentials.catalog);
    else
        finish_login(client, result);
}

const struct grant *credentials_find(struct client *client, const char *path, unsigned rights)
{
    uint64_t now_ms = gateway_time_ms(client->gateway);
    for (size_t i = 0; i < client->credentials.grant_count; i++)
        if (access_allows(&client->credentials.grants[i], path, rights, now_ms))
            return &client->credentials.grants[i];
    return NULL;
}

enum status credentials_check(struct client *client, const char *path, unsigned rights, struct error *error)
{
    return credentials_find(client, path, rights) != NULL ? RB_OK : access_refuse(path, rights, error);
}

bool credentials_come_from(const struct client *client, uint64_t entity)
{
    for (size_t i = 0; i < client->credentials.grant_count; i++)
        if (client->credentials.grants[i].entity == entity)
            return true;
    return false;
}

void credentials_review(struct client *client)
{
    struct credentials *credentials = &client->credentials;
    uint64_t now_ms = gateway_time_ms(client->gateway);
    for (size_t i = credentials->grant_count; i-- > 0;) {
        struct grant *grant = &credentials->grants[i];
        unsigned earlier_rights = grant->rights;
        const char *loss = NULL;
        if (grant->expires_ms <= now_ms)
            loss = "the token has expired";
        else if (!access_recheck(gateway_catalog(client->gateway), grant))
            loss = "the key was replaced or removed";
        if (loss == NULL && grant->rights == earlier_rights)
            continue;

        struct resource_path scope = grant->scope;
        if (loss != NULL)
            *grant = credentials->grants[--credentials->grant_count];
        links_reauthorize(client, scope.text, loss != NULL ? loss : "the key's rights have changed");
    }
    set_timers(client);
}

static void grant_expired(struct timer *timer)
{
    credentials_review(CONTAINER_OF(timer, struct client, credentials.expiry));
}

static void deadline_passed(struct timer *timer)
{
    struct client *client = CONTAINER_OF(timer, struct client, credentials.deadline);
    /* Only a forced close makes the SDKs reconnect, which is right unless the client never had a valid key. */
    bool is_at_fault = !client->wire.trusted && gateway_catalog_is_current(client->gateway);
    amqp_connection_close(&client->wire, is_at_fault ? AMQP_UNAUTHORIZED_ACCESS : AMQP_CONNECTION_FORCED, "%s for %d s",
                          client->wire.phase == AMQP_OPENED ? "the connection has had no valid token"
                                                            : "the handshake has not been completed",
                          UNAUTHENTICATED_MS_MAX / 1000);
}

void credentials_set_host(struct client *client, struct bytes host)
{
    client->credentials.host.size = 0;
    buffer_put(&client->credentials.host, bytes_of(host.data, MIN(host.size, HOST_BYTES_MAX)));
}

void credentials_note_open(struct client *client)
{
    set_timers(client);
}

void credentials_init(struct client *client)
{
    struct credentials *credentials = &client->credentials;
    credentials->catalog.done = retry_login;
    timer_init(&credentials->expiry, gateway_scheduler(client->gateway), grant_expired);
    timer_init(&credentials->deadline, gateway_scheduler(client->gateway), deadline_passed);
    set_timers(client);
}

void credentials_free(struct client *client)
{
    struct credentials *credentials = &client->credentials;
    call_cancel(&credentials->catalog);
    timer_stop(&credentials->expiry);
    timer_stop(&credentials->deadline);
    forget_login(credentials);
    buffer_free(&credentials->host);
    free(credentials->grants);
}
