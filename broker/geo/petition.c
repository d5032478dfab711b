#include "broker/geo/petition.h"

#include "broker/catalog/edit.h"
#include "broker/model/operations.h"

enum { LOOK_MS = 5, NODE_STATES_BYTES = 16 };

/* On the secondary. */
struct petition {
    struct job job;
    struct border *border;
    uint64_t namespace_id, ticket, deadline_ms;
    uint64_t version; /* the primary's, once it has agreed */
    struct timer look;
    struct call informing;
    LIST_ENTRY(petition) link;
};

/* On the primary. */
struct hearing {
    struct job job;
    struct change_call change;
    struct passport passport;
    uint64_t ticket;
    uint32_t node;
    uint8_t shard;
};

/* A namespace's own keys and quotas are its operator's to change, on the primary. */
static bool may_be_asked_for(uint8_t operation)
{
    return operation == OPERATION_CREATE_ENTITY || operation == OPERATION_DELETE_ENTITY ||
           operation == OPERATION_REPLACE_RULES ||
           (operation >= OPERATION_UPDATE_ENTITY && operation <= OPERATION_SEAL);
}

static void release_petition(struct job *job)
{
    struct petition *petition = CONTAINER_OF(job, struct petition, job);
    timer_stop(&petition->look);
    call_cancel(&petition->informing);
    LIST_REMOVE(petition, link);
    free(petition);
}

static void on_informed(struct call *call, const struct error *failure)
{
    job_finish(&CONTAINER_OF(call, struct petition, informing)->job, failure);
}

static void look(struct timer *timer)
{
    struct petition *petition = CONTAINER_OF(timer, struct petition, look);
    const struct catalog *catalog = petition->border->catalog;
    const struct pairing *pairing = catalog_pairing(catalog, petition->namespace_id);
    struct error error;
    if (petition->version != 0 && pairing != NULL && pairing->followed >= petition->version) {
        gateway_await_version(petition->job.gateway, catalog->version, &petition->informing);
    } else if (scheduler_now_ms(timer->scheduler) >= petition->deadline_ms) {
        error_set(&error, RB_TIMEOUT,
                  "The operation did not complete, and may or may not have happened: the primary region has not "
                  "confirmed it in time.");
        job_finish(&petition->job, &error);
    } else {
        timer_start(timer, LOOK_MS);
    }
}

static uint32_t choose_node(const struct border *border, const struct pairing *pairing)
{
    const struct tidings *tidings = border_tidings(border, pairing);
    const struct peers *peers = &border->host->peers;
    return tidings != NULL && peers_is_alive(peers, tidings->leader) ? tidings->leader
                                                                     : peers_next_alive(peers, pairing->partner, 0);
}

static struct petition *petition_new(struct border *border, uint64_t namespace_id, struct call *call)
{
    struct petition *petition = NEW(struct petition);
    *petition = (struct petition){
        .border = border,
        .namespace_id = namespace_id,
        .ticket = platform_random_u64(border->host->platform),
        .deadline_ms = scheduler_now_ms(border->host->scheduler) + border->gateway->request_timeout_ms,
        .informing.done = on_informed,
    };
    job_start(&petition->job, border->gateway, call, release_petition);
    LIST_INSERT_HEAD(&border->petitions, petition, link);
    timer_init(&petition->look, border->host->scheduler, look);
    timer_start(&petition->look, border->gateway->request_timeout_ms);
    return petition;
}

bool petition_send(struct change_detour *detour, const struct request *request, struct call *call)
{
    struct border *border = CONTAINER_OF(detour, struct border, detour);
    struct peers *peers = &border->host->peers;
    if (!may_be_asked_for(request->code))
        return false;
    struct reader fields = reader_of(bytes_after(buffer_bytes(&request->operation), 1));
    uint64_t subject = reader_varint(&fields);
    const struct entity *entity =
        request->code != OPERATION_CREATE_ENTITY ? catalog_entity(border->catalog, subject) : NULL;
    const struct pairing *pairing = request->code == OPERATION_CREATE_ENTITY ? catalog_pairing(border->catalog, subject)
                                    : entity != NULL                         ? entity->space->pairing
                                                                             : NULL;
    if (pairing == NULL || pairing_is_primary(pairing))
        return false;
    uint32_t node = choose_node(border, pairing);
    if (node == 0 || pairing->tail != TAIL_NONE || pairing_is_staging(pairing)) {
        struct error error;
        error_set(&error, RB_BUSY,
                  "This is the namespace's secondary region, which passes changes on to the primary "
                  "only while it reaches that, and holds a complete copy.");
        gateway_refuse(border->gateway, call, &error);
        return true;
    }
    struct passport passport = pairing_passport(pairing, 0);
    struct buffer *parcel = passport_parcel_begin(peers, node, FIRST_SLOT, PARCEL_PETITION, 0, &passport);
    buffer_put_u8(parcel, false);
    buffer_put_u8(parcel, peers->shard);
    buffer_put_u64(parcel, petition_new(border, pairing->namespace_id, call)->ticket);
    buffer_put_varint(parcel, entity != NULL ? entity->alias : 0);
    buffer_put_u8(parcel, request->code);
    buffer_put(parcel, bytes_of(fields.rest.data, fields.rest.size - (entity != NULL ? 0 : NODE_STATES_BYTES)));
    parcel_end(peers, node);
    return true;
}

static void take_answer(struct border *border, uint64_t namespace_id, struct reader *reader)
{
    uint64_t ticket = reader_u64(reader), version = reader_varint(reader);
    enum status status = reader_u8(reader);
    struct petition *petition;
    LIST_FOREACH (petition, &border->petitions, link)
        if (petition->ticket == ticket && petition->namespace_id == namespace_id)
            break;
    if (petition == NULL || reader->failed || petition->version != 0)
        return;
    if (status != RB_OK) {
        struct error error;
        error_set(&error, status, "%.*s", BYTES_FORMAT(reader->rest));
        job_finish(&petition->job, &error);
        return;
    }
    petition->version = version;
    timer_start(&petition->look, 0);
}

static void release_hearing(struct job *job)
{
    struct hearing *hearing = CONTAINER_OF(job, struct hearing, job);
    call_cancel(&hearing->change.call);
    free(hearing);
}

static void on_decided(struct call *call, const struct error *failure)
{
    struct hearing *hearing = CONTAINER_OF(call, struct hearing, change.call);
    struct peers *peers = hearing->job.gateway->peers;
    struct buffer *parcel =
        passport_parcel_begin(peers, hearing->node, hearing->shard, PARCEL_PETITION, 0, &hearing->passport);
    buffer_put_u8(parcel, true);
    buffer_put_u64(parcel, hearing->ticket);
    buffer_put_varint(parcel, hearing->change.version);
    buffer_put_u8(parcel, failure != NULL ? (uint8_t)failure->code : RB_OK);
    buffer_put(parcel, bytes_of_text(failure != NULL ? failure->text : ""));
    parcel_end(peers, hearing->node);
    job_finish(&hearing->job, NULL);
}

/* The alias is looked up in the paired namespace, so a partner reaches no other. */
static void hear(struct border *border, const struct name_space *space, uint32_t node, struct reader *reader)
{
    struct hearing asked = {
        .change.call.done = on_decided, .passport = pairing_passport(space->pairing, 0), .node = node};
    asked.shard = reader_u8(reader);
    asked.ticket = reader_u64(reader);
    const struct entity *entity = catalog_edit_alias(space, reader_varint32(reader));
    uint8_t operation = reader_u8(reader);
    if (reader->failed || asked.shard >= CREW_MAX || !may_be_asked_for(operation))
        return;
    struct hearing *hearing = NEW(struct hearing);
    *hearing = asked;
    job_start(&hearing->job, border->gateway, NULL, release_hearing);
    struct error error = {0};
    uint64_t subject = operation == OPERATION_CREATE_ENTITY ? space->id : entity != NULL ? entity->id : 0;
    if (!pairing_is_primary(space->pairing))
        error_set(&error, RB_BUSY, "The namespace is being promoted in another region.");
    else if (subject == 0)
        gateway_entity_gone(&error);
    if (error.code != RB_OK) {
        gateway_refuse(border->gateway, &hearing->change.call, &error);
        return;
    }
    struct request *request = request_new(operation);
    buffer_put_varint(&request->operation, subject);
    buffer_put(&request->operation, reader->rest);
    if (operation == OPERATION_CREATE_ENTITY)
        manage_put_node_states(border->gateway, &request->operation);
    manage_submit(border->gateway, request, &hearing->change);
}

void petition_receive(struct border *border, uint32_t node, struct reader *reader)
{
    const struct name_space *space = catalog_namespace(border->catalog, reader_varint(reader));
    if (space == NULL || space->pairing == NULL)
        return;
    if (reader_u8(reader) != 0)
        take_answer(border, space->id, reader);
    else
        hear(border, space, node, reader);
}
