#include "broker/cli/commands.h"
#include "broker/cli/terminal.h"

/* About the invocation's queue or, without a name, about all. */
static struct api_request request_for(const char *method, const struct invocation *invocation,
                                      const struct api_client *client)
{
    const char *space = invocation_value(invocation, OPTION_NAMESPACE, api_client_context(client)->namespace_name);
    return (struct api_request){method, .path = {"namespaces", space, "queues", invocation->name}};
}

static struct setting_text setting_of(const json_object *queue, enum setting_id id)
{
    return setting_format(id, json_member_number(json_member(queue, "settings", json_type_object), SETTINGS[id].name));
}

enum status queue_create(const struct invocation *invocation, struct api_client *client, json_object **result,
                         struct error *error)
{
    struct api_request request = request_for("PUT", invocation, client);
    request.body = json_object_new_object();
    json_object *settings = json_set_object(request.body, "settings");
    for (size_t id = 0; id < SETTING_COUNT; id++)
        if (invocation->setting_given[id])
            json_set_number(settings, SETTINGS[id].name, invocation->settings.values[id]);
    enum status status = api_client_call(client, &request, result, error);
    json_object_put(request.body);
    return status;
}

void queue_print_created(json_object *result)
{
    terminal_line(stdout, "Created the queue %s.", json_member_text(result, "name"));
}

enum status queue_get(const struct invocation *invocation, struct api_client *client, json_object **result,
                      struct error *error)
{
    struct api_request request = request_for("GET", invocation, client);
    return api_client_call(client, &request, result, error);
}

void queue_print_list(json_object *result)
{
    struct table table = {.columns = 1 + SETTING_COUNT};
    table_add(&table, "name");
    for (size_t id = 0; id < SETTING_COUNT; id++)
        table_add(&table, "%s", SETTINGS[id].flag);
    for (size_t i = 0; i < json_member_length(result, "queues"); i++) {
        const json_object *queue = json_member_element(result, "queues", i);
        table_add(&table, "%s", json_member_text(queue, "name"));
        for (enum setting_id id = 0; id < SETTING_COUNT; id++)
            table_add(&table, "%s", setting_of(queue, id).text);
    }
    table_print(&table, stdout);
}

static void add_partition(struct table *table, size_t number, const json_object *partition)
{
    struct buffer replicas = {0};
    for (size_t i = 0; i < json_member_length(partition, "replicas"); i++)
        buffer_put_format(&replicas, "%s%" PRIu64, i > 0 ? ", " : "",
                          json_object_get_uint64(json_member_element(partition, "replicas", i)));
    table_add(table, "partition %zu", number);
    table_add(table, "led by node %" PRIu64 ", with replicas on %.*s", json_member_number(partition, "leader"),
              BYTES_FORMAT(buffer_bytes(&replicas)));
    buffer_free(&replicas);
}

void queue_print(json_object *result)
{
    static const char *const counts[][2] = {
        {"active", "active"}, {"dead-lettered", "dead_lettered"}, {"size in bytes", "size_bytes"}};
    struct table table = {.columns = 2};
    table_add(&table, "name");
    table_add(&table, "%s", json_member_text(result, "name"));
    for (size_t i = 0; i < ARRAY_LENGTH(counts); i++) {
        table_add(&table, "%s", counts[i][0]);
        table_add(&table, "%" PRIu64,
                  json_member_number(json_member(result, "counts", json_type_object), counts[i][1]));
    }
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        table_add(&table, "%s", SETTINGS[id].flag);
        table_add(&table, "%s", setting_of(result, id).text);
    }
    for (size_t i = 0; i < json_member_length(result, "partitions"); i++)
        add_partition(&table, i, json_member_element(result, "partitions", i));
    table_print(&table, stdout);
}

enum status queue_delete(const struct invocation *invocation, struct api_client *client, json_object **result,
                         struct error *error)
{
    struct api_request request = request_for("DELETE", invocation, client);
    if (!invocation_has(invocation, OPTION_YES)) {
        char *question = text_format("Delete the queue '%s' of the namespace '%s', with all its messages?",
                                     invocation->name, request.path[1]);
        enum status answer = terminal_confirm(question, error);
        free(question);
        if (answer != RB_OK)
            return answer;
    }
    return api_client_call(client, &request, result, error);
}

void queue_print_deleted(json_object *result)
{
    (void)result;
    puts("Deleted the queue.");
}
