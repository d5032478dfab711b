/*     question   ticket: 8 | the asking shard: 1 | question: 1 | its terms
 *     answer     ticket: 8 | shard: 1 | of how many: 1 | content */
#include "broker/shard/inquest.h"

#include "broker/shard/activity.h"
#include "broker/shard/backlog.h"
#include "broker/shard/parts.h"
#include "broker/shard/recovery.h"

enum { INQUEST_MS = 3000, PROGRESS_FIGURES = 11 };

struct inquest {
    struct inquirer *inquirer;
    struct call *call;
    uint64_t ticket;
    uint64_t unanswered[NODES_MAX + 1]; /* a bit for each shard that the node may have */
    struct buffer answers;
    struct timer timeout;
    LIST_ENTRY(inquest) link;
};

static void list_figures(struct repair_progress *progress, uint64_t *figures[PROGRESS_FIGURES])
{
    struct repair_status *status = &progress->status;
    struct repair_counts *counts = &progress->counts;
    uint64_t *const all[PROGRESS_FIGURES] = {
        &status->unverified,     &status->mending,           &status->stuck,
        &status->condemned,      &status->disputed,          &counts->scrubbed_replicas,
        &counts->scrubbed_bytes, &counts->mismatches,        &counts->damaged_packs,
        &counts->mended_packs,   &counts->condemned_replicas};
    memcpy((void *)figures, (const void *)all, sizeof all);
}

static void write_progress(struct host *host, struct buffer *answer)
{
    struct repair_progress progress = {host_repair_status(host), host->repairs};
    uint64_t *figures[PROGRESS_FIGURES];
    list_figures(&progress, figures);
    for (size_t i = 0; i < PROGRESS_FIGURES; i++)
        buffer_put_varint(answer, *figures[i]);
}

struct repair_progress inquest_progress(const struct inquest_call *call)
{
    struct repair_progress sum = {0};
    uint64_t *figures[PROGRESS_FIGURES];
    list_figures(&sum, figures);
    for (struct reader answers = reader_of(call->answers); reader_varint(&answers) != 0;) {
        struct reader answer = reader_of(reader_sized(&answers));
        for (size_t i = 0; i < PROGRESS_FIGURES; i++)
            *figures[i] += reader_varint(&answer);
    }
    return sum;
}

/* Who put a question. */
struct asker {
    uint32_t node;
    uint8_t shard;
    uint64_t ticket;
};

/* The caller adds the content, and ends the parcel. */
static struct buffer *begin_answer(struct peers *peers, struct asker asker)
{
    struct buffer *parcel = parcel_begin(peers, asker.node, asker.shard, PARCEL_INQUEST_ANSWER);
    buffer_put_u64(parcel, asker.ticket);
    buffer_put_u8(parcel, peers->shard);
    buffer_put_u8(parcel, (uint8_t)peers->switchboard->crew->count);
    return parcel;
}

struct late_answer {
    struct backlog_count count;
    struct asker asker;
};

static void answer_late(struct canvass *canvass, bool finished)
{
    struct late_answer *late = CONTAINER_OF(canvass, struct late_answer, count.canvass);
    if (finished) {
        struct peers *peers = &canvass->shard->host.peers;
        backlog_answer(&late->count, begin_answer(peers, late->asker));
        parcel_end(peers, late->asker.node);
    }
    buffer_free(&late->count.counts);
    free(late);
}

static void answer(struct shard *shard, struct asker asker, uint8_t question, struct bytes terms)
{
    struct host *host = &shard->host;
    if (question == QUESTION_BACKLOGS) {
        struct late_answer *late = NEW(struct late_answer);
        late->asker = asker;
        backlog_count(&late->count, shard, terms, scheduler_now_ms(host->scheduler) + INQUEST_MS / 2, answer_late);
        return;
    }
    if (question == QUESTION_VERIFY)
        host_verify(host);
    struct buffer *parcel = begin_answer(&host->peers, asker);
    if (question == QUESTION_REPLICAS)
        recovery_describe_replicas(host, parcel);
    else if (question == QUESTION_ACTIVITY)
        activity_answer(&shard->gateway, terms, parcel);
    else if (question == QUESTION_CLIENTS)
        activity_answer_clients(&shard->gateway, terms, parcel);
    else
        write_progress(host, parcel);
    parcel_end(&host->peers, asker.node);
}

static void inquest_free(struct inquest *inquest)
{
    LIST_REMOVE(inquest, link);
    timer_stop(&inquest->timeout);
    buffer_free(&inquest->answers);
    free(inquest);
}

static uint32_t find_silent(const struct inquest *inquest, bool among_the_living)
{
    const struct peers *peers = &inquest->inquirer->host->peers;
    for (uint32_t node = 1; node <= peers->highest; node++)
        if (inquest->unanswered[node] != 0 && (peers->nodes[node].alive || !among_the_living))
            return node;
    return 0;
}

static void finish(struct timer *timer)
{
    struct inquest *inquest = CONTAINER_OF(timer, struct inquest, timeout);
    if (inquest->call != NULL) {
        struct inquest_call *call = CONTAINER_OF(inquest->call, struct inquest_call, call);
        call->silent_node = find_silent(inquest, false);
        call->answers = buffer_bytes(&inquest->answers);
    }
    call_finish(&inquest->call, NULL);
    inquest_free(inquest);
}

static void take_answer(struct inquest *inquest, uint32_t node, uint8_t shard, uint8_t shard_count,
                        struct bytes content)
{
    if (shard >= shard_count || shard_count > CREW_MAX || (inquest->unanswered[node] >> shard & 1) == 0)
        return;
    inquest->unanswered[node] &= ((UINT64_C(1) << shard_count) - 1) & ~(UINT64_C(1) << shard);
    buffer_put_varint(&inquest->answers, node);
    buffer_put_sized(&inquest->answers, content);
    if (find_silent(inquest, true) == 0)
        timer_start(&inquest->timeout, 0);
}

static void on_parcel(struct peer_listener *listener, uint32_t node, enum parcel_type type, struct bytes content)
{
    struct inquirer *inquirer = CONTAINER_OF(listener, struct inquirer, listener);
    struct reader reader = reader_of(content);
    uint64_t ticket = reader_u64(&reader);
    uint8_t shard = reader_u8(&reader), detail = reader_u8(&reader);
    if (type == PARCEL_INQUEST) {
        answer(inquirer->shard, (struct asker){node, shard, ticket}, detail, reader.rest);
        return;
    }
    struct inquest *inquest;
    LIST_FOREACH (inquest, &inquirer->inquests, link)
        if (inquest->ticket == ticket)
            take_answer(inquest, node, shard, detail, reader.rest);
}

void inquirer_ask(struct inquirer *inquirer, enum question question, struct bytes terms, struct inquest_call *call)
{
    struct peers *peers = &inquirer->host->peers;
    struct inquest *inquest = NEW(struct inquest);
    *inquest = (struct inquest){.inquirer = inquirer, .ticket = platform_random_u64(inquirer->host->platform)};
    call_start(&inquest->call, &call->call);
    timer_init(&inquest->timeout, peers->scheduler, finish);
    timer_start(&inquest->timeout, INQUEST_MS);
    LIST_INSERT_HEAD(&inquirer->inquests, inquest, link);
    for (uint32_t node = 1; node <= peers->highest; node++) {
        if (!peers->nodes[node].configured || peers->nodes[node].joining)
            continue;
        inquest->unanswered[node] = UINT64_MAX;
        struct buffer *parcel = parcel_begin(peers, node, EVERY_SLOT, PARCEL_INQUEST);
        buffer_put_u64(parcel, inquest->ticket);
        buffer_put_u8(parcel, peers->shard);
        buffer_put_u8(parcel, (uint8_t)question);
        buffer_put(parcel, terms);
        parcel_end(peers, node);
    }
}

void inquirer_init(struct inquirer *inquirer, struct shard *shard)
{
    struct host *host = &shard->host;
    *inquirer = (struct inquirer){.shard = shard, .host = host, .listener.parcel = on_parcel};
    peers_route(&host->peers, PARCEL_INQUEST, &inquirer->listener);
    peers_route(&host->peers, PARCEL_INQUEST_ANSWER, &inquirer->listener);
}

void inquirer_free(struct inquirer *inquirer)
{
    struct inquest *inquest, *following;
    LIST_FOREACH_SAFE (inquest, &inquirer->inquests, link, following) {
        if (inquest->call != NULL)
            call_cancel(inquest->call);
        inquest_free(inquest);
    }
}
