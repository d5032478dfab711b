#include "base/quantity.h"
#include "broker/cli/commands.h"

static enum status ask(const char *method, json_object *body, const struct invocation *invocation,
                       struct api_client *client, json_object **result, struct error *error)
{
    struct api_request request = command_request(method, invocation, client);
    request.path[2] = "event-subscriptions";
    request.path[3] = invocation->name;
    request.body = body;
    return api_client_call(client, &request, result, error);
}

static enum status add_subscriptions(const struct texts *names, json_object *entities, struct error *error)
{
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->list[i], *slash = strrchr(name, '/');
        if (slash == NULL)
            return error_set(error, RB_INVALID, "--subscription takes TOPIC/NAME, not '%s'", name);
        char *path = text_format("%.*s/Subscriptions%s", (int)(slash - name), name, slash);
        json_object_array_add(entities, json_object_new_string(path));
        free(path);
    }
    return RB_OK;
}

static enum status fill_body(const struct invocation *invocation, const struct context *context, json_object *body,
                             struct error *error)
{
    command_copy_option(invocation, OPTION_URL, body, "url");
    command_copy_option(invocation, OPTION_SCHEMA, body, "schema");
    command_copy_options(invocation, OPTION_EVENT_TYPE, body, "types");
    json_object *entities = command_copy_options(invocation, OPTION_ENTITY, body, "entities");
    struct endpoint endpoint;
    if (add_subscriptions(&invocation->options[OPTION_SUBSCRIPTION],
                          entities != NULL ? entities : json_set_array(body, "entities"), error) != RB_OK ||
        command_copy_file(invocation, OPTION_SECRET_FILE, body, "secret", error) != RB_OK ||
        command_copy_authorities(invocation, OPTION_WEBHOOK_CA, body, error) != RB_OK ||
        context_client_endpoint(context, &endpoint, error) != RB_OK)
        return error->code;
    char *url = text_format("%s://%s", context->plain_text ? "http" : "https", endpoint_format(&endpoint).text);
    json_set_text(body, "endpoint", url);
    free(url);
    return RB_OK;
}

enum status event_subscription_create(const struct invocation *invocation, struct api_client *client,
                                      json_object **result, struct error *error)
{
    if (!invocation_has(invocation, OPTION_URL))
        return error_set(error, RB_INVALID, "`event-subscription create` needs --url");
    json_object *body = json_object_new_object();
    enum status status = fill_body(invocation, api_client_context(client), body, error);
    if (status == RB_OK)
        status = ask("PUT", body, invocation, client, result, error);
    json_object_put(body);
    return status;
}

enum status event_subscription_list(const struct invocation *invocation, struct api_client *client,
                                    json_object **result, struct error *error)
{
    return ask("GET", NULL, invocation, client, result, error);
}

enum status event_subscription_delete(const struct invocation *invocation, struct api_client *client,
                                      json_object **result, struct error *error)
{
    enum status answer = command_confirm(
        invocation, error, "Delete the event subscription '%s', with the events that wait?", invocation->name);
    return answer == RB_OK ? ask("DELETE", NULL, invocation, client, result, error) : answer;
}

void event_subscription_print_created(const struct invocation *invocation, json_object *result)
{
    if (invocation_has(invocation, OPTION_SECRET_FILE)) {
        terminal_line(stdout, "Created %s.", invocation->name);
        return;
    }
    terminal_line(stdout,
                  "Created %s. Its posts are signed with this secret, which is not shown again:", invocation->name);
    terminal_line(stdout, "%s", json_member_text(result, "secret"));
}

void event_subscription_print_list(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    static const char *const counts[] = {"waiting", "delivered", "dropped"};
    struct table table = TABLE_HEADED("name", "state", "waiting", "delivered", "dropped", "url", "last failure");
    for (size_t i = 0; i < json_member_length(result, "event_subscriptions"); i++) {
        const json_object *each = json_member_element(result, "event_subscriptions", i);
        table_add(&table, "%s", json_member_text(each, "name"));
        table_add(&table, "%s", json_member_flag(each, "failing") ? "failing" : "ok");
        for (size_t count = 0; count < ARRAY_LENGTH(counts); count++)
            table_add(&table, "%" PRIu64, json_member_number(each, counts[count]));
        table_add(&table, "%s", json_member_text(each, "url"));
        if (json_member_number(each, "failures") == 0)
            table_add(&table, "-");
        else
            table_add(&table, "%s: %s", date_format(json_member_number(each, "last_failure_ms")).text,
                      json_member_text(each, "last_failure"));
    }
    table_print(&table, stdout);
}
