/*     stock   count | (node | use: 1 | start | expiry | sized subject | sized fingerprint | sized signer)... |
 *                 operators */
#include "broker/shard/stock.h"

void stock_add(struct stock *stock, const struct certificate_report *report)
{
    size_t at = stock->certificate_count++;
    stock->certificates = memory_resize(stock->certificates, at + 1, sizeof *report);
    for (; at > 0 && stock->certificates[at - 1].node > report->node; at--)
        stock->certificates[at] = stock->certificates[at - 1];
    stock->certificates[at] = *report;
}

void stock_free(struct stock *stock)
{
    free(stock->certificates);
    operators_free(&stock->operators);
    *stock = (struct stock){0};
}

void stock_write(struct buffer *buffer, const struct stock *stock)
{
    buffer_put_varint(buffer, stock->certificate_count);
    for (size_t i = 0; i < stock->certificate_count; i++) {
        const struct certificate_report *report = &stock->certificates[i];
        buffer_put_varint(buffer, report->node);
        buffer_put_u8(buffer, (uint8_t)report->use);
        buffer_put_varint(buffer, report->label.start_ms);
        buffer_put_varint(buffer, report->label.expiry_ms);
        buffer_put_sized(buffer, bytes_of_text(report->label.subject));
        buffer_put_sized(buffer, bytes_of_text(report->label.fingerprint));
        buffer_put_sized(buffer, bytes_of_text(report->label.signer));
    }
    operators_write(buffer, &stock->operators);
}

/* Into zeros. */
static void read_text(struct reader *reader, char *text, size_t capacity)
{
    struct bytes read = reader_sized(reader);
    bytes_copy(text, bytes_of(read.data, MIN(read.size, capacity - 1)));
}

void stock_read(struct reader *reader, struct stock *stock)
{
    for (uint64_t count = reader_varint(reader); count > 0; count--) {
        struct certificate_report report = {.node = reader_varint32(reader)};
        report.use = reader_u8(reader);
        report.label.start_ms = reader_varint(reader);
        report.label.expiry_ms = reader_varint(reader);
        read_text(reader, report.label.subject, sizeof report.label.subject);
        read_text(reader, report.label.fingerprint, sizeof report.label.fingerprint);
        read_text(reader, report.label.signer, sizeof report.label.signer);
        if (reader->failed)
            return;
        if (report.use < CERTIFICATE_USE_COUNT)
            stock_add(stock, &report);
    }
    operators_read(reader, &stock->operators);
}

const char *certificate_use_name(enum certificate_use use)
{
    static const char *const names[CERTIFICATE_USE_COUNT] = {"server", "peer", "peer-ca"};
    return names[use];
}
