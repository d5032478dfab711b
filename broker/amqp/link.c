#include "broker/amqp/link.h"

#include "broker/amqp/cbs.h"
#include "broker/amqp/faults.h"
#include "broker/amqp/management.h"
#include "broker/amqp/outcome.h"

static void stop_waiting(struct link *link)
{
    if (link->is_waiting)
        TAILQ_REMOVE(&link->client->waiting_links, link, in_waiting);
    link->is_waiting = false;
}

static void link_free(struct link *link)
{
    if (link->route.kind->close != NULL)
        link->route.kind->close(link);
    outcomes_abandon(link);
    call_cancel(&link->catalog);
    stop_waiting(link);
    LIST_REMOVE(link, in_client);
    free(link->path);
    free(link);
}

void link_detached(struct amqp_link *wire)
{
    link_free(wire->owner);
}

static void close_wire(struct amqp_link *wire, const struct error *error)
{
    struct amqp_fault fault = fault_of(error);
    amqp_link_close(wire, &fault);
}

void link_fail(struct link *link, const struct error *error)
{
    close_wire(link->wire, error);
    link_free(link);
}

static enum status read_path(const struct amqp_attach *attach, struct resource_path *path, struct error *error)
{
    struct amqp_value terminus = attach->client_receives ? attach->source : attach->target;
    if (amqp_code_of(terminus) == AMQP_COORDINATOR)
        return error_set(error, RB_UNSUPPORTED, "transactions are not supported");
    struct amqp_value dynamic = amqp_terminus_get(terminus, TERMINUS_DYNAMIC);
    if (dynamic.type == AMQP_BOOLEAN && dynamic.boolean)
        return error_set(error, RB_UNSUPPORTED, "temporary queues (dynamic nodes) are not supported");
    if (!resource_path_of_address(amqp_text(amqp_terminus_get(terminus, TERMINUS_ADDRESS)), path))
        return error_set(error, RB_INVALID, "the link's address is badly escaped, or its path exceeds %d bytes",
                         RESOURCE_PATH_BYTES_MAX);
    if (path->text[0] == '\0')
        return error_set(error, RB_INVALID, "the link's %s names no entity",
                         attach->client_receives ? "source" : "target");
    return RB_OK;
}

/* Shortens `path` to the entity's. */
static struct link_route find_route(struct bytes *path, bool client_receives)
{
    const struct link_kind *exchange = client_receives ? &REPLY_LINK : &REQUEST_LINK;
    if (bytes_equal_ignoring_case(*path, bytes_of_text("$cbs")))
        return (struct link_route){exchange, 0, cbs_serve, CBS_REQUEST_BYTES_MAX};

    struct bytes suffix = bytes_of_text("/$management");
    if (path->size > suffix.size && bytes_equal_ignoring_case(bytes_after(*path, path->size - suffix.size), suffix)) {
        path->size -= suffix.size;
        /* Each operation checks its own right too. */
        return (struct link_route){exchange, RIGHT_SEND | RIGHT_LISTEN, management_serve, MANAGEMENT_REQUEST_BYTES_MAX};
    }
    if (client_receives)
        return (struct link_route){.kind = &RECEIVE_LINK, .rights = RIGHT_LISTEN};
    return (struct link_route){.kind = &SEND_LINK, .rights = RIGHT_SEND};
}

/* Rights come first, so that a client without them learns nothing of what exists. */
static enum status admit(struct link *link, struct error *error)
{
    if (link->route.rights == 0)
        return RB_OK;
    struct client *client = link->client;
    if (credentials_check(client, link->path, link->route.rights, error) != RB_OK)
        return error->code;
    return gateway_resolve(client->gateway, client->credentials.namespace_id, link->entity_path, &link->address, error);
}

static void open_link(struct link *link, bool may_wait)
{
    struct error error;
    enum status status = admit(link, &error);
    if (status == RB_OK)
        link->route.kind->open(link);
    else if (status == RB_NOT_FOUND && may_wait && !gateway_catalog_is_current(link->client->gateway))
        gateway_await_catalog(link->client->gateway, &link->catalog);
    else
        link_fail(link, &error);
}

static void catalog_arrived(struct call *call, const struct error *failure)
{
    struct link *link = CONTAINER_OF(call, struct link, catalog);
    if (failure != NULL)
        link_fail(link, failure);
    else
        open_link(link, false);
}

void link_attach(struct client *client, struct amqp_link *wire)
{
    struct resource_path path;
    struct error error;
    if (read_path(&wire->attach, &path, &error) != RB_OK) {
        close_wire(wire, &error);
        return;
    }
    char *own_path = text_copy(path.text);
    struct bytes entity_path = bytes_of_text(own_path);
    struct link_route route = find_route(&entity_path, wire->attach.client_receives);

    struct link *link = memory_zeroed(1, route.kind->size);
    *link = (struct link){
        .client = client,
        .wire = wire,
        .route = route,
        .path = own_path,
        .entity_path = entity_path,
        .catalog.done = catalog_arrived,
    };
    LIST_INSERT_HEAD(&client->links, link, in_client);
    wire->owner = link;
    wire->handler = &route.kind->handler;
    open_link(link, true);
}

void link_wait(struct link *link)
{
    if (!link->is_waiting)
        TAILQ_INSERT_TAIL(&link->client->waiting_links, link, in_waiting);
    link->is_waiting = true;
}

bool link_can_send_or_wait(struct link *link)
{
    if (amqp_link_can_send(link->wire) && !transport_is_congested(link->client->transport))
        return true;
    if (link->wire->credit > 0) /* Otherwise the next flow tells it. */
        link_wait(link);
    return false;
}

void links_retry_waiting(struct client *client)
{
    /* Those that must wait again go to the back, so count them first. */
    size_t count = 0;
    struct link *link;
    TAILQ_FOREACH (link, &client->waiting_links, in_waiting)
        count++;
    while (count-- > 0 && (link = TAILQ_FIRST(&client->waiting_links)) != NULL) {
        stop_waiting(link);
        link->route.kind->retry(link);
    }
}

void links_reauthorize(struct client *client, const char *scope, const char *reason)
{
    struct link *link, *next;
    LIST_FOREACH_SAFE (link, &client->links, in_client, next) {
        struct error error;
        if (link->route.rights == 0 || !resource_covers(scope, link->path) ||
            credentials_check(client, link->path, link->route.rights, &error) == RB_OK)
            continue;
        error_wrap(&error, "%s", reason);
        link_fail(link, &error);
    }
}

static void review(struct link *link)
{
    const struct entity *entity = catalog_entity(gateway_catalog(link->client->gateway), link->address.entity);
    if (entity == NULL) {
        struct error error;
        error_set(&error, RB_NOT_FOUND, "The messaging entity '%.*s' could not be found. It has been deleted.",
                  BYTES_FORMAT(link->entity_path));
        link_fail(link, &error);
    } else if (link->route.kind->entity_changed != NULL && link->wire->phase == AMQP_LINK_ATTACHED) {
        link->route.kind->entity_changed(link, entity);
    }
}

void links_review(struct client *client, uint64_t entity)
{
    struct link *link, *next;
    LIST_FOREACH_SAFE (link, &client->links, in_client, next)
        if (link->address.entity != 0 && (entity == 0 || link->address.entity == entity))
            review(link);
}
