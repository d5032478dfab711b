#include "broker/shard/backlog.h"

#include "base/containers.h"
#include "broker/shard/parts.h"

struct backlog {
    uint64_t id, count;
    UT_hash_handle hh;
};

void backlog_put_terms(struct buffer *terms, uint64_t namespace_id, uint64_t topic_id, enum backlog_kind kind)
{
    buffer_put_varint(terms, namespace_id);
    buffer_put_varint(terms, topic_id);
    buffer_put_u8(terms, (uint8_t)kind);
}

static void put_count(struct buffer *answer, uint64_t id, uint64_t count)
{
    if (count == 0)
        return;
    buffer_put_varint(answer, id);
    buffer_put_varint(answer, count);
}

static void count_partition(struct canvass *canvass, struct group *group, const struct census *census)
{
    struct backlog_count *count = CONTAINER_OF(canvass, struct backlog_count, canvass);
    const struct entity *entity = catalog_group_entity(gateway_catalog(&canvass->shard->gateway), group_id(group));
    if (census == NULL || entity == NULL)
        return;
    uint64_t sum = 0;
    for (const struct lane_figures *lane = census->lanes; lane < census->lanes + census->count; lane++) {
        uint64_t messages = count->kind == BACKLOG_ACTIVE ? lane->counts.active : lane->counts.dead_lettered;
        if (canvass->entity_id != 0)
            put_count(&count->counts, lane->number, messages);
        else
            sum += messages;
    }
    put_count(&count->counts, entity->id, sum);
}

void backlog_count(struct backlog_count *count, struct shard *shard, struct bytes terms, uint64_t deadline_ms,
                   void (*end)(struct canvass *canvass, bool finished))
{
    struct reader reader = reader_of(terms);
    *count = (struct backlog_count){.canvass = {.deadline_ms = deadline_ms, .visit = count_partition, .end = end}};
    count->canvass.namespace_id = reader_varint(&reader);
    count->canvass.entity_id = reader_varint(&reader);
    count->kind = reader_u8(&reader) == BACKLOG_ACTIVE ? BACKLOG_ACTIVE : BACKLOG_DEAD_LETTERED;
    canvass_start(&count->canvass, shard);
}

void backlog_answer(const struct backlog_count *count, struct buffer *answer)
{
    buffer_put_varint(answer, count->canvass.skipped);
    buffer_put(answer, buffer_bytes(&count->counts));
}

static struct backlog *find(const struct backlogs *backlogs, uint64_t id)
{
    struct backlog *backlog;
    HASH_FIND(hh, backlogs->sums, &id, sizeof id, backlog);
    return backlog;
}

static void add_answer(struct backlogs *backlogs, struct reader answer)
{
    backlogs->is_partial |= reader_varint(&answer) > 0;
    while (reader_has_more(&answer)) {
        uint64_t id = reader_varint(&answer);
        struct backlog *backlog = find(backlogs, id);
        if (backlog == NULL) {
            backlog = NEW(struct backlog);
            backlog->id = id;
            HASH_ADD(hh, backlogs->sums, id, sizeof id, backlog);
        }
        backlog->count += reader_varint(&answer);
    }
}

void backlogs_add(struct backlogs *backlogs, const struct inquest_call *call)
{
    backlogs->is_partial |= call->silent_node != 0;
    for (struct reader answers = reader_of(call->answers); reader_varint(&answers) != 0;)
        add_answer(backlogs, reader_of(reader_sized(&answers)));
}

uint64_t backlogs_find(const struct backlogs *backlogs, uint64_t id)
{
    const struct backlog *backlog = find(backlogs, id);
    return backlog != NULL ? backlog->count : 0;
}

void backlogs_free(struct backlogs *backlogs)
{
    struct backlog *backlog, *following;
    HASH_ITER (hh, backlogs->sums, backlog, following) {
        HASH_DEL(backlogs->sums, backlog);
        free(backlog);
    }
}
