/* Says when certificates end. One is due for renewal in the last fifth of its life, but no earlier than 60 days before
 * its end: tools that renew by themselves have done so by then. */
#pragma once

#include "base/metrics.h"
#include "broker/shard/findings.h"
#include "broker/shard/stock.h"

void expiry_examine(const tls_certificates *certificates, enum certificate_use use, uint32_t node, uint64_t now_ms,
                    struct findings *findings);
void expiry_measure(const tls_certificates *certificates, enum certificate_use use, struct samples *samples);
