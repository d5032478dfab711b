/* Lists of queues, topics, subscriptions and rules: narrowed, ranked, paged and counted. */
#include <stdio.h>

#include "base/quantity.h"
#include "broker/admin/api.h"
#include "broker/shard/backlog.h"

enum { COUNTED_MAX = 100 };

/* Which of a list's members are wanted. */
struct page {
    struct bytes contains;
    uint64_t skip, top;
    bool counts, is_ranked;
    enum backlog_kind most;
};

/* What a ranked list keeps while its page is being counted. */
struct ranking {
    struct exchange_work work;
    struct backlogs backlogs;
};

static enum status read_number(json_object *query, const char *key, uint64_t *number, struct error *error)
{
    json_object *given = json_object_object_get(query, key);
    if (given == NULL || number_parse(json_object_get_string(given), 0, UINT32_MAX, number, error) == RB_OK)
        return RB_OK;
    return error_wrap(error, "'%s'", key);
}

static enum status read_page(json_object *query, enum target_kind kind, struct page *page, struct error *error)
{
    json_object *counts = json_object_object_get(query, "counts"), *most = json_object_object_get(query, "most");
    bool by_active = bytes_equal_text(json_bytes(most), "active");
    *page = (struct page){.contains = json_bytes(json_object_object_get(query, "contains")),
                          .top = counts != NULL ? COUNTED_MAX : UINT32_MAX,
                          .counts = counts != NULL && kind != TARGET_RULE,
                          .is_ranked = most != NULL,
                          .most = by_active ? BACKLOG_ACTIVE : BACKLOG_DEAD_LETTERED};
    if (read_number(query, "skip", &page->skip, error) != RB_OK ||
        read_number(query, "top", &page->top, error) != RB_OK)
        return error->code;
    if (counts != NULL && (!bytes_equal_text(json_bytes(counts), "true") || page->top > COUNTED_MAX))
        return error_set(error, RB_INVALID, "'counts' can only be true, and with it 'top' is at most %d", COUNTED_MAX);
    if (most != NULL && (kind == TARGET_RULE || !(by_active || bytes_equal_text(json_bytes(most), "dead_lettered"))))
        return error_set(error, RB_INVALID, "'most' is 'active' or 'dead_lettered', and not for rules");
    return RB_OK;
}

static void free_ranking(struct exchange_work *work)
{
    struct ranking *ranking = CONTAINER_OF(work, struct ranking, work);
    backlogs_free(&ranking->backlogs);
    free(ranking);
}

static void keep_ranking(struct exchange *exchange)
{
    struct ranking *ranking = NEW(struct ranking);
    ranking->work.free = free_ranking;
    backlogs_add(&ranking->backlogs, &exchange->waiting.inquest);
    exchange->work = &ranking->work;
    exchange->step = api_list;
    api_list(exchange);
}

static void ask_for_ranking(struct exchange *exchange, const struct target *parent, enum backlog_kind kind)
{
    struct buffer terms = {0};
    backlog_put_terms(&terms, parent->space->id, parent->entity != NULL ? parent->entity->id : 0, kind);
    exchange_then(exchange, keep_ranking);
    shard_inquire(exchange->service->shard, QUESTION_BACKLOGS, buffer_bytes(&terms), &exchange->waiting.inquest);
    buffer_free(&terms);
}

static const struct backlogs *backlogs_of(const struct exchange *exchange)
{
    return &CONTAINER_OF(exchange->work, struct ranking, work)->backlogs;
}

static uint64_t backlog_of(const struct exchange *exchange, const struct target *target)
{
    return backlogs_find(backlogs_of(exchange),
                         target->subscription != NULL ? target->subscription->number : target->entity->id);
}

static int compare_fullest_first(const void *left, const void *right, void *exchange)
{
    const struct target *a = left, *b = right;
    uint64_t first = backlog_of(exchange, a), second = backlog_of(exchange, b);
    return first != second ? (first < second) - (first > second) : bytes_compare(a->name, b->name);
}

static bool is_complete(const struct target *target, const struct inspection *inspection)
{
    bool all_answered = inspection->failure.code == RB_OK;
    for (size_t i = 0; i < target->entity->partition_count; i++)
        all_answered = all_answered && inspection->result.leaders[i] != 0;
    return all_answered;
}

static json_object *describe_member(const struct exchange *exchange, struct page page, const struct target *target)
{
    json_object *described = api_describe(target);
    const struct inspection *inspection = page.counts ? exchange_inspection(exchange, target) : NULL;
    if (inspection != NULL && is_complete(target, inspection))
        api_describe_counts(described, target, &inspection->result.counts);
    if (page.is_ranked)
        json_set_number(described, "backlog", backlog_of(exchange, target));
    return described;
}

static void reply_with_page(struct exchange *exchange, struct page page, struct target *targets, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        if (bytes_contain_ignoring_case(targets[i].name, page.contains) &&
            (!page.is_ranked || backlog_of(exchange, &targets[i]) > 0))
            targets[total++] = targets[i];
    if (page.is_ranked && total > 0)
        qsort_r(targets, total, sizeof *targets, compare_fullest_first, exchange);
    size_t first = MIN(page.skip, total), end = MIN(page.skip + page.top, total);
    if (page.counts && end > first && exchange_awaits_inspections(exchange, targets + first, end - first))
        return;
    char plural[32];
    snprintf(plural, sizeof plural, "%ss", TARGET_KINDS[exchange->kind].noun);
    json_object *body = json_object_new_object(), *list = json_set_array(body, plural);
    for (size_t i = first; i < end; i++)
        json_object_array_add(list, describe_member(exchange, page, &targets[i]));
    if (exchange->request->query.size > 0)
        json_set_number(body, "total", total);
    if (page.is_ranked)
        json_set_flag(body, "partial", backlogs_of(exchange)->is_partial);
    exchange_reply(exchange, 200, body);
}

void api_list(struct exchange *exchange)
{
    struct target parent;
    if (exchange_awaits_catalog(exchange) || !api_find(exchange, TARGET_KINDS[exchange->kind].parent, &parent))
        return;
    json_object *query = api_read_query(exchange, (const char *[]){"contains", "skip", "top", "counts", "most", NULL});
    if (query == NULL)
        return;
    struct page page;
    struct error error;
    if (read_page(query, exchange->kind, &page, &error) != RB_OK) {
        exchange_fail(exchange, &error);
    } else if (page.is_ranked && exchange->work == NULL) {
        ask_for_ranking(exchange, &parent, page.most);
    } else {
        size_t count;
        struct target *targets = target_list(&parent, exchange->kind, &count);
        reply_with_page(exchange, page, targets, count);
        free(targets);
    }
    json_object_put(query);
}
