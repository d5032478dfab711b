/* The one part of the API that is not JSON: broker/backup/protocol.h. */
#include "broker/admin/api.h"

static void reply(struct exchange *exchange)
{
    exchange->respond(exchange, &(struct http_response){.status = 200,
                                                        .content_type = "application/octet-stream",
                                                        .body = exchange->waiting.desk.reply});
}

void api_run_backup_errands(struct exchange *exchange)
{
    if (!desk_concerns_catalog(exchange->request->body))
        audit_cancel(&exchange->audit);
    exchange_then(exchange, reply);
    desk_serve(shard_desk(exchange->service->shard), exchange->request->body, &exchange->waiting.desk);
}
