/* Pairings, and the probe that says which side is the primary. */
#include <sodium.h>

#include "broker/admin/api.h"
#include "broker/catalog/change_pairing.h"

enum { BASE64 = sodium_base64_VARIANT_ORIGINAL };

static struct border *border_of(const struct exchange *exchange)
{
    return shard_border(exchange->service->shard);
}

/* What another cluster needs in order to trust and reach this one. It holds no secret. */
void api_introduce_cluster(struct exchange *exchange)
{
    struct border *border = border_of(exchange);
    struct partner self = {.cluster = border->cluster, .roster = border->catalog->roster};
    struct buffer encoded = {0};
    border->host->peers.network->write_authorities(border->host->peers.network, &self.authorities);
    partner_write(&encoded, &self);
    size_t size = sodium_base64_ENCODED_LEN(encoded.size, BASE64);
    char *text = sodium_bin2base64(memory_allocate(size), size, encoded.data, encoded.size, BASE64);
    struct storage_room room = border->host->storage->room(border->host->storage);
    json_object *body = json_object_new_object();
    json_set_text(body, "cluster", self.cluster);
    json_set_number(body, "version", border->catalog->cluster_version);
    json_set_number(body, "nodes", border->catalog->members.count);
    json_set_number(body, "room_bytes", room.free_bytes - MIN(room.free_bytes, room.reserve_bytes));
    json_set_text(body, "introduction", text);
    free(text);
    buffer_free(&encoded);
    buffer_free(&self.authorities);
    exchange_reply(exchange, 200, body);
}

static void describe_other_side(json_object *described, const struct border *border, const struct pairing *pairing)
{
    const struct tidings *tidings = border_tidings(border, pairing);
    uint64_t absent_ms = peers_absent_ms(&border->host->peers, pairing->partner);
    json_set_text(described, "cluster", border->catalog->partners[pairing->partner].cluster);
    json_set_flag(described, "reachable", absent_ms == 0);
    json_set_number(described, "away_ms", absent_ms);
    json_set_flag(described, "unpaired", tidings != NULL && tidings->forgotten);
}

static void describe_syphon(json_object *described, const struct pairing *pairing, const struct tidings *tidings)
{
    const struct pairing *deposed = !pairing_is_primary(pairing) ? pairing : tidings != NULL ? &tidings->theirs : NULL;
    json_set_flag(described, "running", deposed != NULL && deposed->tail == TAIL_HELD);
    json_set_number(described, "recovered", deposed != NULL ? deposed->syphoned.recovered : 0);
    json_set_number(described, "set_aside", deposed != NULL ? deposed->syphoned.set_aside : 0);
}

/* Where nothing is shipped there is no lag to measure, and 0 would reassure. */
static void describe_report(json_object *body, const struct pairing *pairing, const struct inquiry_call *inquiry)
{
    const struct roll_figures *figures = &inquiry->report.figures;
    json_set_flag(body, "in_sync", inquiry->report.in_sync);
    if (!inquiry->answered || pairing == NULL || !accord_ships(&pairing->accord))
        return;
    json_set_number(body, "lag_ms", figures->lag_ms);
    json_set_number(body, "partitions", figures->partitions);
    json_set_number(body, "partitions_current", figures->done);
    json_set_number(body, "partitions_stranded", figures->stranded);
    json_set_number(body, "copied_bytes", figures->copied_bytes);
}

/* To an operator, a pairing that waits for the other side is as suspended as one that waits for `geo resume`. */
static void describe_state(json_object *body, const struct pairing *pairing)
{
    bool is_waiting =
        pairing->tail == TAIL_NONE && pairing->accord.phase == PHASE_WAITING && pairing->accord.epoch != 0;
    const char *phase = geo_phase_name(is_waiting ? PHASE_SUSPENDED : pairing->accord.phase);
    json_set_text(body, "state", pairing->tail != TAIL_NONE ? "fenced" : phase);
    json_set_flag(body, "resumes_by_itself", is_waiting);
}

static void describe_pairing(json_object *body, const struct border *border, const struct pairing *pairing)
{
    char id[17];
    snprintf(id, sizeof id, "%016" PRIx64, pairing->id);
    json_set_text(body, "pairing", id);
    json_set_text(body, "mode", geo_mode_name(pairing->accord.mode));
    json_set_number(body, "lag_cap_ms", pairing->accord.lag_cap_ms);
    describe_state(body, pairing);
    json_set_number(body, "epoch", pairing->accord.epoch);
    json_set_flag(body, "has_copy", !pairing_is_primary(pairing) && pairing->held_stream != 0);
    describe_other_side(json_set_object(body, "other_side"), border, pairing);
    describe_syphon(json_set_object(body, "syphon"), pairing, border_tidings(border, pairing));
}

static void reply_with_pairing(struct exchange *exchange, const struct inquiry_call *inquiry)
{
    struct target target;
    if (!api_find(exchange, TARGET_NAMESPACE, &target))
        return;
    const struct pairing *pairing = target.space->pairing;
    json_object *body = json_object_new_object();
    json_set_text(body, "namespace", target.space->name);
    json_set_text(body, "role", pairing == NULL ? "unpaired" : pairing_is_primary(pairing) ? "primary" : "secondary");
    describe_report(body, pairing, inquiry);
    if (pairing != NULL)
        describe_pairing(body, border_of(exchange), pairing);
    exchange_reply(exchange, 200, body);
}

static void reply_with_report(struct exchange *exchange)
{
    struct inquiry_call inquiry = exchange->waiting.inquiry;
    reply_with_pairing(exchange, &inquiry);
}

static void reply_changed(struct exchange *exchange)
{
    reply_with_pairing(exchange, &(struct inquiry_call){0});
}

static void steer(struct exchange *exchange, const struct target *target, enum geo_order order)
{
    manage_steer_pairing(exchange->gateway, target->space->id, (uint8_t)order, exchange_then(exchange, reply_changed));
}

/* In metadata mode the primary has nothing to hand over but the topology, so this side takes over once it has that. */
static void conclude_takeover(struct exchange *exchange)
{
    struct target target;
    if (!api_find(exchange, TARGET_NAMESPACE, &target))
        return;
    const struct pairing *pairing = target.space->pairing;
    if (pairing != NULL && !pairing_is_primary(pairing) && pairing->accord.mode == GEO_METADATA &&
        exchange->waiting.inquiry.report.in_sync)
        steer(exchange, &target, ORDER_PROMOTE_METADATA);
    else
        reply_with_report(exchange);
}

static void inquire(struct exchange *exchange, const struct target *target, bool takes_over)
{
    exchange_then(exchange, takes_over ? conclude_takeover : reply_with_report);
    inquiry_start(border_of(exchange), target->space->id, takes_over, &exchange->waiting.inquiry);
}

void api_show_pairing(struct exchange *exchange)
{
    struct target target;
    if (api_find(exchange, TARGET_NAMESPACE, &target))
        inquire(exchange, &target, false);
}

struct pairing_request {
    uint8_t role, mode;
    uint64_t id, lag_cap_ms;
    struct buffer other;
};

static enum status read_pairing_request(json_object *body, struct pairing_request *request, struct error *error)
{
    const char *role = json_member_text(body, "role"), *id = json_member_text(body, "pairing");
    const char *introduction = json_member_text(body, "introduction");
    json_object *cap;
    if (json_optional(body, "lag_cap_ms", json_type_int, &cap, error) != RB_OK)
        return error->code;
    request->lag_cap_ms = cap != NULL ? json_object_get_uint64(cap) : LAG_CAP_MS_STANDARD;
    request->mode = geo_mode_named(json_member_text(body, "mode"));
    if (strcmp(role, "primary") != 0 && strcmp(role, "secondary") != 0)
        return error_set(error, RB_INVALID, "'role' is primary or secondary");
    request->role = role[0] == 'p' ? OPERATION_PAIR_PRIMARY : OPERATION_PAIR_SECONDARY;
    if (strlen(id) != 16 || strspn(id, "0123456789abcdef") != 16)
        return error_set(error, RB_INVALID, "'pairing' is 16 hexadecimal digits, the same on both sides");
    request->id = strtoull(id, NULL, 16);
    size_t size = strlen(introduction);
    if (size == 0 || sodium_base642bin(buffer_reserve(&request->other, size), size, introduction, size, NULL,
                                       &request->other.size, NULL, BASE64) != 0)
        return error_set(error, RB_INVALID, "'introduction' is what the other cluster says at cluster/introduction");
    return RB_OK;
}

void api_pair(struct exchange *exchange)
{
    struct target target;
    if (!api_find(exchange, TARGET_NAMESPACE, &target))
        return;
    json_object *body =
        api_read_body(exchange, (const char *[]){"role", "pairing", "mode", "lag_cap_ms", "introduction", NULL});
    if (body == NULL)
        return;
    struct pairing_request request = {0};
    struct error error;
    if (read_pairing_request(body, &request, &error) == RB_OK)
        manage_pair(exchange->gateway, target.space->id, request.role, request.id, request.mode, request.lag_cap_ms,
                    buffer_bytes(&request.other), exchange_then(exchange, reply_changed));
    else
        exchange_fail(exchange, &error);
    buffer_free(&request.other);
    json_object_put(body);
}

/* Sets a flag for each of the `known` keys. After false the exchange has been dealt with. */
static bool read_flags(struct exchange *exchange, struct target *target, const char *const *known, bool *flags)
{
    json_object *body = api_find(exchange, TARGET_NAMESPACE, target) ? api_read_body(exchange, known) : NULL, *given;
    struct error error;
    bool read = body != NULL;
    for (size_t i = 0; read && known[i] != NULL; i++) {
        read = json_optional(body, known[i], json_type_boolean, &given, &error) == RB_OK;
        flags[i] = json_member_flag(body, known[i]);
        if (!read)
            exchange_fail(exchange, &error);
    }
    json_object_put(body);
    return read;
}

void api_unpair(struct exchange *exchange)
{
    struct target target;
    bool force = false;
    if (read_flags(exchange, &target, (const char *[]){"force", NULL}, &force))
        steer(exchange, &target, force ? ORDER_UNPAIR_BY_FORCE : ORDER_UNPAIR);
}

void api_promote(struct exchange *exchange)
{
    struct target target;
    bool flags[2] = {0};
    if (!read_flags(exchange, &target, (const char *[]){"force", "set_aside", NULL}, flags))
        return;
    if (flags[0])
        steer(exchange, &target, flags[1] ? ORDER_PROMOTE_AND_SET_ASIDE : ORDER_PROMOTE_BY_FORCE);
    else if (flags[1])
        exchange_fail(exchange, &(struct error){RB_INVALID, "'set_aside' goes with 'force'"});
    else if (target.space->pairing == NULL)
        exchange_fail(exchange, &(struct error){RB_NOT_FOUND, "the namespace is not paired"});
    else
        inquire(exchange, &target, true);
}

static void steer_plainly(struct exchange *exchange, enum geo_order order)
{
    struct target target;
    if (read_flags(exchange, &target, (const char *[]){NULL}, &(bool){0}))
        steer(exchange, &target, order);
}

void api_suspend_pairing(struct exchange *exchange)
{
    steer_plainly(exchange, ORDER_SUSPEND);
}

void api_resume_pairing(struct exchange *exchange)
{
    steer_plainly(exchange, ORDER_RESUME);
}

/* It needs no credential, so a namespace that does not exist looks like a secondary. So does an empty one
 * without a pairing: it is about to become a secondary, or has just been one and still has the primary's keys. */
static void reply_with_role(struct exchange *exchange)
{
    const struct border *border = border_of(exchange);
    const struct name_space *space =
        catalog_find_namespace(border->catalog, buffer_bytes(&exchange->parameters[LEVEL_NAMESPACE]));
    bool is_primary = exchange->waiting.readiness.ready && space != NULL &&
                      (space->pairing != NULL ? border_is_primary(border, space->pairing) : space->entities != NULL);
    json_object *body = json_object_new_object();
    json_set_flag(body, "primary", is_primary);
    exchange_reply(exchange, is_primary ? 200 : 503, body);
}

void api_probe_primary(struct exchange *exchange)
{
    exchange_then(exchange, reply_with_role);
    shard_check_readiness(exchange->service->shard, &exchange->waiting.readiness);
}
