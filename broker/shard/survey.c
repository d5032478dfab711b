/*     survey   number | the asking shard: 1
 *     answer   number | shard: 1 | of how many: 1 | replicas | leaders | leaders degraded | findings | stock */
#include "broker/shard/survey.h"

#include "broker/shard/diagnosis.h"

/* Longer than the silence after which a peer counts as lost, so that one which is merely busy is not called
 * unreachable. Those that are known to be lost are not waited for. */
enum { SURVEY_MS = 1500 };

struct survey {
    struct surveyor *surveyor;
    struct call *call;
    uint64_t number;
    size_t awaited;
    struct node_report reports[NODES_MAX + 1];
    uint64_t answered_shards[NODES_MAX + 1]; /* bits */
    struct findings findings;
    struct stock stock;
    struct timer timeout;
    LIST_ENTRY(survey) link;
};

static void survey_free(struct survey *survey)
{
    LIST_REMOVE(survey, link);
    timer_stop(&survey->timeout);
    findings_free(&survey->findings);
    stock_free(&survey->stock);
    free(survey);
}

static void summarise(struct survey *survey, struct survey_call *call)
{
    const struct keeper *keeper = survey->surveyor->keeper;
    const struct peers *peers = &survey->surveyor->host->peers;
    call->findings = &survey->findings;
    call->stock = &survey->stock;
    call->founded = keeper->started;
    call->groups = call->founded;
    for (const struct entity *entity = keeper->catalog.entities; entity != NULL; entity = entity->by_id.next)
        call->groups += entity->partition_count;
    call->healthy = keeper_is_current(keeper, peers);
    call->node_count = 0;
    uint64_t leaders = 0;
    for (uint32_t node = 1; node <= peers->highest; node++) {
        if (!peers->nodes[node].configured)
            continue;
        struct node_report *report = &call->nodes[call->node_count++];
        *report = survey->reports[node];
        report->node = node;
        report->admitted = membership_is_admitted(keeper, peers, node);
        leaders += report->leaders;
        call->healthy &=
            peers->nodes[node].joining || (report->reachable && report->admitted && report->leaders_degraded == 0);
    }
    call->healthy &= leaders == call->groups;
    diagnose(call, &keeper->catalog, &survey->findings);
}

static void finish(struct timer *timer)
{
    struct survey *survey = CONTAINER_OF(timer, struct survey, timeout);
    if (survey->call != NULL)
        summarise(survey, CONTAINER_OF(survey->call, struct survey_call, call));
    call_finish(&survey->call, NULL);
    survey_free(survey);
}

static void put_stock(struct buffer *parcel, const struct surveyor *surveyor)
{
    struct stock stock = {0};
    for (struct examiner *each = SLIST_FIRST(&surveyor->examiners); each != NULL; each = SLIST_NEXT(each, link))
        if (each->take_stock != NULL)
            each->take_stock(each, &stock);
    stock_write(parcel, &stock);
    stock_free(&stock);
}

static void answer(struct surveyor *surveyor, uint32_t node, uint8_t shard, uint64_t number)
{
    struct host *host = surveyor->host;
    struct findings findings = {0};
    struct examiner *examiner;
    SLIST_FOREACH (examiner, &surveyor->examiners, link)
        examiner->examine(examiner, &findings);
    struct node_report report = {0};
    for (struct group *group = NULL; (group = host_next_group(host, group)) != NULL;) {
        report.replicas++;
        report.leaders += group_is_leading(group);
        report.leaders_degraded += group_is_leading(group) && !group_is_whole(group);
    }
    struct buffer *parcel = parcel_begin(&host->peers, node, shard, PARCEL_SURVEY_ANSWER);
    buffer_put_varint(parcel, number);
    buffer_put_u8(parcel, host->peers.shard);
    buffer_put_u8(parcel, (uint8_t)host->peers.switchboard->crew->count);
    buffer_put_varint(parcel, report.replicas);
    buffer_put_varint(parcel, report.leaders);
    buffer_put_varint(parcel, report.leaders_degraded);
    findings_write(parcel, &findings);
    put_stock(parcel, surveyor);
    parcel_end(&host->peers, node);
    findings_free(&findings);
}

static void take_answer(struct survey *survey, uint32_t node, uint8_t shard, struct reader *reader)
{
    uint8_t shard_count = reader_u8(reader);
    struct node_report *report = &survey->reports[node];
    if (shard >= CREW_MAX || report->reachable || (survey->answered_shards[node] >> shard & 1))
        return;
    survey->answered_shards[node] |= UINT64_C(1) << shard;
    report->shards++;
    report->replicas += reader_varint(reader);
    report->leaders += reader_varint(reader);
    report->leaders_degraded += reader_varint(reader);
    findings_read(reader, &survey->findings);
    stock_read(reader, &survey->stock);
    report->reachable = report->shards == shard_count;
    if (report->reachable && --survey->awaited == 0)
        timer_start(&survey->timeout, 0);
}

static void on_parcel(struct peer_listener *listener, uint32_t node, enum parcel_type type, struct bytes content)
{
    struct surveyor *surveyor = CONTAINER_OF(listener, struct surveyor, listener);
    struct reader reader = reader_of(content);
    uint64_t number = reader_varint(&reader);
    uint8_t shard = reader_u8(&reader);
    if (type == PARCEL_SURVEY) {
        answer(surveyor, node, shard, number);
        return;
    }
    struct survey *survey;
    LIST_FOREACH (survey, &surveyor->surveys, link)
        if (survey->number == number)
            take_answer(survey, node, shard, &reader);
}

void surveyor_ask(struct surveyor *surveyor, struct survey_call *call)
{
    struct host *host = surveyor->host;
    struct survey *survey = NEW(struct survey);
    survey->surveyor = surveyor;
    survey->number = ++surveyor->last_survey;
    call_start(&survey->call, &call->call);
    timer_init(&survey->timeout, host->scheduler, finish);
    timer_start(&survey->timeout, SURVEY_MS);
    LIST_INSERT_HEAD(&surveyor->surveys, survey, link);
    for (uint32_t node = 1; node <= host->peers.highest; node++) {
        if (!peers_is_alive(&host->peers, node))
            continue;
        struct buffer *parcel = parcel_begin(&host->peers, node, EVERY_SLOT, PARCEL_SURVEY);
        buffer_put_varint(parcel, survey->number);
        buffer_put_u8(parcel, host->peers.shard);
        parcel_end(&host->peers, node);
        survey->awaited++;
    }
}

void surveyor_init(struct surveyor *surveyor, struct host *host, const struct keeper *keeper)
{
    *surveyor = (struct surveyor){.host = host, .keeper = keeper, .listener.parcel = on_parcel};
    peers_route(&host->peers, PARCEL_SURVEY, &surveyor->listener);
    peers_route(&host->peers, PARCEL_SURVEY_ANSWER, &surveyor->listener);
}

void surveyor_free(struct surveyor *surveyor)
{
    struct survey *survey, *following;
    LIST_FOREACH_SAFE (survey, &surveyor->surveys, link, following) {
        if (survey->call != NULL)
            call_cancel(survey->call);
        survey_free(survey);
    }
}
