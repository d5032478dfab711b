#include "proto/amqp/splitter.h"

#include "proto/amqp/format.h"
#include "proto/amqp/writer.h"

enum { PREFIX_BYTES_MAX = 1024 };

/* A value as far as its content. */
struct opening {
    struct bytes descriptor; /* the first, with its 0x00; empty if it has none */
    size_t descriptor_count;
    uint8_t code;
    size_t content_size;
};

static size_t read_content_size(struct reader *reader, uint8_t code)
{
    unsigned layout = code >> 4;
    if (layout >= 0xa)
        return layout % 2 == 0 ? reader_u8(reader) : reader_u32(reader);
    return layout > 4 ? (size_t)1 << (layout - 5) : 0;
}

/* Fails the reader if it ends too early. */
static struct opening read_opening(struct reader *reader)
{
    struct opening opening = {0};
    struct bytes start = reader->rest;
    while ((opening.code = reader_u8(reader)) == FORMAT_DESCRIBED && !reader->failed) {
        reader_take(reader, read_content_size(reader, reader_u8(reader)));
        if (opening.descriptor_count++ == 0)
            opening.descriptor = bytes_of(start.data, start.size - reader->rest.size);
    }
    opening.content_size = read_content_size(reader, opening.code);
    return opening;
}

static enum amqp_code code_of(struct bytes descriptor)
{
    uint8_t described_null[PREFIX_BYTES_MAX + 1];
    bytes_copy(described_null, descriptor);
    described_null[descriptor.size] = FORMAT_NULL;
    return amqp_code_of(amqp_decode(bytes_of(described_null, descriptor.size + 1)));
}

static bool is_body(enum amqp_code section)
{
    return section >= AMQP_BODY_DATA && section <= AMQP_BODY_VALUE;
}

static bool suits_section(const struct opening *opening, enum amqp_code section)
{
    uint8_t code = opening->code;
    if (section == AMQP_BODY_VALUE)
        return code >= FORMAT_NULL;
    if (section == AMQP_BODY_DATA)
        return opening->descriptor_count == 1 && (code == FORMAT_BINARY8 || code == FORMAT_BINARY32);
    return opening->descriptor_count == 1 && (code == FORMAT_LIST0 || code == FORMAT_LIST8 || code == FORMAT_LIST32);
}

static enum status begin_section(struct amqp_splitter *splitter, const struct opening *opening, struct buffer *body,
                                 struct error *error)
{
    struct bytes prefix = buffer_bytes(&splitter->prefix);
    enum amqp_code previous = splitter->section, section = code_of(opening->descriptor);
    splitter->section = section;
    splitter->content_left = opening->content_size;
    splitter->prefix.size = 0;
    if (section < AMQP_HEADER)
        return error_set(error, RB_PROTOCOL, "the message holds something that is not an AMQP message section");
    if (!is_body(section)) {
        buffer_put(&splitter->head, prefix);
        if (splitter->head.size + opening->content_size > splitter->head_bytes_max)
            return error_set(error, RB_TOO_LARGE, "a message's properties have at most %zu bytes in all",
                             splitter->head_bytes_max);
        return RB_OK;
    }
    if (splitter->body_kind != AMQP_UNKNOWN_CODE && (section != previous || section == AMQP_BODY_VALUE))
        return error_set(error, RB_PROTOCOL,
                         "a message's body is one amqp-value, a run of data sections or a run of amqp-sequences");
    if (!suits_section(opening, section))
        return error_set(error, RB_PROTOCOL, "a section of the message's body cannot have the format code 0x%02x",
                         opening->code);
    splitter->body_kind = section;
    amqp_put_descriptor(body, section);
    buffer_put(body, bytes_after(prefix, opening->descriptor.size));
    return RB_OK;
}

enum status amqp_splitter_feed(struct amqp_splitter *splitter, struct bytes part, struct buffer *body,
                               struct error *error)
{
    for (struct reader input = reader_of(part); reader_has_more(&input);) {
        if (splitter->content_left > 0) {
            struct bytes content = reader_take(&input, MIN(splitter->content_left, input.rest.size));
            buffer_put(is_body(splitter->section) ? body : &splitter->head, content);
            splitter->content_left -= content.size;
            continue;
        }
        if (splitter->prefix.size == PREFIX_BYTES_MAX)
            return error_set(error, RB_PROTOCOL, "a section of the message has more than %d bytes of descriptors",
                             PREFIX_BYTES_MAX);
        buffer_put_u8(&splitter->prefix, reader_u8(&input));
        struct reader prefix = reader_of(buffer_bytes(&splitter->prefix));
        struct opening opening = read_opening(&prefix);
        if (!prefix.failed && begin_section(splitter, &opening, body, error) != RB_OK)
            return error->code;
    }
    return RB_OK;
}

enum status amqp_splitter_finish(struct amqp_splitter *splitter, struct error *error)
{
    if (splitter->content_left > 0 || splitter->prefix.size > 0)
        return error_set(error, RB_PROTOCOL, "a section of the message is cut short or is not valid AMQP");
    if (splitter->head.size == 0)
        amqp_end(&splitter->head, amqp_begin_described_list(&splitter->head, AMQP_HEADER));
    return RB_OK;
}

void amqp_splitter_free(struct amqp_splitter *splitter)
{
    buffer_free(&splitter->head);
    buffer_free(&splitter->prefix);
}

/* Whatever is that large has a size of four bytes, and what is around it is at least as large. */
bool amqp_find_enclosure(struct bytes start, size_t bytes, struct amqp_enclosure *enclosure)
{
    *enclosure = (struct amqp_enclosure){0};
    size_t around = SIZE_MAX;
    for (struct reader reader = reader_of(start); enclosure->depth < AMQP_ENCLOSURE_DEPTH_MAX;) {
        struct opening opening = read_opening(&reader);
        if (reader.failed || opening.content_size >= around)
            return false;
        if (opening.content_size <= MAX(bytes, (size_t)UINT8_MAX)) {
            reader_take(&reader, opening.content_size);
            continue;
        }
        enclosure->offset = start.size - reader.rest.size;
        enclosure->size = around = opening.content_size;
        enclosure->marks[enclosure->depth++] = enclosure->offset - 1 - sizeof(uint32_t);
        if (opening.code != FORMAT_LIST32 && opening.code != FORMAT_MAP32)
            return opening.code == FORMAT_BINARY32;
        reader_u32(&reader); /* the count */
    }
    return false;
}
