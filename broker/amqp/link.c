#include "broker/amqp/link.h"

#include "broker/amqp/cbs.h"
#include "broker/amqp/faults.h"
#include "broker/amqp/inflow.h"
#include "broker/amqp/management.h"
#include "broker/amqp/outcome.h"
#include "broker/amqp/parting.h"
#include "broker/amqp/source.h"
#include "broker/catalog/pairing.h"
#include "broker/gateway/faults.h"

static void stop_waiting(struct link *link)
{
    if (link->is_waiting)
        TAILQ_REMOVE(&link->client->waiting_links, link, in_waiting);
    link->is_waiting = false;
}

static void link_free(struct link *link, struct call *disposed)
{
    if (link->route.kind->close != NULL)
        link->route.kind->close(link);
    provision_dispose(link, disposed);
    outcomes_abandon(link);
    inflow_free(inflow_take_over(link));
    call_cancel(&link->catalog);
    stop_waiting(link);
    LIST_REMOVE(link, in_client);
    free(link->path);
    free(link->via_path);
    free(link);
}

void link_detached(struct amqp_link *wire)
{
    struct link *link = wire->owner;
    link->left_in_order = link->client->wire.phase == AMQP_OPENED || link->client->wire.closed_by_client;
    link_free(link, NULL);
}

bool link_closing(struct amqp_link *wire)
{
    struct link *link = wire->owner;
    if (link->provision.disposal == DISPOSE_OF_NOTHING)
        return false;
    link->left_in_order = true;
    link_free(link, parting_await(wire, link->provision.disposal == DISPOSE_ON_REQUEST));
    return true;
}

static struct amqp_value terminus_of(const struct amqp_attach *attach)
{
    return attach->client_receives ? attach->source : attach->target;
}

static bool is_dynamic(const struct amqp_attach *attach)
{
    return amqp_is_true(amqp_terminus_get(terminus_of(attach), TERMINUS_DYNAMIC));
}

void link_accept(struct link *link, struct bytes properties)
{
    if (!link->provision.is_dynamic) {
        amqp_link_accept(link->wire, properties);
        return;
    }
    struct buffer terminus = {0};
    terminus_put_named(&terminus, terminus_of(&link->wire->attach), link->entity_path);
    amqp_link_accept_at(link->wire, buffer_bytes(&terminus), properties);
    buffer_free(&terminus);
}

/* Told "busy" or "timeout", the Go SDK tries again on the same link, and would do so for ever on a closed one. */
static void close_wire(struct amqp_link *wire, const struct error *error)
{
    struct error cause = *error;
    if (wire->phase == AMQP_LINK_ATTACHED && (cause.code == RB_BUSY || cause.code == RB_TIMEOUT))
        cause.code = RB_DETACHED;
    struct amqp_fault fault = fault_of(&cause);
    amqp_link_close(wire, &fault);
}

void link_fail(struct link *link, const struct error *error)
{
    if (error->code == RB_SEVERED)
        client_sever(link->client);
    close_wire(link->wire, error);
    link_free(link, NULL);
}

static enum status read_path(struct amqp_value address, const char *what, struct resource_path *path,
                             struct error *error)
{
    if (!resource_path_of_address(amqp_text(address), path))
        return error_set(error, RB_INVALID, "the link's address is badly escaped, or its path exceeds %d bytes",
                         RESOURCE_PATH_BYTES_MAX);
    if (path->text[0] == '\0')
        return error_set(error, RB_INVALID, "the link's %s names no entity", what);
    return RB_OK;
}

static bool is_coordinator(const struct amqp_attach *attach)
{
    return !attach->client_receives && amqp_code_of(attach->target) == AMQP_COORDINATOR;
}

static bool unsubscribes(const struct amqp_attach *attach)
{
    return attach->client_receives && attach->source.type == AMQP_NULL;
}

/* Leaves both empty for a link that names nothing, and `via` unless the target is only the way to another entity. */
static enum status read_paths(const struct amqp_attach *attach, struct resource_path *path, struct resource_path *via,
                              struct error *error)
{
    path->text[0] = via->text[0] = '\0';
    if (is_coordinator(attach) || unsubscribes(attach) || is_dynamic(attach))
        return RB_OK;
    struct amqp_value address = amqp_terminus_get(terminus_of(attach), TERMINUS_ADDRESS);
    struct amqp_value destination = amqp_map_get(attach->properties, "com.microsoft:transfer-destination-address");
    if (attach->client_receives || destination.type == AMQP_NULL)
        return read_path(address, attach->client_receives ? "source" : "target", path, error);
    if (read_path(address, "target", via, error) != RB_OK)
        return error->code;
    return read_path(destination, "transfer destination", path, error);
}

/* Shortens `path` to the entity's. */
static struct link_route find_route(struct bytes *path, const struct amqp_attach *attach)
{
    /* Open to all, since the .NET SDK declares a transaction before it puts its first token. */
    if (is_coordinator(attach))
        return (struct link_route){.kind = &COORDINATOR_LINK};
    if (unsubscribes(attach)) /* It checks the rights when it has found the topic. */
        return (struct link_route){.kind = &UNSUBSCRIBE_LINK};

    const struct link_kind *exchange = attach->client_receives ? &REPLY_LINK : &REQUEST_LINK;
    if (bytes_equal_ignoring_case(*path, bytes_of_text("$cbs")))
        return (struct link_route){exchange, 0, cbs_serve, CBS_REQUEST_BYTES_MAX};

    struct bytes suffix = bytes_of_text("/$management");
    if (path->size > suffix.size && bytes_equal_ignoring_case(bytes_after(*path, path->size - suffix.size), suffix)) {
        path->size -= suffix.size;
        /* Each operation checks its own right too. */
        return (struct link_route){exchange, RIGHT_SEND | RIGHT_LISTEN, management_serve, MANAGEMENT_REQUEST_BYTES_MAX};
    }
    if (attach->client_receives)
        return (struct link_route){.kind = source_browses(attach) ? &BROWSE_LINK : &RECEIVE_LINK,
                                   .rights = RIGHT_LISTEN};
    return (struct link_route){.kind = &SEND_LINK, .rights = RIGHT_SEND};
}

static enum status check_rights(const struct link *link, struct error *error)
{
    if (link->via_path != NULL && credentials_check(link->client, link->via_path, RIGHT_SEND, error) != RB_OK)
        return error->code;
    return credentials_check(link->client, link->path, link->route.rights, error);
}

/* Rights come first, so that a client without them learns nothing of what exists. */
static enum status admit(struct link *link, struct error *error)
{
    if (link->route.rights == 0)
        return RB_OK;
    struct gateway *gateway = link->client->gateway;
    uint64_t namespace_id = link->client->credentials.namespace_id;
    if (check_rights(link, error) != RB_OK ||
        (link->via_path != NULL &&
         gateway_resolve(gateway, namespace_id, bytes_of_text(link->via_path), &link->via, error) != RB_OK))
        return error->code;
    return gateway_resolve(gateway, namespace_id, link->entity_path, &link->address, error);
}

static void open_link(struct link *link, bool may_wait)
{
    struct error error;
    enum status status = admit(link, &error);
    if (status == RB_NOT_FOUND && may_wait && !gateway_catalog_is_current(link->client->gateway))
        gateway_await_catalog(link->client->gateway, &link->catalog);
    else if (status == RB_NOT_FOUND && provision_entity(link))
        return;
    else if (status != RB_OK || provision_complete(link, &error) != RB_OK)
        link_fail(link, &error);
    else if (!call_is_running(&link->catalog))
        link->route.kind->open(link);
}

static void catalog_arrived(struct call *call, const struct error *failure)
{
    struct link *link = CONTAINER_OF(call, struct link, catalog);
    if (failure != NULL && !provision_may_retry(link, failure))
        link_fail(link, failure);
    else
        open_link(link, false);
}

void link_attach(struct client *client, struct amqp_link *wire)
{
    struct resource_path path, via;
    struct error error;
    if (read_paths(&wire->attach, &path, &via, &error) != RB_OK) {
        close_wire(wire, &error);
        return;
    }
    char *own_path = is_dynamic(&wire->attach) ? provision_temporary_name(client) : text_copy(path.text);
    struct bytes entity_path = bytes_of_text(own_path);
    struct link_route route = find_route(&entity_path, &wire->attach);

    struct link *link = memory_zeroed(1, route.kind->size);
    *link = (struct link){
        .client = client,
        .wire = wire,
        .route = route,
        .path = own_path,
        .entity_path = entity_path,
        .via_path = via.text[0] != '\0' ? text_copy(via.text) : NULL,
        .catalog.done = catalog_arrived,
        .provision.is_dynamic = is_dynamic(&wire->attach) && route.rights != 0,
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

static bool is_concerned(const struct link *link, const struct lapse *lapse)
{
    return resource_covers(lapse->scope.text, link->path) ||
           (link->via_path != NULL && resource_covers(lapse->scope.text, link->via_path));
}

void links_reauthorize(struct client *client, const struct lapse *lapses, size_t count)
{
    struct link *link, *next;
    LIST_FOREACH_SAFE (link, &client->links, in_client, next) {
        size_t i = 0;
        while (i < count && !is_concerned(link, &lapses[i]))
            i++;
        struct error error;
        if (link->route.rights == 0 || i == count || check_rights(link, &error) == RB_OK)
            continue;
        error_wrap(&error, "%s", lapses[i].reason.text);
        link_fail(link, &error);
    }
}

/* A secondary's entities give way to a fresh copy of them, under the same names. */
static bool was_copied_afresh(const struct link *link)
{
    struct gateway *gateway = link->client->gateway;
    uint64_t namespace_id = link->client->credentials.namespace_id;
    struct address address;
    return catalog_pairing(gateway_catalog(gateway), namespace_id) != NULL &&
           gateway_resolve(gateway, namespace_id, link->entity_path, &address, &(struct error){0}) == RB_OK;
}

static enum status review(struct link *link, struct error *error)
{
    const struct entity *entity = catalog_entity(gateway_catalog(link->client->gateway), link->address.entity);
    uint32_t subscription = link->address.subscription;
    if (entity == NULL && was_copied_afresh(link))
        return error_set(error, RB_BUSY, "This region has a fresh copy of the entity: attach again.");
    if (entity == NULL || (subscription != 0 && catalog_subscription(entity, subscription) == NULL))
        return error_set(error, RB_NOT_FOUND, "The messaging entity '%.*s' could not be found. It has been deleted.",
                         BYTES_FORMAT(link->entity_path));
    return link->route.kind->review != NULL ? link->route.kind->review(link, error) : RB_OK;
}

void links_review(struct client *client, uint64_t entity)
{
    struct link *link, *next;
    LIST_FOREACH_SAFE (link, &client->links, in_client, next) {
        struct error error;
        bool is_concerned = entity == 0 || link->address.entity == entity || link->via.entity == entity;
        bool is_open = link->address.entity != 0 && !call_is_running(&link->catalog);
        if (is_open && is_concerned && review(link, &error) != RB_OK)
            link_fail(link, &error);
    }
}

void links_meet_faults(struct client *client)
{
    struct link *link, *next;
    LIST_FOREACH_SAFE (link, &client->links, in_client, next) {
        struct error error;
        bool carries_messages = link->route.kind == &SEND_LINK || link->route.kind == &RECEIVE_LINK;
        if (!carries_messages || link->address.entity == 0 ||
            gateway_check_new_faults(client->gateway, link->address, &error) == RB_OK)
            continue;
        link_fail(link, &error);
        if (error.code == RB_SEVERED)
            return;
    }
}

size_t link_message_bytes_max(const struct link *link)
{
    const struct entity *entity = catalog_entity(gateway_catalog(link->client->gateway), link->address.entity);
    return entity != NULL ? entity_message_kb(entity) * KIB : 0;
}
