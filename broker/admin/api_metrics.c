#include "broker/admin/api.h"

static void reply_with_samples(struct exchange *exchange)
{
    struct rope text = samples_take_text(exchange->waiting.scrape.samples);
    exchange->respond(exchange,
                      &(struct http_response){.status = 200, .content_type = METRICS_CONTENT_TYPE, .rest = text});
}

void api_metrics(struct exchange *exchange)
{
    exchange_then(exchange, reply_with_samples);
    shard_scrape(exchange->service->shard, &exchange->waiting.scrape);
}
