/* Says when certificates end. One is due for renewal in the last fifth of its life, but no earlier than 60 days before
 * its end: tools that renew by themselves have done so by then. */
#pragma once

#include "base/metrics.h"
#include "broker/model/findings.h"
#include "broker/shard/stock.h"

/* Of those that are due, the one that ends first. Its expiry is UINT64_MAX if none is. */
struct tls_label expiry_first_due(const tls_certificates *certificates, uint64_t now_ms);
void expiry_examine(const tls_certificates *certificates, enum certificate_use use, uint32_t node, uint64_t now_ms,
                    struct findings *findings);
void expiry_measure(const tls_certificates *certificates, const char *const *labels, struct samples *samples);
