#include "broker/cli/commands.h"

static enum status add_scope(const struct invocation *invocation, json_object *body, struct error *error)
{
    const char *subscription = invocation_value(invocation, OPTION_SUBSCRIPTION, NULL);
    command_copy_option(invocation, OPTION_ENTITY, body, "entity");
    if (subscription == NULL)
        return RB_OK;
    const char *slash = strrchr(subscription, '/');
    if (slash == NULL || invocation_has(invocation, OPTION_ENTITY))
        return error_set(error, RB_INVALID, "give either --entity NAME or --subscription TOPIC/NAME");
    json_set(body, "entity", json_of_bytes(bytes_of(subscription, (size_t)(slash - subscription))));
    json_set_text(body, "subscription", slash + 1);
    return RB_OK;
}

static enum status change(const struct invocation *invocation, struct api_client *client, json_object **result,
                          struct error *error)
{
    if (invocation->options[OPTION_SUBJECT].count + invocation->options[OPTION_GROUP].count != 1)
        return error_set(error, RB_INVALID, "give one --subject or one --group");
    struct api_request request = command_request("POST", invocation, client);
    request.path[2] = "roles";
    request.path[3] = invocation->command->verb;
    request.body = json_object_new_object();
    json_set_text(request.body, "role", invocation->name);
    command_copy_option(invocation, OPTION_ISSUER, request.body, "issuer");
    command_copy_option(invocation, OPTION_SUBJECT, request.body, "subject");
    command_copy_option(invocation, OPTION_GROUP, request.body, "group");
    enum status status = add_scope(invocation, request.body, error);
    if (status == RB_OK)
        status = api_client_call(client, &request, result, error);
    json_object_put(request.body);
    return status;
}

static const char *holder_of(const struct invocation *invocation)
{
    return invocation_value(invocation, OPTION_SUBJECT, invocation_value(invocation, OPTION_GROUP, ""));
}

enum status role_assign(const struct invocation *invocation, struct api_client *client, json_object **result,
                        struct error *error)
{
    return change(invocation, client, result, error);
}

enum status role_remove(const struct invocation *invocation, struct api_client *client, json_object **result,
                        struct error *error)
{
    enum status answer =
        command_confirm(invocation, error, "Take the role '%s' from '%s', and end the links that rest on it?",
                        invocation->name, holder_of(invocation));
    return answer == RB_OK ? change(invocation, client, result, error) : answer;
}

enum status role_list(const struct invocation *invocation, struct api_client *client, json_object **result,
                      struct error *error)
{
    struct api_request request = command_request("GET", invocation, client);
    request.path[2] = "roles";
    return api_client_call(client, &request, result, error);
}

void role_print_change(const struct invocation *invocation, json_object *result)
{
    terminal_line(stdout,
                  json_member_flag(result, "assigned") ? "Assigned the role %s to %s." : "Took the role %s from %s.",
                  invocation->name, holder_of(invocation));
}

void role_print_list(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    static const char *const columns[] = {"role", "issuer", "subject", "group", "entity", "subscription", NULL};
    struct table table = table_headed(columns);
    for (size_t i = 0; i < json_member_length(result, "roles"); i++) {
        for (size_t column = 0; column < table.columns; column++) {
            const char *text = json_member_text(json_member_element(result, "roles", i), columns[column]);
            table_add(&table, "%s", text[0] != '\0' ? text : "-");
        }
    }
    table_print(&table, stdout);
}
