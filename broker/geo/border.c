#include "broker/geo/border.h"

#include "broker/geo/countersign.h"
#include "broker/geo/inquiry.h"
#include "broker/geo/petition.h"
#include "broker/geo/roll_call.h"
#include "broker/geo/twin.h"

enum { FIRST_ASKING_MS = 2000 };

static struct tidings *find_tidings(const struct border *border, uint64_t id)
{
    struct tidings *tidings;
    HASH_FIND(hh, border->tidings, &id, sizeof id, tidings);
    return tidings;
}

const struct tidings *border_tidings(const struct border *border, const struct pairing *pairing)
{
    return find_tidings(border, pairing->id);
}

bool border_is_primary(const struct border *border, const struct pairing *pairing)
{
    const struct tidings *tidings = border_tidings(border, pairing);
    bool has_asked = tidings != NULL || !timer_is_running(&border->first_asking);
    return pairing_is_primary(pairing) && has_asked && !tidings_depose(tidings, pairing);
}

static void take_tidings(struct border *border, uint32_t node, struct reader *reader)
{
    const struct pairing *pairing = catalog_pairing(border->catalog, reader_varint(reader));
    if (pairing == NULL)
        return;
    struct tidings *tidings = find_tidings(border, pairing->id);
    bool is_first = tidings == NULL;
    if (is_first) {
        tidings = NEW(struct tidings);
        tidings->id = pairing->id;
        HASH_ADD(hh, border->tidings, id, sizeof tidings->id, tidings);
    }
    uint64_t era = tidings->theirs.accord.era;
    tidings_take(tidings, node, reader, scheduler_now_ms(border->host->scheduler));
    if (is_first || tidings->theirs.accord.era != era)
        twins_reconsider(border);
    if (border->on_tidings != NULL)
        task_queue(border->on_tidings);
}

/* Only the catalog's leader can be sure of that. */
static void deny_pairing(struct border *border, uint32_t node, uint64_t id)
{
    if (border->host->peers.shard != 0 || !border->gateway->keeper->service.open)
        return;
    passport_parcel_begin(&border->host->peers, node, EVERY_SLOT, PARCEL_TIDINGS, 0, &(struct passport){.pairing = id});
    parcel_end(&border->host->peers, node);
}

/* 0 if no such parcel may reach a group here. */
static uint32_t addressed_group(const struct border *border, const struct pairing *pairing, uint8_t type,
                                uint32_t alias)
{
    const struct name_space *space = catalog_namespace(border->catalog, pairing->namespace_id);
    switch (type) {
    case PARCEL_TO_LEADER:
    case PARCEL_RECEIPT:
        return catalog_alias_group(space, alias);
    case PARCEL_TO_GATEWAY:
        return catalog_alias_group(pairing->tail != TAIL_NONE ? space->staging : space, alias);
    case PARCEL_SHIPMENT:
        return catalog_alias_group(pairing_is_staging(pairing) ? space->staging : space, alias);
    default:
        return 0;
    }
}

/* The partitions and gateways of two eras have nothing to say to each other. */
static void clear(struct border *border, uint32_t node, struct reader *reader)
{
    struct peers *peers = &border->host->peers;
    uint8_t type = reader_u8(reader), slot = peers->shard;
    uint64_t id = reader_u64(reader), era = reader_varint(reader), subject = 0;
    uint32_t alias = reader_varint32(reader);
    const struct pairing *pairing = catalog_find_pairing(border->catalog, id);
    if (pairing == NULL && type == PARCEL_TIDINGS && reader_has_more(reader))
        deny_pairing(border, node, id);
    if (reader->failed || pairing == NULL || pairing->partner != node_partner(node))
        return;
    if (type == PARCEL_TIDINGS || type == PARCEL_ENVOY || type == PARCEL_REPORT)
        subject = pairing->namespace_id;
    else if (era == pairing->accord.era)
        subject = type == PARCEL_PETITION ? pairing->namespace_id : addressed_group(border, pairing, type, alias);
    if (subject == 0)
        return;
    if (type == PARCEL_TO_LEADER || type == PARCEL_SHIPMENT || type == PARCEL_RECEIPT)
        slot = slot_of_group((uint32_t)subject);
    border->cleared.size = 0;
    buffer_put_varint(&border->cleared, subject);
    buffer_put(&border->cleared, reader->rest);
    peers_admit(peers, node, slot, type, buffer_bytes(&border->cleared));
}

static void on_parcel(struct peer_listener *listener, uint32_t node, enum parcel_type type, struct bytes content)
{
    struct border *border = CONTAINER_OF(listener, struct border, listener);
    struct reader reader = reader_of(content);
    if (type == PARCEL_ABROAD)
        clear(border, node, &reader);
    else if (type == PARCEL_TIDINGS)
        take_tidings(border, node, &reader);
    else if (type == PARCEL_ROLL_CALL)
        roll_call_answer(border, node, &reader);
    else if (type == PARCEL_REPORT)
        inquiry_take_report(border, &reader);
    else if (type == PARCEL_PETITION)
        petition_receive(border, node, &reader);
    else
        twins_receive(border, node, type, &reader);
}

static void on_peer_event(struct peer_listener *listener, uint32_t node, enum peer_event event)
{
    if (node_is_foreign(node) && event != PEER_NEWS)
        twins_peer_changed(CONTAINER_OF(listener, struct border, listener), node, event);
}

static void forget_tidings(struct border *border, bool all)
{
    struct tidings *tidings, *following;
    HASH_ITER (hh, border->tidings, tidings, following) {
        if (all || catalog_find_pairing(border->catalog, tidings->id) == NULL) {
            HASH_DEL(border->tidings, tidings);
            free(tidings);
        }
    }
}

static void on_catalog_changed(struct catalog_watcher *watcher, uint64_t entity)
{
    if (entity == 0)
        forget_tidings(CONTAINER_OF(watcher, struct border, watcher), false);
}

static void on_first_asking_over(struct timer *timer)
{
    twins_reconsider(CONTAINER_OF(timer, struct border, first_asking));
}

void border_init(struct border *border, struct host *host, struct gateway *gateway, const char *cluster)
{
    static const enum parcel_type types[] = {PARCEL_ABROAD,  PARCEL_SHIPMENT,  PARCEL_RECEIPT, PARCEL_CAUSE,
                                             PARCEL_TIDINGS, PARCEL_ROLL_CALL, PARCEL_REPORT,  PARCEL_PETITION};
    *border = (struct border){.cluster = text_copy(cluster),
                              .host = host,
                              .gateway = gateway,
                              .catalog = gateway_catalog(gateway),
                              .listener = {.parcel = on_parcel, .event = on_peer_event, .looks_abroad = true},
                              .watcher.changed = on_catalog_changed,
                              .detour = {petition_send, countersign_await}};
    gateway->detour = &border->detour;
    TAILQ_INIT(&border->awaiting_copy);
    timer_init(&border->first_asking, host->scheduler, on_first_asking_over);
    timer_start(&border->first_asking, FIRST_ASKING_MS);
    peers_listen(&host->peers, &border->listener);
    for (size_t i = 0; i < ARRAY_LENGTH(types); i++)
        peers_route(&host->peers, types[i], &border->listener);
    gateway_watch_catalog(gateway, &border->watcher);
}

void border_free(struct border *border)
{
    CHECK(border->twins == NULL && LIST_EMPTY(&border->inquiries));
    catalog_unwatch(&border->watcher);
    timer_stop(&border->first_asking);
    forget_tidings(border, true);
    buffer_free(&border->cleared);
    free(border->cluster);
}
