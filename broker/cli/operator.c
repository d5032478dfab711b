#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "base/quantity.h"
#include "broker/cli/commands.h"
#include "broker/cli/terminal.h"

static enum status ask(const char *method, const struct invocation *invocation, struct api_client *client,
                       json_object **result, struct error *error)
{
    return api_client_call(client, &(struct api_request){method, .path = {"operators", invocation->name}}, result,
                           error);
}

/* By its name alone if it lies beside the new context, so that the two can be copied elsewhere. */
static void set_ca_file(json_object *context, const char *path, const char *ca_file)
{
    char *directory = path_beside(path, "."), *here = realpath(directory, NULL), *whole = realpath(ca_file, NULL);
    if (here != NULL && whole != NULL) {
        const char *slash = strrchr(whole, '/');
        bool is_beside = bytes_equal_text(bytes_of(whole, (size_t)(slash - whole)), here);
        json_set_text(context, "ca_file", is_beside ? slash + 1 : whole);
    }
    free(directory);
    free(here);
    free(whole);
}

static enum status save_context(const char *path, const struct context *context, const char *token, struct error *error)
{
    json_object *copy = NULL;
    CHECK(json_object_deep_copy(context->file, &copy, NULL) == 0);
    json_set_text(copy, "token", token);
    if (context->ca_file != NULL)
        set_ca_file(copy, path, context->ca_file);
    enum status status = json_write_file(path, copy, error);
    json_object_put(copy);
    return status;
}

/* Before the token is made, since it is told only once. */
static enum status check_can_save(const char *path, struct error *error)
{
    if (access(path, F_OK) == 0)
        return error_set(error, RB_EXISTS, "%s exists: name a new file for --save", path);
    char *directory = path_beside(path, ".");
    enum status status =
        access(directory, W_OK) == 0 ? RB_OK : error_set(error, RB_IO, "cannot write %s: %s", path, strerror(errno));
    free(directory);
    return status;
}

enum status operator_create(const struct invocation *invocation, struct api_client *client, json_object **result,
                            struct error *error)
{
    const char *path = invocation_value(invocation, OPTION_SAVE, NULL);
    if ((path != NULL && check_can_save(path, error) != RB_OK) ||
        ask("PUT", invocation, client, result, error) != RB_OK)
        return error->code;
    if (path == NULL)
        return RB_OK;
    if (save_context(path, api_client_context(client), json_member_text(*result, "token"), error) != RB_OK)
        return error_wrap(error, "the operator was created, but its token is lost, so revoke it");
    json_object_object_del(*result, "token");
    json_set_text(*result, "context", path);
    return RB_OK;
}

void operator_print_created(const struct invocation *invocation, json_object *result)
{
    if (invocation_has(invocation, OPTION_SAVE))
        terminal_line(stdout, "Created the operator %s, whose context is %s.", invocation->name,
                      json_member_text(result, "context"));
    else
        terminal_line(stdout, "%s", json_member_text(result, "token"));
}

enum status operator_list(const struct invocation *invocation, struct api_client *client, json_object **result,
                          struct error *error)
{
    return ask("GET", invocation, client, result, error);
}

void operator_print_list(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    struct table table = TABLE_HEADED("name", "created");
    for (size_t i = 0; i < json_member_length(result, "operators"); i++) {
        const json_object *entry = json_member_element(result, "operators", i);
        const char *name = json_member_text(entry, "name");
        uint64_t created_ms = json_member_number(entry, "created_ms");
        table_add(&table, "%s%s", name, strcmp(name, json_member_text(result, "you")) == 0 ? " (you)" : "");
        table_add(&table, "%s", created_ms != 0 ? date_format(created_ms).text : "in a node's config");
    }
    table_print(&table, stdout);
}

enum status operator_revoke(const struct invocation *invocation, struct api_client *client, json_object **result,
                            struct error *error)
{
    enum status answer = command_confirm(
        invocation, error, "Revoke the operator '%s', whose token will never work again?", invocation->name);
    return answer == RB_OK ? ask("DELETE", invocation, client, result, error) : answer;
}
