#include "broker/amqp/credentials.h"

#include "broker/amqp/link.h"
#include "broker/gateway/audit.h"

/* Timers are monotonic and expiry is not, so a long wait is cut into parts in case the cluster's time jumps. */
enum { EXPIRY_CHECK_MS_MAX = 5 * 60 * 1000 };

static struct realm realm_of(const struct client *client)
{
    return (struct realm){.namespace_id = client->credentials.namespace_id,
                          .host = buffer_bytes(&client->credentials.host),
                          .client = client->transport->peer_address};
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

static bool renews(const struct grant *grant, const struct grant *earlier)
{
    if (grant->principal != NULL || earlier->principal != NULL)
        return grant->principal != NULL && earlier->principal != NULL &&
               principal_equals(grant->principal, earlier->principal);
    return earlier->expires_ms != UINT64_MAX && earlier->entity == grant->entity &&
           strcmp(earlier->rule_name, grant->rule_name) == 0 &&
           bytes_equal_ignoring_case(bytes_of_text(earlier->scope.text), bytes_of_text(grant->scope.text));
}

/* Takes over the grant, after a failure too. */
static enum status add_grant(struct client *client, struct grant *grant, struct error *error)
{
    struct credentials *credentials = &client->credentials;
    size_t slot = 0, principals = grant->principal != NULL;
    for (; slot < credentials->grant_count && !renews(grant, &credentials->grants[slot]); slot++)
        principals += credentials->grants[slot].principal != NULL;
    if (slot == GRANTS_MAX || principals > PRINCIPALS_MAX) {
        grant_free(grant);
        return error_set(error, RB_QUOTA, "a connection holds at most %d tokens, and those of %d principals",
                         GRANTS_MAX, PRINCIPALS_MAX);
    }
    if (slot == credentials->grant_count)
        credentials->grants = memory_resize(credentials->grants, ++credentials->grant_count, sizeof *grant);
    else
        grant_free(&credentials->grants[slot]);
    credentials->grants[slot] = *grant;
    credentials->namespace_id = grant->namespace_id;
    client->wire.trusted = true;
    set_timers(client);
    return RB_OK;
}

enum status credentials_put_token(struct client *client, struct bytes token, struct bytes audience, struct error *error)
{
    struct resource_path path;
    struct realm realm = realm_of(client);
    if (audience.size > 0 && resource_path_of_uri(audience, &path))
        realm.path = path.text;
    struct grant grant;
    if (access_verify_token(gateway_catalog(client->gateway), realm, token, gateway_time_ms(client->gateway), &grant,
                            error) != RB_OK)
        return error->code;
    if (grant.principal == NULL && audience.size > 0 &&
        !(realm.path != NULL && resource_covers(grant.scope.text, realm.path)))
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

/* The password if it is a token, else nothing. Microsoft's JMS library sends this name, which no key can have. */
static struct bytes login_token(const struct credentials *credentials)
{
    return bytes_equal_text(buffer_bytes(&credentials->user), "$jwt") ? buffer_bytes(&credentials->password)
                                                                      : (struct bytes){0};
}

static enum status verify_login(struct client *client, struct error *error)
{
    struct credentials *credentials = &client->credentials;
    if (login_token(credentials).size > 0)
        return credentials_put_token(client, login_token(credentials), (struct bytes){0}, error);
    struct grant grant;
    if (access_verify_key(gateway_catalog(client->gateway), realm_of(client), buffer_bytes(&credentials->user),
                          buffer_bytes(&credentials->password), &grant, error) != RB_OK)
        return error->code;
    return add_grant(client, &grant, error);
}

static void finish_login(struct client *client, enum amqp_login_result result, const struct error *refusal)
{
    if (result == AMQP_LOGIN_REFUSED) { /* Not with the name, which is the key when the two were swapped. */
        audit_count_bad_credential(client->gateway);
        log_event(gateway_scheduler(client->gateway)->platform, LOG_INFO, "refused an AMQP login",
                  LOG_FIELDS("client", client->transport->peer_address, "cause", refusal->text));
    }
    forget_login(&client->credentials);
    amqp_connection_answer_login(&client->wire, result);
}

static void attempt_login(struct call *call, const struct error *failure)
{
    struct client *client = CONTAINER_OF(call, struct client, credentials.wait);
    struct credentials *credentials = &client->credentials;
    struct error error;
    if (failure != NULL)
        finish_login(client, AMQP_LOGIN_TRY_LATER, failure);
    else if (verify_login(client, &error) == RB_OK)
        finish_login(client, AMQP_LOGIN_OK, NULL);
    else if (!gateway_awaits_news(client->gateway, login_token(credentials), &credentials->awaited, call))
        finish_login(client, AMQP_LOGIN_REFUSED, &error);
}

void credentials_log_in(struct client *client, struct bytes user, struct bytes password)
{
    buffer_put(&client->credentials.user, user);
    buffer_put(&client->credentials.password, password);
    attempt_login(&client->credentials.wait, NULL);
}

const struct grant *credentials_find(struct client *client, const char *path, unsigned rights)
{
    uint64_t now_ms = gateway_time_ms(client->gateway);
    for (size_t i = 0; i < client->credentials.grant_count; i++)
        if (access_allows(gateway_catalog(client->gateway), &client->credentials.grants[i], path, rights, now_ms))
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
    struct buffer lapses = {0}; /* so that each link is checked once, against the grants that are left */
    for (size_t i = credentials->grant_count; i-- > 0;) {
        struct grant *grant = &credentials->grants[i];
        unsigned earlier_rights = grant->rights;
        struct error loss = {0};
        if (grant->expires_ms <= now_ms)
            error_set(&loss, RB_UNAUTHORIZED, "the token has expired");
        else
            access_recheck(gateway_catalog(client->gateway), client->transport->peer_address, grant, &loss);
        if (loss.code == RB_OK && grant->principal == NULL && grant->rights == earlier_rights)
            continue;

        struct lapse lapse = {grant->scope, loss};
        if (loss.code == RB_OK) {
            error_set(&lapse.reason, RB_UNAUTHORIZED, "%s",
                      grant->principal != NULL ? "the role was removed" : "the key's rights have changed");
        } else {
            grant_free(grant);
            *grant = credentials->grants[--credentials->grant_count];
        }
        buffer_put(&lapses, bytes_of(&lapse, sizeof lapse));
    }
    if (lapses.size > 0)
        links_reauthorize(client, (const struct lapse *)lapses.data, lapses.size / sizeof(struct lapse));
    buffer_free(&lapses);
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
    credentials->wait.done = attempt_login;
    timer_init(&credentials->expiry, gateway_scheduler(client->gateway), grant_expired);
    timer_init(&credentials->deadline, gateway_scheduler(client->gateway), deadline_passed);
    set_timers(client);
}

void credentials_free(struct client *client)
{
    struct credentials *credentials = &client->credentials;
    call_cancel(&credentials->wait);
    timer_stop(&credentials->expiry);
    timer_stop(&credentials->deadline);
    forget_login(credentials);
    buffer_free(&credentials->host);
    for (size_t i = 0; i < credentials->grant_count; i++)
        grant_free(&credentials->grants[i]);
    free(credentials->grants);
}
