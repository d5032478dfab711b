#include "broker/shard/directory.h"

#include "broker/shard/membership.h"

enum { RESEND_MS = 250 };

static void adopt(struct directory *directory, const struct roster *roster)
{
    struct crew *crew = directory->peers->switchboard->crew;
    if (roster->version <= directory->version)
        return;
    directory->version = roster->version;
    crew->halt(crew);
    for (uint32_t id = 1; id <= NODES_MAX; id++) {
        const struct roster_node *node = &roster->nodes[id];
        struct peer_listing listing = {node_is_listed(node), node->state == NODE_JOINING, node->address,
                                       node->removed_ms};
        if (id != directory->peers->self)
            peers_list(directory->peers, id, &listing);
    }
    crew->release(crew);
}

static void leave(struct directory *directory)
{
    if (directory->removed)
        return;
    log_write(directory->peers->scheduler->platform, LOG_WARNING,
              "this node was removed from the cluster, and stops. To come back it needs `raftbus node add`, a new "
              "certificate and an empty data directory");
    directory->removed = true;
    drainer_wind_down(directory->drainer);
}

static bool is_departing(const struct directory *directory)
{
    const struct catalog *catalog = &directory->keeper->catalog;
    uint32_t self = directory->peers->self;
    return catalog->roster.nodes[self].state == NODE_DEPARTING &&
           members_on_node(&catalog->members, self)->incarnation == peers_self(directory->peers)->incarnation;
}

static void tell_zone(struct directory *directory, uint32_t node)
{
    struct peers *peers = directory->peers;
    buffer_put(parcel_begin(peers, node, FIRST_SLOT, PARCEL_ZONE),
               bytes_of_text(directory->keeper->zones[peers->self]));
    parcel_end(peers, node);
}

static void take_zone(struct keeper *keeper, uint32_t node, struct bytes zone)
{
    if (zone_check(zone, &(struct error){0}) != RB_OK)
        return;
    free(keeper->zones[node]);
    keeper->zones[node] = bytes_to_text(zone);
    if (keeper->started)
        service_review(&keeper->service);
}

/* A peer that is silent may be so because it does not know this node. */
static void review(struct timer *timer)
{
    struct directory *directory = CONTAINER_OF(timer, struct directory, review);
    struct peers *peers = directory->peers;
    const struct roster *roster = &directory->keeper->catalog.roster;
    adopt(directory, roster);
    if (is_departing(directory))
        leave(directory);
    if (directory->keeper->started)
        service_review(&directory->keeper->service);
    bool is_newcomer = !membership_is_admitted(directory->keeper, peers, peers->self);
    for (uint32_t node = 1; node <= peers->highest; node++) {
        const struct peer *peer = &peers->nodes[node];
        if (node == peers->self || !peer->configured)
            continue;
        bool may_lack_roster = roster->version > (peer->alive ? peer->catalog_version : 0);
        if (may_lack_roster) {
            roster_write(parcel_begin(peers, node, FIRST_SLOT, PARCEL_ROSTER), roster);
            parcel_end(peers, node);
        }
        if (is_newcomer)
            tell_zone(directory, node);
        if (may_lack_roster || is_newcomer)
            timer_start(timer, RESEND_MS);
    }
}

static void take_roster(struct directory *directory, struct bytes content)
{
    struct roster roster = {0};
    struct reader reader = reader_of(content);
    roster_read(&reader, &roster);
    if (reader_finished(&reader))
        adopt(directory, &roster);
    roster_free(&roster);
}

static void on_parcel(struct peer_listener *listener, uint32_t node, enum parcel_type type, struct bytes content)
{
    struct directory *directory = CONTAINER_OF(listener, struct directory, listener);
    if (type == PARCEL_ROSTER)
        take_roster(directory, content);
    else if (type == PARCEL_ZONE)
        take_zone(directory->keeper, node, content);
    else if (node == directory->peers->self)
        leave(directory);
}

static void on_peer_event(struct peer_listener *listener, uint32_t node, enum peer_event event)
{
    struct directory *directory = CONTAINER_OF(listener, struct directory, listener);
    if (event == PEER_BACK) {
        tell_zone(directory, node);
    } else if (event == PEER_LOST) { /* Another machine may come back under its id. */
        free(directory->keeper->zones[node]);
        directory->keeper->zones[node] = NULL;
    }
    if ((event == PEER_LOST || event == PEER_BACK) && !timer_is_running(&directory->review))
        timer_start(&directory->review, RESEND_MS);
}

static void examine(struct examiner *examiner, struct findings *findings)
{
    const struct directory *directory = CONTAINER_OF(examiner, struct directory, examiner);
    uint32_t self = directory->peers->self;
    const struct roster_node *listed = &directory->keeper->catalog.roster.nodes[self];
    const char *address = directory->keeper->addresses[self], *zone = directory->keeper->zones[self];
    if (!node_is_listed(listed))
        return;
    if (strcasecmp(address, listed->address) != 0)
        findings_add(
            findings, SEVERITY_WARNING, self, "address-differs",
            text_format("Node %" PRIu32 " is configured at %s, but listed at %s.", self, address, listed->address),
            text_format("Correct its configuration, or run: raftbus node update %" PRIu32 " --address %s", self,
                        address));
    if (zone[0] != '\0' && listed->zone[0] != '\0' && strcmp(zone, listed->zone) != 0)
        findings_add(
            findings, SEVERITY_WARNING, self, "zone-differs",
            text_format("Node %" PRIu32 " is configured in the zone %s, but listed in %s, which is what counts.", self,
                        zone, listed->zone),
            text_format("Correct its configuration, or run: raftbus node update %" PRIu32 " --zone %s", self, zone));
}

static void on_catalog_changed(struct catalog_watcher *watcher, uint64_t entity)
{
    if (entity <= CATALOG_GROUP)
        timer_start(&CONTAINER_OF(watcher, struct directory, watcher)->review, 0);
}

void directory_init(struct directory *directory, struct peers *peers, struct keeper *keeper, struct drainer *drainer)
{
    *directory = (struct directory){.peers = peers,
                                    .keeper = keeper,
                                    .drainer = drainer,
                                    .listener = {.parcel = on_parcel, .event = on_peer_event},
                                    .watcher.changed = on_catalog_changed,
                                    .examiner.examine = examine};
    timer_init(&directory->review, peers->scheduler, review);
    timer_start(&directory->review, 0);
    peers_listen(peers, &directory->listener);
    peers_route(peers, PARCEL_ROSTER, &directory->listener);
    peers_route(peers, PARCEL_ZONE, &directory->listener);
    peers_route(peers, PARCEL_DISMISSED, &directory->listener);
    catalog_watch(&keeper->catalog.watchers, &directory->watcher);
    adopt(directory, &keeper->catalog.roster);
}

void directory_free(struct directory *directory)
{
    if (directory->peers == NULL)
        return;
    timer_stop(&directory->review);
    catalog_unwatch(&directory->watcher);
}
