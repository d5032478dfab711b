#include "broker/cli/commands.h"
#include "broker/cli/terminal.h"

static enum status ask_about(const char *method, const char *name, struct api_client *client, json_object **result,
                             struct error *error)
{
    if (api_client_call(client, &(struct api_request){method, .path = {"namespaces", name}}, result, error) != RB_OK)
        return error->code;
    char *connection_string = context_connection_string(api_client_context(client), *result);
    json_set_text(*result, "connection_string", connection_string);
    free(connection_string);
    return RB_OK;
}

enum status namespace_create(const struct invocation *invocation, struct api_client *client, json_object **result,
                             struct error *error)
{
    return ask_about("PUT", invocation->name, client, result, error);
}

enum status namespace_show(const struct invocation *invocation, struct api_client *client, json_object **result,
                           struct error *error)
{
    return ask_about("GET", invocation->name, client, result, error);
}

void namespace_print(json_object *result)
{
    terminal_line(stdout, "%s", json_member_text(result, "connection_string"));
}

enum status namespace_list(const struct invocation *invocation, struct api_client *client, json_object **result,
                           struct error *error)
{
    (void)invocation;
    return api_client_call(client, &(struct api_request){"GET", .path = {"namespaces"}}, result, error);
}

void namespace_print_list(json_object *result)
{
    for (size_t i = 0; i < json_member_length(result, "namespaces"); i++)
        terminal_line(stdout, "%s", json_member_text(json_member_element(result, "namespaces", i), "name"));
}
