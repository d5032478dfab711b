/* What the commands of several nouns have in common. */
#include <ctype.h>
#include <stdarg.h>

#include "base/file.h"
#include "base/tls_identity.h"
#include "broker/admin/rights.h"
#include "broker/cli/commands.h"
#include "broker/cli/terminal.h"

const char *command_context_path(const struct invocation *invocation)
{
    return invocation_value(invocation, OPTION_CONTEXT, getenv("RAFTBUS_CONTEXT"));
}

const char *command_namespace(const struct invocation *invocation, const struct api_client *client)
{
    return invocation_value(invocation, OPTION_NAMESPACE, api_client_context(client)->namespace_name);
}

struct api_request command_request(const char *method, const struct invocation *invocation,
                                   const struct api_client *client)
{
    return (struct api_request){method, .path = {"namespaces", command_namespace(invocation, client)}};
}

void command_copy_option(const struct invocation *invocation, enum option_id id, json_object *body, const char *key)
{
    if (invocation_has(invocation, id))
        json_set_text(body, key, invocation_value(invocation, id, ""));
}

json_object *command_copy_options(const struct invocation *invocation, enum option_id id, json_object *body,
                                  const char *key)
{
    const struct texts *uses = &invocation->options[id];
    json_object *list = uses->count > 0 ? json_set_array(body, key) : NULL;
    for (size_t i = 0; i < uses->count; i++)
        json_object_array_add(list, json_object_new_string(uses->list[i]));
    return list;
}

enum status command_copy_file(const struct invocation *invocation, enum option_id id, json_object *body,
                              const char *key, struct error *error)
{
    char *text;
    if (!invocation_has(invocation, id))
        return RB_OK;
    if (file_read_text(invocation_value(invocation, id, ""), &text, error) != RB_OK)
        return error->code;
    json_set_text(body, key, text);
    free(text);
    return RB_OK;
}

enum status command_copy_authorities(const struct invocation *invocation, enum option_id id, json_object *body,
                                     struct error *error)
{
    const char *path = invocation_value(invocation, id, NULL);
    tls_certificates *authorities = NULL;
    if (path == NULL)
        return RB_OK;
    if (path[0] != '\0' && tls_certificates_read(path, &authorities, error) != RB_OK)
        return error->code;
    char *pem = tls_certificates_to_pem(authorities);
    json_set_text(body, "ca", pem);
    free(pem);
    tls_certificates_free(authorities);
    return RB_OK;
}

void command_split_lists(const struct texts *uses, json_object *array)
{
    for (size_t i = 0; i < uses->count; i++) {
        char *list = text_copy(uses->list[i]), *rest;
        for (char *word = strtok_r(list, ", ", &rest); word != NULL; word = strtok_r(NULL, ", ", &rest))
            json_object_array_add(array, json_object_new_string(word));
        free(list);
    }
}

enum status command_confirm(const struct invocation *invocation, struct error *error, const char *format, ...)
{
    if (invocation_has(invocation, OPTION_YES))
        return RB_OK;
    char *question;
    va_list arguments;
    va_start(arguments, format);
    CHECK(vasprintf(&question, format, arguments) >= 0);
    va_end(arguments);
    enum status answer = terminal_confirm(question, error);
    free(question);
    return answer;
}

enum status command_confirm_deletion(const struct invocation *invocation, const struct api_client *client,
                                     const char *consequence, struct error *error)
{
    return command_confirm(invocation, error, "Delete the %s '%s' of the namespace '%s'%s?", invocation->command->noun,
                           invocation->name, command_namespace(invocation, client), consequence);
}

void command_print_result(const struct invocation *invocation, json_object *result)
{
    if (invocation_has(invocation, OPTION_JSON))
        terminal_lines(stdout, json_text(result));
    else
        invocation->command->print(invocation, result);
}

void command_print_done(const struct invocation *invocation, json_object *result)
{
    (void)result;
    const struct command *command = invocation->command;
    terminal_line(stdout, "%c%sd the %s %s.", toupper(command->verb[0]), command->verb + 1, command->noun,
                  invocation->name);
}

void command_print_connection_string(const struct invocation *invocation, json_object *result)
{
    bool secondary = invocation_has(invocation, OPTION_SECONDARY);
    terminal_line(stdout, "%s",
                  json_member_text(result, secondary ? "secondary_connection_string" : "connection_string"));
}

enum status command_load_context(const struct invocation *invocation, struct context *context, struct error *error)
{
    const char *path = command_context_path(invocation);
    if (path == NULL || path[0] == '\0')
        return error_set(error, RB_INVALID,
                         "no cluster is named: pass --context FILE or set RAFTBUS_CONTEXT (`raftbus dev` prints one)");
    if (context_load(path, context, error) != RB_OK)
        return error->code;
    if (file_check_private(path, error) != RB_OK)
        terminal_line(stderr, "raftbus: warning: %s", error->text);
    return RB_OK;
}

static unsigned rights_of(const json_object *key)
{
    unsigned rights = 0;
    for (size_t i = 0; i < json_member_length(key, "rights"); i++)
        rights_add(&rights, json_bytes(json_member_element(key, "rights", i)), &(struct error){0});
    return rights;
}

enum status command_find_key(const struct invocation *invocation, struct api_client *client, unsigned rights,
                             json_object **key, struct error *error)
{
    struct api_request request = command_request("GET", invocation, client);
    request.path[2] = "keys";
    json_object *keys;
    *key = NULL;
    if (api_client_call(client, &request, &keys, error) != RB_OK)
        return error->code;
    for (size_t i = 0; i < json_member_length(keys, "keys"); i++) {
        json_object *each = json_member_element(keys, "keys", i);
        if ((rights_of(each) & rights) == rights && rights_of(each) > rights_of(*key))
            *key = each;
    }
    json_object_get(*key);
    json_object_put(keys);
    return *key != NULL
               ? RB_OK
               : error_set(error, RB_NOT_FOUND, "the namespace has no key that may %s; `raftbus key create` makes one",
                           rights == RIGHT_SEND     ? "send"
                           : rights == RIGHT_LISTEN ? "listen"
                                                    : "send and listen");
}
