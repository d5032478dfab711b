/* Operators and certificates. Both start with a survey, since each node has some from its own files. */
#include "broker/admin/api.h"

static void survey_then(struct exchange *exchange, exchange_step *next)
{
    exchange_then(exchange, next);
    shard_survey(exchange->service->shard, &exchange->waiting.survey);
}

static void reply_with_certificates(struct exchange *exchange)
{
    const struct survey_call *survey = &exchange->waiting.survey;
    json_object *body = json_object_new_object();
    json_object *list = json_set_array(body, "certificates"), *silent = json_set_array(body, "unreachable");
    for (size_t i = 0; i < survey->stock->certificate_count; i++) {
        const struct certificate_report *report = &survey->stock->certificates[i];
        json_object *described = json_append_object(list);
        json_set_number(described, "node", report->node);
        json_set_text(described, "use", certificate_use_name(report->use));
        json_set_text(described, "subject", report->label.subject);
        json_set_text(described, "sha256", report->label.fingerprint);
        json_set_text(described, "authority_key_id", report->label.signer);
        json_set_number(described, "expires_ms", report->label.expiry_ms);
    }
    for (size_t i = 0; i < survey->node_count; i++)
        if (!survey->nodes[i].reachable)
            json_object_array_add(silent, json_object_new_uint64(survey->nodes[i].node));
    exchange_reply(exchange, 200, body);
}

void api_list_certificates(struct exchange *exchange)
{
    survey_then(exchange, reply_with_certificates);
}

static void reply_with_operators(struct exchange *exchange)
{
    struct operators in_force =
        operators_in_force(&gateway_catalog(exchange->gateway)->operators, &exchange->waiting.survey.stock->operators);
    json_object *body = json_object_new_object(), *list = json_set_array(body, "operators");
    json_set_text(body, "you", exchange->operator_name);
    for (size_t i = 0; i < in_force.count; i++) {
        json_object *described = json_append_object(list);
        json_set_text(described, "name", in_force.list[i].name);
        json_set_text(described, "source", in_force.list[i].created_ms != 0 ? "catalog" : "config");
        if (in_force.list[i].created_ms != 0)
            json_set_number(described, "created_ms", in_force.list[i].created_ms);
    }
    operators_free(&in_force);
    exchange_reply(exchange, 200, body);
}

void api_list_operators(struct exchange *exchange)
{
    if (!exchange_awaits_catalog(exchange))
        survey_then(exchange, reply_with_operators);
}

/* The path has no use for this level, and the token must last until the change is made. */
static struct buffer *token_of(struct exchange *exchange)
{
    return &exchange->parameters[1];
}

static void reply_with_token(struct exchange *exchange)
{
    json_object *body = json_object_new_object();
    json_set(body, "name", json_of_bytes(buffer_bytes(&exchange->parameters[0])));
    json_set(body, "token", json_of_bytes(buffer_bytes(token_of(exchange))));
    exchange_reply(exchange, 201, body);
}

static void create_operator(struct exchange *exchange)
{
    const struct operators *configured = &exchange->waiting.survey.stock->operators;
    struct operator_digits token = operator_token_new(gateway_scheduler(exchange->gateway)->platform);
    uint8_t hash[TOKEN_HASH_BYTES];
    operator_token_hash(bytes_of_text(token.text), hash);
    buffer_put(token_of(exchange), bytes_of_text(token.text));
    manage_create_operator(exchange->gateway, buffer_bytes(&exchange->parameters[0]), hash, configured,
                           exchange_then(exchange, reply_with_token));
}

void api_create_operator(struct exchange *exchange)
{
    if (api_read_empty_body(exchange))
        survey_then(exchange, create_operator);
}

static void revoke_operator(struct exchange *exchange)
{
    const struct operators *configured = &exchange->waiting.survey.stock->operators;
    manage_revoke_operator(exchange->gateway, buffer_bytes(&exchange->parameters[0]), configured,
                           exchange_then(exchange, api_reply_deleted));
}

void api_revoke_operator(struct exchange *exchange)
{
    survey_then(exchange, revoke_operator);
}
