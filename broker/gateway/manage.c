#include "broker/gateway/manage.h"

#include <sodium.h>

#include "base/endpoint.h"
#include "broker/catalog/records.h"
#include "broker/gateway/inspection.h"
#include "broker/gateway/routes.h"
#include "broker/model/names.h"

/* A change goes through four steps: the catalog commits it, the nodes learn of it, so does a paired region, and the
 * partitions obey it. */
struct change_in_progress {
    struct job job;
    struct call step;
    bool concerns_partitions;
    bool tells_version; /* the caller is a change_call */
    uint64_t version, entity;
    uint64_t paired_namespace; /* 0 if it concerns none */
};

static struct change_in_progress *change_of(struct call *step)
{
    return CONTAINER_OF(step, struct change_in_progress, step);
}

static void release(struct job *job)
{
    struct change_in_progress *change = CONTAINER_OF(job, struct change_in_progress, job);
    call_cancel(&change->step);
    free(change);
}

static void on_obeyed(struct call *step, const struct error *failure)
{
    job_finish(&change_of(step)->job, failure);
}

static void on_copied(struct call *step, const struct error *failure)
{
    struct change_in_progress *change = change_of(step);
    step->done = on_obeyed;
    if (failure != NULL || !change->concerns_partitions)
        job_finish(&change->job, failure);
    else
        inspection_await_version(change->job.gateway, change->entity, change->version, step);
}

static void on_nodes_informed(struct call *step, const struct error *failure)
{
    struct change_in_progress *change = change_of(step);
    struct change_detour *detour = change->job.gateway->detour;
    step->done = on_copied;
    if (failure != NULL || change->paired_namespace == 0)
        on_copied(step, failure);
    else
        detour->await_copy(detour, change->paired_namespace, change->version, step);
}

static void on_answered(struct call *step, struct reader *result)
{
    struct change_in_progress *change = change_of(step);
    change->version = reader_varint(result);
    change->entity = reader_varint(result);
    if (change->tells_version && change->job.caller != NULL)
        CONTAINER_OF(change->job.caller, struct change_call, call)->version = change->version;
}

static void on_committed(struct call *step, const struct error *failure)
{
    struct change_in_progress *change = change_of(step);
    step->done = on_nodes_informed;
    if (failure != NULL)
        job_finish(&change->job, failure);
    else
        gateway_await_version(change->job.gateway, change->version, step);
}

static bool concerns_partitions(uint8_t operation)
{
    return operation != OPERATION_CREATE_NAMESPACE && operation != OPERATION_UPDATE_NAMESPACE &&
           (operation < OPERATION_CREATE_OPERATOR || operation > OPERATION_REBALANCE) &&
           (operation < OPERATION_PAIR_SECONDARY || operation > OPERATION_STEER_PAIRING) &&
           operation != OPERATION_CREATE_WEBHOOK && operation != OPERATION_DELETE_WEBHOOK;
}

/* NULL for a change to the cluster itself, or to a pairing. */
static const struct name_space *namespace_changed(const struct catalog *catalog, const struct request *request)
{
    struct reader fields = reader_of(bytes_after(buffer_bytes(&request->operation), 1));
    uint64_t subject = reader_varint(&fields);
    switch (request->code) {
    case OPERATION_UPDATE_NAMESPACE:
    case OPERATION_SET_PERIMETER:
    case OPERATION_ASSIGN_ROLE:
    case OPERATION_REMOVE_ROLE:
    case OPERATION_CREATE_WEBHOOK:
    case OPERATION_DELETE_WEBHOOK:
    case OPERATION_CREATE_ENTITY:
        return catalog_namespace(catalog, subject);
    case OPERATION_UPDATE_ENTITY:
    case OPERATION_DELETE_ENTITY:
    case OPERATION_CREATE_SUBSCRIPTION:
    case OPERATION_UPDATE_SUBSCRIPTION:
    case OPERATION_ADD_RULE:
    case OPERATION_REPLACE_RULES:
    case OPERATION_REMOVE_RULE:
    case OPERATION_SEAL: {
        const struct entity *entity = catalog_entity(catalog, subject);
        return entity != NULL ? entity->space : NULL;
    }
    default:
        return NULL;
    }
}

static struct change_in_progress *begin(struct gateway *gateway, struct request *request, struct call *call)
{
    struct change_in_progress *change = NEW(struct change_in_progress);
    job_start(&change->job, gateway, call, release);
    change->concerns_partitions = concerns_partitions(request->code);
    const struct name_space *space = namespace_changed(gateway_catalog(gateway), request);
    change->paired_namespace = gateway->detour != NULL && space != NULL && space->pairing != NULL ? space->id : 0;
    change->step.done = on_committed;
    request->answered = on_answered;
    channel_submit(channel_to(gateway, CATALOG_GROUP), request, &change->step);
    return change;
}

/* What was written into a request that is refused does not matter. */
static void submit(struct gateway *gateway, struct request *request, const struct error *refusal, struct call *call)
{
    if (refusal->code != RB_OK) {
        request_free(request);
        gateway_refuse(gateway, call, refusal);
    } else if (gateway->detour != NULL && gateway->detour->take(gateway->detour, request, call)) {
        request_free(request);
    } else {
        begin(gateway, request, call);
    }
}

void manage_submit(struct gateway *gateway, struct request *request, struct change_call *call)
{
    begin(gateway, request, &call->call)->tells_version = true;
}

static struct request *change_request(enum catalog_operation operation, const uint64_t *numbers, size_t count)
{
    struct request *request = request_new((uint8_t)operation);
    for (size_t i = 0; i < count; i++)
        buffer_put_varint(&request->operation, numbers[i]);
    return request;
}

void manage_generate_key(struct platform *platform, char text[KEY_TEXT_LENGTH + 1])
{
    uint8_t key[32];
    platform->random(platform, key, sizeof key);
    sodium_bin2base64(text, KEY_TEXT_LENGTH + 1, key, sizeof key, sodium_base64_VARIANT_ORIGINAL);
}

/* These check what would make a request too large for the log, and leave `error` alone if all is well. */
static void put_access(struct gateway *gateway, struct request *request, const struct access_rules *access,
                       struct error *error)
{
    struct access_rule rules[ACCESS_RULES_MAX];
    size_t count = access != NULL ? access->count : 0;
    if (count > ACCESS_RULES_MAX) {
        error_set(error, RB_QUOTA, "a namespace or entity has at most %d keys, not %zu", ACCESS_RULES_MAX, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        rules[i] = access->rules[i];
        key_name_check(bytes_of_text(rules[i].name), error);
        if (rules[i].rights & RIGHT_MANAGE)
            rules[i].rights |= RIGHT_SEND | RIGHT_LISTEN;
        for (size_t k = 0; k < ARRAY_LENGTH(rules[i].keys); k++)
            if (rules[i].keys[k][0] == '\0')
                manage_generate_key(gateway->scheduler->platform, rules[i].keys[k]);
    }
    access_rules_write(&request->operation, &(struct access_rules){rules, count});
}

static void put_settings(struct request *request, const struct settings *settings, enum entity_kind kind,
                         struct error *error)
{
    if (settings_check(settings, kind, error) == RB_OK)
        settings_write(&request->operation, settings);
}

static void put_rule(struct request *request, const struct rule *rule, struct error *error)
{
    struct error refusal;
    if (rule_check(rule, &refusal) == RB_OK)
        rule_write(&request->operation, rule);
    else
        *error = refusal;
}

static void put_quotas(struct gateway *gateway, struct request *request, const struct quotas *quotas,
                       struct error *error)
{
    if (quotas_check(quotas, error) == RB_OK)
        quotas_write(&request->operation, quotas);
    buffer_put_varint(&request->operation, meters_capacity(&gateway->meters));
}

void manage_create_namespace(struct gateway *gateway, struct bytes name, const struct quotas *quotas, struct call *call)
{
    struct error error = {0};
    struct access_rule root = {.name = "RootManageSharedAccessKey", .rights = RIGHT_MANAGE};
    struct request *request = request_new(OPERATION_CREATE_NAMESPACE);
    namespace_name_check(name, &error);
    buffer_put_sized(&request->operation, name);
    put_access(gateway, request, &(struct access_rules){&root, 1}, &error);
    put_quotas(gateway, request, quotas, &error);
    submit(gateway, request, &error, call);
}

void manage_update_namespace(struct gateway *gateway, uint64_t namespace_id, uint64_t if_version,
                             const struct access_rules *access, const struct quotas *quotas, struct call *call)
{
    struct error error = {0};
    struct request *request = change_request(OPERATION_UPDATE_NAMESPACE, (uint64_t[]){namespace_id, if_version}, 2);
    put_access(gateway, request, access, &error);
    put_quotas(gateway, request, quotas, &error);
    submit(gateway, request, &error, call);
}

void manage_pair(struct gateway *gateway, uint64_t namespace_id, uint8_t role, uint64_t pairing, uint8_t mode,
                 uint64_t lag_cap_ms, struct bytes other, struct call *call)
{
    struct error error = {0};
    struct request *request = change_request(role, &namespace_id, 1);
    buffer_put_u64(&request->operation, pairing);
    buffer_put_u8(&request->operation, mode);
    buffer_put_varint(&request->operation, lag_cap_ms);
    buffer_put(&request->operation, other);
    if (other.size > 256 * KIB)
        error_set(&error, RB_TOO_LARGE, "the other cluster's CAs and addresses exceed 256 KiB");
    submit(gateway, request, &error, call);
}

void manage_steer_pairing(struct gateway *gateway, uint64_t namespace_id, uint8_t order, struct call *call)
{
    struct request *request = change_request(OPERATION_STEER_PAIRING, &namespace_id, 1);
    buffer_put_u8(&request->operation, order);
    submit(gateway, request, &(struct error){0}, call);
}

void manage_delete_namespace(struct gateway *gateway, uint64_t namespace_id, struct call *call)
{
    submit(gateway, change_request(OPERATION_DELETE_NAMESPACE, &namespace_id, 1), &(struct error){0}, call);
}

static void change_operator(struct gateway *gateway, enum catalog_operation operation, struct bytes name,
                            struct bytes token_hash, const struct operators *configured, struct call *call)
{
    struct error error = {0};
    struct request *request = request_new((uint8_t)operation);
    operator_name_check(name, &error);
    buffer_put_sized(&request->operation, name);
    buffer_put(&request->operation, token_hash);
    operators_write(&request->operation, configured);
    submit(gateway, request, &error, call);
}

void manage_create_operator(struct gateway *gateway, struct bytes name, const uint8_t token_hash[TOKEN_HASH_BYTES],
                            const struct operators *configured, struct call *call)
{
    change_operator(gateway, OPERATION_CREATE_OPERATOR, name, bytes_of(token_hash, TOKEN_HASH_BYTES), configured, call);
}

void manage_revoke_operator(struct gateway *gateway, struct bytes name, const struct operators *configured,
                            struct call *call)
{
    change_operator(gateway, OPERATION_REVOKE_OPERATOR, name, (struct bytes){0}, configured, call);
}

void manage_set_perimeter(struct gateway *gateway, uint64_t namespace_id, uint64_t if_version,
                          const struct perimeter *perimeter, struct call *call)
{
    struct error error = {0};
    struct request *request = change_request(OPERATION_SET_PERIMETER, (uint64_t[]){namespace_id, if_version}, 2);
    perimeter_check(perimeter, &error);
    perimeter_write(&request->operation, perimeter);
    submit(gateway, request, &error, call);
}

void manage_put_issuer(struct gateway *gateway, const struct issuer *issuer, uint64_t if_version, struct call *call)
{
    struct error error = {0};
    struct request *request = change_request(OPERATION_PUT_ISSUER, &if_version, 1);
    issuer_check(issuer, &error);
    issuer_write(&request->operation, issuer);
    submit(gateway, request, &error, call);
}

void manage_remove_issuer(struct gateway *gateway, struct bytes name, struct call *call)
{
    struct error error = {0};
    struct request *request = request_new(OPERATION_REMOVE_ISSUER);
    issuer_name_check(name, &error);
    buffer_put_sized(&request->operation, name);
    submit(gateway, request, &error, call);
}

static void change_role(struct gateway *gateway, enum catalog_operation operation, uint64_t namespace_id,
                        const struct role_assignment *assignment, struct call *call)
{
    struct error error = {0};
    struct request *request = change_request(operation, &namespace_id, 1);
    role_check(assignment, &error);
    role_write(&request->operation, assignment);
    submit(gateway, request, &error, call);
}

void manage_assign_role(struct gateway *gateway, uint64_t namespace_id, const struct role_assignment *assignment,
                        struct call *call)
{
    change_role(gateway, OPERATION_ASSIGN_ROLE, namespace_id, assignment, call);
}

void manage_remove_role(struct gateway *gateway, uint64_t namespace_id, const struct role_assignment *assignment,
                        struct call *call)
{
    change_role(gateway, OPERATION_REMOVE_ROLE, namespace_id, assignment, call);
}

void manage_create_webhook(struct gateway *gateway, uint64_t namespace_id, const struct webhook *webhook,
                           struct call *call)
{
    struct error error = {0};
    struct request *request = change_request(OPERATION_CREATE_WEBHOOK, &namespace_id, 1);
    webhook_check(webhook, &error);
    webhook_write(&request->operation, webhook);
    submit(gateway, request, &error, call);
}

void manage_delete_webhook(struct gateway *gateway, uint64_t namespace_id, struct bytes name, struct call *call)
{
    struct error error = {0};
    struct request *request = change_request(OPERATION_DELETE_WEBHOOK, &namespace_id, 1);
    webhook_name_check(name, &error);
    buffer_put_sized(&request->operation, name);
    submit(gateway, request, &error, call);
}

/* A node that runs on another data directory than the one which was admitted is of no use to its groups. */
static uint64_t live_nodes(struct gateway *gateway)
{
    const struct peers *peers = gateway->peers;
    uint64_t bits = 0;
    for (uint32_t node = 1; node <= peers->highest; node++) {
        const struct member *member = members_on_node(&gateway_catalog(gateway)->members, node);
        if (peers_is_alive(peers, node) && (member == NULL || member->incarnation == peers->nodes[node].incarnation))
            bits |= node_bit(node);
    }
    return bits;
}

uint64_t manage_full_nodes(const struct gateway *gateway)
{
    uint64_t bits = 0;
    for (uint32_t node = 1; node <= gateway->peers->highest; node++)
        bits |= peers_is_full(gateway->peers, node) ? node_bit(node) : 0;
    return bits;
}

void manage_put_node_states(struct gateway *gateway, struct buffer *operation)
{
    buffer_put_u64(operation, live_nodes(gateway));
    buffer_put_u64(operation, manage_full_nodes(gateway));
}

void manage_create_entity(struct gateway *gateway, uint64_t namespace_id, enum entity_kind kind, struct bytes name,
                          const struct settings *settings, const struct access_rules *access, struct call *call)
{
    struct error error = {0};
    struct request *request = change_request(OPERATION_CREATE_ENTITY, &namespace_id, 1);
    buffer_put_u8(&request->operation, (uint8_t)kind);
    buffer_put_sized(&request->operation, name);
    put_settings(request, settings, kind, &error);
    put_access(gateway, request, access, &error);
    manage_put_node_states(gateway, &request->operation);
    entity_name_check(name, &error);
    submit(gateway, request, &error, call);
}

void manage_update_entity(struct gateway *gateway, uint64_t entity, uint64_t if_version,
                          const struct settings *settings, const struct access_rules *access, struct call *call)
{
    struct error error = {0};
    const struct entity *known = route_entity(gateway, (struct address){.entity = entity}, &error);
    struct request *request = change_request(OPERATION_UPDATE_ENTITY, (uint64_t[]){entity, if_version}, 2);
    if (known != NULL)
        put_settings(request, settings, known->kind, &error);
    put_access(gateway, request, access, &error);
    submit(gateway, request, &error, call);
}

void manage_delete_if(struct gateway *gateway, struct address address, uint64_t version, struct call *call)
{
    submit(gateway,
           change_request(OPERATION_DELETE_ENTITY, (uint64_t[]){address.entity, address.subscription, version}, 3),
           &(struct error){0}, call);
}

void manage_seal_if(struct gateway *gateway, struct address address, uint64_t version, enum seal seal,
                    struct call *call)
{
    submit(gateway,
           change_request(OPERATION_SEAL, (uint64_t[]){address.entity, address.subscription, version, seal}, 4),
           &(struct error){0}, call);
}

void manage_delete_entity(struct gateway *gateway, uint64_t entity, struct call *call)
{
    manage_delete_if(gateway, (struct address){.entity = entity}, 0, call);
}

void manage_create_subscription(struct gateway *gateway, uint64_t topic, struct bytes name,
                                const struct settings *settings, const struct rule *first_rule, struct call *call)
{
    struct error error = {0};
    struct request *request = change_request(OPERATION_CREATE_SUBSCRIPTION, &topic, 1);
    buffer_put_sized(&request->operation, name);
    put_settings(request, settings, ENTITY_SUBSCRIPTION, &error);
    put_rule(request, first_rule != NULL ? first_rule : &(struct rule){.name = bytes_of_text(RULE_DEFAULT_NAME)},
             &error);
    subscription_name_check(name, &error);
    submit(gateway, request, &error, call);
}

void manage_update_subscription(struct gateway *gateway, uint64_t topic, uint32_t subscription, uint64_t if_version,
                                const struct settings *settings, struct call *call)
{
    struct error error = {0};
    struct request *request =
        change_request(OPERATION_UPDATE_SUBSCRIPTION, (uint64_t[]){topic, subscription, if_version}, 3);
    put_settings(request, settings, ENTITY_SUBSCRIPTION, &error);
    submit(gateway, request, &error, call);
}

void manage_delete_subscription(struct gateway *gateway, uint64_t topic, uint32_t subscription, struct call *call)
{
    CHECK(subscription != 0);
    manage_delete_if(gateway, (struct address){.entity = topic, .subscription = subscription}, 0, call);
}

void manage_add_rule(struct gateway *gateway, uint64_t topic, uint32_t subscription, const struct rule *rule,
                     bool replace, struct call *call)
{
    struct error error = {0};
    struct request *request = change_request(OPERATION_ADD_RULE, (uint64_t[]){topic, subscription, replace}, 3);
    put_rule(request, rule, &error);
    submit(gateway, request, &error, call);
}

static enum status check_rule_set(struct bytes rules, struct error *error)
{
    struct bytes names[RULE_SET_RULES_MAX];
    struct reader reader = reader_of(rules);
    size_t count = 0;
    for (struct rule rule; reader_has_more(&reader) && rule_read(&reader, &rule); names[count++] = rule.name) {
        if (count == RULE_SET_RULES_MAX || rules.size > RULE_SET_BYTES_MAX)
            return error_set(error, RB_TOO_LARGE, "one step takes at most %d rules, of %d KB in all",
                             RULE_SET_RULES_MAX, RULE_SET_BYTES_MAX / 1024);
        if (rule_check(&rule, error) != RB_OK)
            return error_wrap(error, "the rule '%.*s'", BYTES_FORMAT(rule.name));
        for (size_t i = 0; i < count; i++)
            if (bytes_equal_ignoring_case(names[i], rule.name))
                return error_set(error, RB_INVALID, "two rules are named '%.*s'", BYTES_FORMAT(rule.name));
    }
    return RB_OK;
}

void manage_replace_rules(struct gateway *gateway, uint64_t topic, uint32_t subscription, struct bytes rules,
                          struct call *call)
{
    struct error error = {0};
    struct request *request = change_request(OPERATION_REPLACE_RULES, (uint64_t[]){topic, subscription}, 2);
    if (check_rule_set(rules, &error) == RB_OK)
        buffer_put(&request->operation, rules);
    submit(gateway, request, &error, call);
}

void manage_remove_rule(struct gateway *gateway, uint64_t topic, uint32_t subscription, struct bytes name,
                        struct call *call)
{
    struct request *request = change_request(OPERATION_REMOVE_RULE, (uint64_t[]){topic, subscription}, 2);
    buffer_put_sized(&request->operation, bytes_of(name.data, MIN(name.size, (size_t)ENTITY_NAME_LENGTH_MAX)));
    submit(gateway, request, &(struct error){0}, call);
}

void manage_raise_version(struct gateway *gateway, uint8_t version, struct call *call)
{
    struct request *request = request_new(OPERATION_RAISE_VERSION);
    buffer_put_u8(&request->operation, version);
    submit(gateway, request, &(struct error){0}, call);
}

static void put_whereabouts(struct request *request, struct bytes address, struct bytes zone, struct error *error)
{
    if (address.size >= sizeof(struct endpoint_text) || (address.size > 0 && memchr(address.data, 0, address.size)))
        error_set(error, RB_INVALID, "the address is not HOST:PORT");
    zone_check(zone, error);
    buffer_put_sized(&request->operation, address);
    buffer_put_sized(&request->operation, zone);
}

void manage_add_node(struct gateway *gateway, uint32_t node, struct bytes address, struct bytes zone, uint32_t replaces,
                     struct call *call)
{
    struct error error = {0};
    struct request *request = change_request(OPERATION_ADD_NODE, (uint64_t[]){node, replaces}, 2);
    put_whereabouts(request, address, zone, &error);
    buffer_put_u64(&request->operation, live_nodes(gateway));
    submit(gateway, request, &error, call);
}

void manage_update_node(struct gateway *gateway, uint32_t node, struct bytes address, const struct bytes *zone,
                        struct call *call)
{
    struct error error = {0};
    struct request *request = change_request(OPERATION_UPDATE_NODE, (uint64_t[]){node}, 1);
    put_whereabouts(request, address, zone != NULL ? *zone : (struct bytes){0}, &error);
    buffer_put_u8(&request->operation, zone != NULL);
    submit(gateway, request, &error, call);
}

void manage_remove_node(struct gateway *gateway, uint32_t node, struct call *call)
{
    struct request *request = change_request(OPERATION_REMOVE_NODE, (uint64_t[]){node}, 1);
    buffer_put_u64(&request->operation, live_nodes(gateway));
    submit(gateway, request, &(struct error){0}, call);
}
