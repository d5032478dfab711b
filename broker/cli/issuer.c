#include "broker/cli/commands.h"

static enum status ask(const char *method, json_object *body, const struct invocation *invocation,
                       struct api_client *client, json_object **result, struct error *error)
{
    return api_client_call(client, &(struct api_request){method, {"issuers", invocation->name}, body}, result, error);
}

static enum status fill_body(const struct invocation *invocation, json_object *body, struct error *error)
{
    command_copy_option(invocation, OPTION_URL, body, "url");
    command_copy_option(invocation, OPTION_SUBJECT_CLAIM, body, "subject_claim");
    command_copy_option(invocation, OPTION_GROUPS_CLAIM, body, "groups_claim");
    command_copy_option(invocation, OPTION_KEYS_URL, body, "keys_url");
    command_copy_options(invocation, OPTION_AUDIENCE, body, "audiences");
    if (command_copy_file(invocation, OPTION_KEYS_FILE, body, "keys", error) != RB_OK)
        return error->code;
    return command_copy_authorities(invocation, OPTION_ISSUER_CA, body, error);
}

static enum status put(const char *method, const struct invocation *invocation, struct api_client *client,
                       json_object **result, struct error *error)
{
    json_object *body = json_object_new_object();
    enum status status = fill_body(invocation, body, error);
    if (status == RB_OK)
        status = ask(method, body, invocation, client, result, error);
    json_object_put(body);
    if (status == RB_OK && json_member_text(*result, "problem")[0] != '\0')
        terminal_line(stderr, "raftbus: warning: its keys cannot be fetched, and the nodes will keep trying: %s",
                      json_member_text(*result, "problem"));
    return status;
}

enum status issuer_add(const struct invocation *invocation, struct api_client *client, json_object **result,
                       struct error *error)
{
    if (!invocation_has(invocation, OPTION_URL))
        return error_set(error, RB_INVALID, "`issuer add` needs --url");
    return put("PUT", invocation, client, result, error);
}

enum status issuer_update(const struct invocation *invocation, struct api_client *client, json_object **result,
                          struct error *error)
{
    return put("PATCH", invocation, client, result, error);
}

enum status issuer_get(const struct invocation *invocation, struct api_client *client, json_object **result,
                       struct error *error)
{
    return ask("GET", NULL, invocation, client, result, error);
}

enum status issuer_remove(const struct invocation *invocation, struct api_client *client, json_object **result,
                          struct error *error)
{
    enum status answer = command_confirm(
        invocation, error, "Remove the issuer '%s', with its roles in every namespace?", invocation->name);
    return answer == RB_OK ? ask("DELETE", NULL, invocation, client, result, error) : answer;
}

void issuer_print(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    static const char *const rows[][2] = {{"url", "url"},
                                          {"subject claim", "subject_claim"},
                                          {"groups claim", "groups_claim"},
                                          {"keys from", "keys_from"}};
    struct table table = {.columns = 2};
    for (size_t i = 0; i < ARRAY_LENGTH(rows); i++) {
        table_add(&table, "%s", rows[i][0]);
        table_add(&table, "%s", json_member_text(result, rows[i][1]));
    }
    table_add(&table, "signing keys");
    table_add(&table, "%" PRIu64, json_member_number(result, "signing_keys"));
    char *audiences = json_member_joined(result, "audiences");
    table_add(&table, "audiences");
    table_add(&table, "%s", audiences);
    free(audiences);
    table_print(&table, stdout);
}

void issuer_print_list(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    struct table table = TABLE_HEADED("name", "signing keys", "url");
    for (size_t i = 0; i < json_member_length(result, "issuers"); i++) {
        const json_object *issuer = json_member_element(result, "issuers", i);
        table_add(&table, "%s", json_member_text(issuer, "name"));
        table_add(&table, "%" PRIu64, json_member_number(issuer, "signing_keys"));
        table_add(&table, "%s", json_member_text(issuer, "url"));
    }
    table_print(&table, stdout);
}
