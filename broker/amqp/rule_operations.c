/* The management operations on a subscription's rules. */
#include "broker/amqp/operation.h"
#include "broker/amqp/rule_format.h"
#include "broker/gateway/manage.h"
#include "proto/amqp/writer.h"

static enum status check_node(const struct link *link, struct error *error)
{
    if (link->address.subscription == 0 || link->address.subqueue != SUBQUEUE_MAIN)
        return error_set(error, RB_NOT_ALLOWED, "only a subscription has rules, and '%.*s' is none",
                         BYTES_FORMAT(link->entity_path));
    return RB_OK;
}

static struct bytes rule_name(const struct request *request)
{
    return amqp_text(request_argument(request, "rule-name"));
}

enum status add_rule(struct request *request, struct error *error)
{
    struct rule rule;
    if (check_node(request->link, error) != RB_OK ||
        rule_from_amqp(request_argument(request, "rule-description"), &rule, error) != RB_OK)
        return error->code;
    rule.name = rule_name(request);
    struct address address = request->link->address;
    request->call.done = operation_done;
    manage_add_rule(request_gateway(request), address.entity, address.subscription, &rule, false, &request->call);
    return RB_OK;
}

enum status remove_rule(struct request *request, struct error *error)
{
    if (check_node(request->link, error) != RB_OK)
        return error->code;
    struct address address = request->link->address;
    request->call.done = operation_done;
    manage_remove_rule(request_gateway(request), address.entity, address.subscription, rule_name(request),
                       &request->call);
    return RB_OK;
}

static enum status reply_with_rules(struct request *request, struct error *error)
{
    int64_t skip, top;
    if (operation_read_integer(request, "skip", 0, &skip, error) != RB_OK ||
        operation_read_integer(request, "top", 0, &top, error) != RB_OK)
        return error->code;
    /* A link does not outlive its subscription. */
    struct address address = request->link->address;
    const struct entity *topic = catalog_entity(gateway_catalog(request_gateway(request)), address.entity);
    size_t count;
    const struct stored_rule **rules = catalog_list_rules(catalog_subscription(topic, address.subscription), &count);
    struct buffer *out = &request->results;
    for (uint64_t i = (uint64_t)skip; i < MIN(count, (uint64_t)skip + (uint64_t)top); i++) {
        size_t map = amqp_begin_map(out);
        amqp_put_string(out, bytes_of_text("rule-description"));
        rule_to_amqp(out, &rules[i]->rule, rules[i]->created_ms);
        amqp_end(out, map);
    }
    free(rules);
    struct reply reply = request_begin_reply(request);
    operation_put_list(reply, "rules", request);
    request_end_reply(request, reply);
    return RB_OK;
}

static void catalog_arrived(struct call *call, const struct error *failure)
{
    struct error error;
    if (!operation_failed(call, failure) && reply_with_rules(request_of(call), &error) != RB_OK)
        request_fail(request_of(call), &error);
}

enum status enumerate_rules(struct request *request, struct error *error)
{
    if (check_node(request->link, error) != RB_OK)
        return error->code;
    if (gateway_catalog_is_current(request_gateway(request)))
        return reply_with_rules(request, error);
    request_reserve(request, BATCH_BYTES_MAX);
    request->call.done = catalog_arrived;
    gateway_await_catalog(request_gateway(request), &request->call);
    return RB_OK;
}
