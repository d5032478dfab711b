#include "broker/cli/commands.h"
#include "broker/cli/terminal.h"

static void add_connection_string(const struct api_client *client, json_object *key, const char *member,
                                  const char *which)
{
    char *text = context_connection_string(api_client_context(client), key, which);
    json_set_text(key, member, text);
    free(text);
}

/* `action` ends the path, unless it is NULL. Releases the body. */
static enum status ask(const char *method, const char *action, json_object *body, const struct invocation *invocation,
                       struct api_client *client, json_object **result, struct error *error)
{
    struct api_request request = command_request(method, invocation, client);
    const char **segment = &request.path[2];
    if (invocation_has(invocation, OPTION_ENTITY)) {
        *segment++ = "entities";
        *segment++ = invocation_value(invocation, OPTION_ENTITY, "");
    }
    *segment++ = "keys";
    *segment++ = invocation->name;
    *segment = action;
    request.body = body;
    enum status status = api_client_call(client, &request, result, error);
    json_object_put(body);
    if (status == RB_OK && json_member(*result, "primary_key", json_type_string) != NULL) {
        add_connection_string(client, *result, "connection_string", "primary_key");
        add_connection_string(client, *result, "secondary_connection_string", "secondary_key");
    }
    return status;
}

enum status key_create(const struct invocation *invocation, struct api_client *client, json_object **result,
                       struct error *error)
{
    json_object *body = json_object_new_object();
    command_split_lists(&invocation->options[OPTION_RIGHTS], json_set_array(body, "rights"));
    return ask("PUT", NULL, body, invocation, client, result, error);
}

enum status key_get(const struct invocation *invocation, struct api_client *client, json_object **result,
                    struct error *error)
{
    return ask("GET", NULL, NULL, invocation, client, result, error);
}

enum status key_rotate(const struct invocation *invocation, struct api_client *client, json_object **result,
                       struct error *error)
{
    json_object *body = json_object_new_object();
    json_set_text(body, "key", invocation_has(invocation, OPTION_SECONDARY) ? "secondary" : "primary");
    return ask("POST", "rotate", body, invocation, client, result, error);
}

enum status key_delete(const struct invocation *invocation, struct api_client *client, json_object **result,
                       struct error *error)
{
    if (command_confirm_deletion(invocation, client, ", and shut out all who use it", error) != RB_OK)
        return error->code;
    return ask("DELETE", NULL, NULL, invocation, client, result, error);
}

static void add_rights(struct table *table, const json_object *key)
{
    char *rights = json_member_joined(key, "rights");
    table_add(table, "%s", rights);
    free(rights);
}

void key_print_list(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    struct table table = TABLE_HEADED("name", "rights");
    for (size_t i = 0; i < json_member_length(result, "keys"); i++) {
        const json_object *key = json_member_element(result, "keys", i);
        table_add(&table, "%s", json_member_text(key, "name"));
        add_rights(&table, key);
    }
    table_print(&table, stdout);
}

void key_print(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    struct table table = {.columns = 2};
    table_add(&table, "rights");
    add_rights(&table, result);
    table_add(&table, "primary");
    table_add(&table, "%s", json_member_text(result, "connection_string"));
    table_add(&table, "secondary");
    table_add(&table, "%s", json_member_text(result, "secondary_connection_string"));
    table_print(&table, stdout);
}
