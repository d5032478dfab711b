#include "broker/cli/commands.h"
#include "broker/cli/perimeter_flags.h"
#include "broker/cli/setting_flags.h"

/* Releases the body. */
static enum status ask(const char *method, const char *name, json_object *body, struct api_client *client,
                       json_object **result, struct error *error)
{
    enum status status =
        api_client_call(client, &(struct api_request){method, {"namespaces", name}, body}, result, error);
    json_object_put(body);
    if (status != RB_OK || json_member_length(*result, "keys") == 0)
        return status;
    char *connection_string =
        context_connection_string(api_client_context(client), json_member_element(*result, "keys", 0), "primary_key");
    json_set_text(*result, "connection_string", connection_string);
    free(connection_string);
    return RB_OK;
}

static json_object *given_quotas(const struct invocation *invocation)
{
    json_object *body = json_object_new_object();
    json_set(body, "quotas", json_object_get(invocation->quotas));
    return body;
}

enum status namespace_create(const struct invocation *invocation, struct api_client *client, json_object **result,
                             struct error *error)
{
    return ask("PUT", invocation->name, given_quotas(invocation), client, result, error);
}

enum status namespace_get(const struct invocation *invocation, struct api_client *client, json_object **result,
                          struct error *error)
{
    return ask("GET", invocation->name, NULL, client, result, error);
}

enum status namespace_update(const struct invocation *invocation, struct api_client *client, json_object **result,
                             struct error *error)
{
    if (perimeter_flags_apply(invocation, client, error) != RB_OK)
        return error->code;
    return ask("PATCH", invocation->name, given_quotas(invocation), client, result, error);
}

static enum status confirm_deletion(const struct invocation *invocation, struct api_client *client, struct error *error)
{
    json_object *space = NULL;
    if (ask("GET", invocation->name, NULL, client, &space, error) != RB_OK)
        return error->code;
    enum status answer = command_confirm(invocation, error,
                                         "Delete the namespace '%s' with its keys, its %" PRIu64
                                         " queues and topics, and all their messages?",
                                         invocation->name, json_member_number(space, "entities"));
    json_object_put(space);
    return answer;
}

enum status namespace_delete(const struct invocation *invocation, struct api_client *client, json_object **result,
                             struct error *error)
{
    if (!invocation_has(invocation, OPTION_YES) && confirm_deletion(invocation, client, error) != RB_OK)
        return error->code;
    return ask("DELETE", invocation->name, NULL, client, result, error);
}

void namespace_print(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    struct table table = {.columns = 2};
    table_add(&table, "connection string");
    table_add(&table, "%s", json_member_text(result, "connection_string"));
    perimeter_tabulate(&table, json_member(result, "access", json_type_object));
    setting_flags_tabulate(&table, QUOTAS, QUOTA_COUNT, json_member(result, "quotas", json_type_object));
    table_print(&table, stdout);
}

void namespace_print_list(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    struct table table = TABLE_HEADED("name", "tier", "units", "entities");
    for (size_t i = 0; i < json_member_length(result, "namespaces"); i++) {
        const json_object *space = json_member_element(result, "namespaces", i);
        table_add(&table, "%s", json_member_text(space, "name"));
        table_add(&table, "%s", json_member_text(space, "tier"));
        table_add(&table, "%" PRIu64, json_member_number(space, "messaging_units"));
        table_add(&table, "%" PRIu64, json_member_number(space, "entities"));
    }
    table_print(&table, stdout);
}
