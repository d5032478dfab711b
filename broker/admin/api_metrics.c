#include "broker/admin/api.h"

static void reply_with_samples(struct exchange *exchange)
{
    struct buffer text = {0};
    samples_write(exchange->waiting.scrape.samples, &text);
    exchange->respond(exchange, &(struct http_response){
                                    .status = 200, .content_type = METRICS_CONTENT_TYPE, .body = buffer_bytes(&text)});
    buffer_free(&text);
}

void api_metrics(struct exchange *exchange)
{
    exchange_then(exchange, reply_with_samples);
    shard_scrape(exchange->service->shard, &exchange->waiting.scrape);
}
