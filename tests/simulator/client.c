#include "tests/simulator/client.h"

#include "tests/simulator/bulks.h"

#define PATIENCE_MS (300 * SECOND_MS)

static struct bytes duplicate(struct bytes bytes)
{
    return bytes_of(bytes_to_text(bytes), bytes.size);
}

void messages_add(struct messages *messages, const struct outgoing_message *message)
{
    messages->list = memory_resize(messages->list, messages->count + 1, sizeof *message);
    struct outgoing_message *copy = &messages->list[messages->count++];
    *copy = *message;
    copy->bulk = NULL;
    copy->encoded = duplicate(message->encoded);
    copy->amendments = duplicate(message->amendments);
}

void messages_free(struct messages *messages)
{
    for (size_t i = 0; i < messages->count; i++) {
        free((void *)messages->list[i].encoded.data);
        free((void *)messages->list[i].amendments.data);
    }
    free(messages->list);
    *messages = (struct messages){0};
}

static void on_done(struct call *call, const struct error *failure)
{
    struct operation *operation = CONTAINER_OF(call, struct operation, call);
    operation->outcome = failure != NULL ? *failure : (struct error){.code = RB_OK};
    if (operation->finished != NULL)
        operation->finished(operation);
}

struct call *operation_call(struct operation *operation)
{
    operation->call.done = on_done;
    operation->outcome = (struct error){RB_TIMEOUT, "its node crashed"};
    return &operation->call;
}

static bool is_over(void *call)
{
    return !call_is_running(call);
}

enum status operation_await(struct world *world, struct operation *operation)
{
    if (!world_run_until(world, PATIENCE_MS, is_over, &operation->call)) {
        timeline_fail(&world->timeline, "a call never finished");
        call_cancel(&operation->call);
    }
    return operation->outcome.code;
}

void start_create_queue(struct world *world, uint32_t node, const char *name, const struct settings *settings,
                        struct operation *operation)
{
    struct settings standard;
    settings_init(&standard);
    manage_create_entity(world_gateway(world, node), world->namespace_id, ENTITY_QUEUE, bytes_of_text(name),
                         settings != NULL ? settings : &standard, NULL, operation_call(operation));
}

void start_delete(struct world *world, uint32_t node, uint64_t entity, struct operation *operation)
{
    manage_delete_entity(world_gateway(world, node), entity, operation_call(operation));
}

void start_inspect(struct world *world, uint32_t node, uint64_t entity, struct operation *operation)
{
    operation_call(operation);
    manage_inspect(world_gateway(world, node), entity, 0, &operation->inspect);
}

void start_send(struct world *world, uint32_t node, uint64_t entity, const struct bytes *bodies, size_t count,
                struct operation *operation)
{
    struct incoming_message *messages = memory_zeroed(count, sizeof *messages);
    for (size_t i = 0; i < count; i++)
        messages[i].encoded = bodies[i];
    gateway_send(world_gateway(world, node), main_queue(entity), messages, count, operation_call(operation));
    free(messages);
}

void start_settle(struct world *world, uint32_t node, struct address address, enum settlement settlement,
                  struct lock_token token, struct operation *operation)
{
    gateway_settle(world_gateway(world, node), address, settlement, &token, 1, (struct bytes){0},
                   operation_call(operation));
}

void start_renew(struct world *world, uint32_t node, struct address address, struct lock_token token,
                 struct operation *operation)
{
    operation_call(operation);
    gateway_renew(world_gateway(world, node), address, &token, 1, &operation->renew);
}

static void on_found(struct peek_call *call, const struct outgoing_message *message)
{
    struct operation *operation = CONTAINER_OF(call, struct operation, peek);
    messages_add(&operation->peeked, message);
    bulks_check(operation->world, operation->node, message);
}

static void expect_messages(struct operation *operation, struct world *world, uint32_t node)
{
    operation_call(operation);
    operation->peek.found = on_found;
    operation->world = world;
    operation->node = node;
}

void start_peek(struct world *world, uint32_t node, struct address address, uint64_t sequence, uint32_t count,
                struct operation *operation)
{
    expect_messages(operation, world, node);
    gateway_peek(world_gateway(world, node), address, (struct bytes){0}, sequence, count, &operation->peek);
}

void start_fetch(struct world *world, uint32_t node, struct address address, enum receive_mode mode,
                 const uint64_t *sequences, size_t count, struct operation *operation)
{
    expect_messages(operation, world, node);
    gateway_receive_deferred(world_gateway(world, node), address, mode, sequences, count, &operation->peek);
}

uint64_t client_find(struct world *world, uint32_t node, const char *name)
{
    struct address address;
    struct error error;
    struct gateway *gateway = shard_gateway(world->nodes[node].shard);
    return gateway_resolve(gateway, world->namespace_id, bytes_of_text(name), &address, &error) == RB_OK
               ? address.entity
               : 0;
}

bool client_open_cluster(struct world *world)
{
    struct operation operation = {0};
    if (!world_found(world))
        return false;
    struct gateway *gateway = world_gateway(world, 1);
    struct quotas quotas;
    quotas_init(&quotas);
    manage_create_namespace(gateway, bytes_of_text("default"), &quotas, operation_call(&operation));
    if (operation_await(world, &operation) != RB_OK)
        return false;
    world->namespace_id = catalog_find_namespace(gateway_catalog(gateway), bytes_of_text("default"))->id;
    return true;
}

uint64_t client_create_queue(struct world *world, uint32_t node, const char *name, const struct settings *settings)
{
    struct operation operation = {0};
    start_create_queue(world, node, name, settings, &operation);
    return operation_await(world, &operation) == RB_OK ? client_find(world, node, name) : 0;
}

struct address client_create(struct world *world, enum entity_kind kind, const char *name,
                             const struct settings *settings)
{
    struct operation operation = {0};
    struct settings standard;
    settings_init(&standard);
    manage_create_entity(world_gateway(world, 1), world->namespace_id, kind, bytes_of_text(name),
                         settings != NULL ? settings : &standard, NULL, operation_call(&operation));
    return main_queue(operation_await(world, &operation) == RB_OK ? client_find(world, 1, name) : 0);
}

struct address client_subscribe(struct world *world, uint64_t topic, const char *name, const struct settings *settings,
                                const struct rule *rule)
{
    struct operation operation = {0};
    struct settings standard;
    settings_init(&standard);
    manage_create_subscription(world_gateway(world, 1), topic, bytes_of_text(name),
                               settings != NULL ? settings : &standard, rule, operation_call(&operation));
    if (operation_await(world, &operation) != RB_OK)
        return (struct address){0};
    const struct entity *entity = catalog_entity(gateway_catalog(world_gateway(world, 1)), topic);
    return (struct address){.entity = topic,
                            .subscription = catalog_find_subscription(entity, bytes_of_text(name))->number};
}

enum status client_send(struct world *world, uint32_t node, uint64_t entity, const char *text)
{
    struct operation operation = {0};
    struct bytes body = bytes_of_text(text);
    start_send(world, node, entity, &body, 1, &operation);
    return operation_await(world, &operation);
}

enum status client_settle(struct world *world, uint32_t node, struct address address, enum settlement settlement,
                          struct lock_token token)
{
    struct operation operation = {0};
    start_settle(world, node, address, settlement, token, &operation);
    return operation_await(world, &operation);
}

static bool await_success(struct world *world, struct operation *operation, const char *what)
{
    if (operation_await(world, operation) != RB_OK)
        timeline_fail(&world->timeline, "%s failed: %s", what, operation->outcome.text);
    return operation->outcome.code == RB_OK;
}

struct entity_counts client_counts_at(struct world *world, uint32_t node, struct address address)
{
    struct operation operation = {.inspect.counts = {0}};
    operation_call(&operation);
    manage_inspect(world_gateway(world, node), address.entity, address.subscription, &operation.inspect);
    await_success(world, &operation, "an inspection");
    return operation.inspect.counts;
}

struct entity_counts client_counts(struct world *world, uint32_t node, uint64_t entity)
{
    return client_counts_at(world, node, main_queue(entity));
}

struct messages client_browse(struct world *world, uint32_t node, struct address address)
{
    struct operation operation = {0};
    size_t count;
    do {
        count = operation.peeked.count;
        start_peek(world, node, address, count > 0 ? operation.peeked.list[count - 1].sequence + 1 : 0,
                   PEEK_MESSAGES_MAX, &operation);
    } while (await_success(world, &operation, "a peek") && operation.peeked.count > count);
    return operation.peeked;
}

static struct inbox *inbox_of(struct receiver_handler *handler)
{
    return CONTAINER_OF(handler, struct inbox, handler);
}

static bool on_deliver(struct receiver_handler *handler, const struct outgoing_message *message)
{
    struct inbox *inbox = inbox_of(handler);
    struct world *world = inbox->world;
    uint32_t node = inbox->node;
    bool taken = !inbox->stalled;
    if (inbox->offered != NULL)
        taken = inbox->offered(inbox, message);
    else if (taken)
        messages_add(&inbox->taken, message);
    if (taken)
        bulks_check(world, node, message);
    return taken;
}

static void on_drained(struct receiver_handler *handler)
{
    struct inbox *inbox = inbox_of(handler);
    inbox->drains++;
    if (inbox->drained != NULL)
        inbox->drained(inbox);
}

static void close_receiver(struct inbox *inbox)
{
    if (inbox->receiver == NULL)
        return;
    receiver_close(inbox_receiver(inbox));
    inbox->receiver = NULL;
    world_unwatch(&inbox->watcher);
}

static void on_failed(struct receiver_handler *handler, const struct error *failure)
{
    inbox_of(handler)->failure = *failure;
    close_receiver(inbox_of(handler));
}

static void on_stopping(struct world_watcher *watcher, uint32_t node)
{
    struct inbox *inbox = CONTAINER_OF(watcher, struct inbox, watcher);
    if (node == inbox->node)
        close_receiver(inbox);
}

struct receiver_handler *inbox_init(struct inbox *inbox, struct world *world, uint32_t node)
{
    *inbox = (struct inbox){.world = world,
                            .node = node,
                            .handler = {.deliver = on_deliver, .drained = on_drained, .failed = on_failed},
                            .watcher.stopping = on_stopping};
    world_watch(world, &inbox->watcher);
    return &inbox->handler;
}

void inbox_open(struct inbox *inbox, struct world *world, uint32_t node, struct address address, enum receive_mode mode,
                uint32_t credit)
{
    struct receiver_handler *handler = inbox_init(inbox, world, node);
    inbox->receiver = receiver_open(world_gateway(world, node), address, mode, handler);
    receiver_set_credit(inbox->receiver, credit);
}

static void on_accepted(struct receiver_handler *handler, struct bytes session, uint64_t locked_until_ms)
{
    (void)session;
    inbox_of(handler)->locked_until_ms = locked_until_ms;
}

void inbox_open_selecting(struct inbox *inbox, struct world *world, uint32_t node, struct address address,
                          const char *selector, uint32_t credit)
{
    struct receiver_handler *handler = inbox_init(inbox, world, node);
    inbox->receiver = receiver_open_selecting(world_gateway(world, node), address, RECEIVE_PEEK_LOCK,
                                              bytes_of_text(selector), handler);
    receiver_set_credit(inbox->receiver, credit);
}

void inbox_open_session(struct inbox *inbox, struct world *world, uint32_t node, struct address address,
                        enum receive_mode mode, const char *session, uint32_t credit)
{
    struct receiver_handler *handler = inbox_init(inbox, world, node);
    struct bytes name = bytes_of_text(session != NULL ? session : "");
    handler->accepted = on_accepted;
    inbox->receiver =
        receiver_open_session(world_gateway(world, node), address, mode, session != NULL ? &name : NULL, handler);
    receiver_set_credit(inbox->receiver, credit);
}

static void on_state(struct state_call *call, struct bytes state)
{
    messages_add(&CONTAINER_OF(call, struct operation, state)->peeked, &(struct outgoing_message){.encoded = state});
}

void start_get_state(struct inbox *inbox, struct operation *operation)
{
    operation_call(operation);
    operation->state.found = on_state;
    session_get_state(inbox_receiver(inbox), &operation->state);
}

struct receiver *inbox_receiver(struct inbox *inbox)
{
    CHECK(inbox->receiver != NULL);
    process_wake(&inbox->world->nodes[inbox->node].process);
    return inbox->receiver;
}

struct expectation {
    const struct inbox *inbox;
    size_t count;
};

static bool has_enough(void *context)
{
    const struct expectation *expectation = context;
    return expectation->inbox->taken.count >= expectation->count;
}

bool inbox_await(struct inbox *inbox, size_t count, uint64_t duration_ms)
{
    return world_run_until(inbox->world, duration_ms, has_enough, &(struct expectation){inbox, count});
}

void inbox_close(struct inbox *inbox)
{
    close_receiver(inbox);
    messages_free(&inbox->taken);
}
