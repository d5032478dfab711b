/* What nodes have from their own files and not from the catalog: certificates, and operators in their configs. */
#pragma once

#include "base/tls_identity.h"
#include "broker/catalog/operators.h"

/* The numbers are on the wire. */
enum certificate_use { CERTIFICATE_SERVER = 0, CERTIFICATE_PEER = 1, CERTIFICATE_PEER_CA = 2, CERTIFICATE_USE_COUNT };

struct certificate_report {
    uint32_t node;
    enum certificate_use use;
    struct tls_label label;
};

/* All zeros is empty. */
struct stock {
    struct certificate_report *certificates; /* by node; a node's own certificate comes before its issuers */
    size_t certificate_count;
    struct operators operators;
};

void stock_add(struct stock *stock, const struct certificate_report *report);
void stock_free(struct stock *stock);

void stock_write(struct buffer *buffer, const struct stock *stock);
/* Adds to what is there. */
void stock_read(struct reader *reader, struct stock *stock);

/* "server", "peer" or "peer-ca". */
const char *certificate_use_name(enum certificate_use use);
