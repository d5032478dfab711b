/*     header   magic: 16 | format: 2 | state machine: 2 | encrypted: 1 | stream header: 24 | key check: 16 | XXH3: 8
 *     frame    size: 4 | its complement: 4 | the plain frame and an XXH3: 8, or the plain frame as a sealed message
 *     plain    kind: 1 | group: 4 | last: 1 | content */
#include "broker/backup/archive.h"

#include <ctype.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/release.h"

static const char MAGIC[] = "raftbus backup\r\n";

enum {
    STREAM_HEADER_BYTES = crypto_secretstream_xchacha20poly1305_HEADERBYTES,
    SEAL_BYTES = crypto_secretstream_xchacha20poly1305_ABYTES,
    KEY_CHECK_BYTES = 16,
    CHECKSUM_BYTES = 8,
    HEADER_BYTES = sizeof MAGIC - 1 + 2 + 2 + 1 + STREAM_HEADER_BYTES + KEY_CHECK_BYTES + CHECKSUM_BYTES,
    FRAME_BYTES_MAX = 16 * 1024 * 1024,
    SECRET_BYTES_MIN = 32,
    SECRET_BYTES_MAX = 4096,
};

enum status archive_key_load(const char *path, struct archive_key *key, struct error *error)
{
    CHECK(sodium_init() >= 0); /* which chooses the fast code for this processor */
    uint8_t secret[SECRET_BYTES_MAX + 1];
    FILE *file = fopen(path, "re");
    size_t size = file != NULL ? fread(secret, 1, sizeof secret, file) : 0;
    size_t trimmed_size = size;
    while (trimmed_size > 0 && isspace(secret[trimmed_size - 1]))
        trimmed_size--;
    enum status status = RB_OK;
    if (file == NULL || ferror(file))
        status = error_set(error, RB_IO, "cannot read the key file %s: %s", path, strerror(errno));
    else if (size < SECRET_BYTES_MIN || size > SECRET_BYTES_MAX || trimmed_size < SECRET_BYTES_MIN / 2)
        status = error_set(error, RB_INVALID,
                           "the key file %s must hold %d to %d random bytes, as `openssl rand -base64 32` prints", path,
                           SECRET_BYTES_MIN, SECRET_BYTES_MAX);
    if (file != NULL)
        fclose(file);
    crypto_generichash(key->bytes, sizeof key->bytes, secret, trimmed_size, NULL, 0);
    sodium_memzero(secret, sizeof secret);
    return status;
}

void archive_free(struct archive *archive)
{
    buffer_free(&archive->plain);
    buffer_free(&archive->sealed);
    sodium_memzero(&archive->stream, sizeof archive->stream);
}

/* Tells a wrong key from a damaged frame. */
static void make_key_check(const struct archive_key *key, const uint8_t *stream_header, uint8_t *check)
{
    crypto_generichash(check, KEY_CHECK_BYTES, stream_header, STREAM_HEADER_BYTES, key->bytes, sizeof key->bytes);
}

static uint64_t advance_checksum(struct archive *archive, struct bytes bytes)
{
    return archive->checksum = XXH3_64bits_withSeed(bytes.data, bytes.size, archive->checksum);
}

static enum status fail_with_errno(struct error *error, const char *verb)
{
    return error_set(error, RB_IO, "cannot %s the backup: %s", verb, strerror(errno));
}

static enum status put(struct archive *archive, const struct buffer *bytes, struct error *error)
{
    archive->position += bytes->size;
    return fwrite(bytes->data, 1, bytes->size, archive->file) == bytes->size ? RB_OK : fail_with_errno(error, "write");
}

enum status archive_start_writing(struct archive *archive, uint8_t cluster_version, struct error *error)
{
    if (fseek(archive->file, 0, SEEK_SET) != 0 || ftruncate(fileno(archive->file), 0) != 0)
        return fail_with_errno(error, "write");
    uint8_t stream_header[STREAM_HEADER_BYTES] = {0}, key_check[KEY_CHECK_BYTES] = {0};
    if (archive->key != NULL) {
        crypto_secretstream_xchacha20poly1305_init_push(&archive->stream, stream_header, archive->key->bytes);
        make_key_check(archive->key, stream_header, key_check);
    }
    struct buffer *header = &archive->plain;
    header->size = archive->position = archive->checksum = 0;
    buffer_put(header, bytes_of_text(MAGIC));
    buffer_put_u16(header, ARCHIVE_VERSION);
    buffer_put_u16(header, cluster_version);
    buffer_put_u8(header, archive->key != NULL);
    buffer_put(header, bytes_of(stream_header, sizeof stream_header));
    buffer_put(header, bytes_of(key_check, sizeof key_check));
    buffer_put_u64(header, advance_checksum(archive, buffer_bytes(header)));
    return put(archive, header, error);
}

static size_t overhead_bytes(const struct archive *archive)
{
    return archive->key != NULL ? SEAL_BYTES : CHECKSUM_BYTES;
}

enum status archive_write(struct archive *archive, const struct frame *frame, struct error *error)
{
    struct buffer *plain = &archive->plain, *sealed = &archive->sealed;
    plain->size = sealed->size = 0;
    buffer_put_u8(plain, (uint8_t)frame->kind);
    buffer_put_u32(plain, frame->group);
    buffer_put_u8(plain, frame->is_last);
    buffer_put(plain, frame->content);
    size_t size = plain->size + overhead_bytes(archive);
    CHECK(size <= FRAME_BYTES_MAX);
    buffer_put_u32(sealed, (uint32_t)size);
    buffer_put_u32(sealed, ~(uint32_t)size);
    if (archive->key != NULL) {
        uint8_t header_checksum[CHECKSUM_BYTES];
        store_u64(header_checksum, archive->checksum);
        crypto_secretstream_xchacha20poly1305_push(
            &archive->stream, buffer_extend(sealed, size), NULL, plain->data, plain->size, header_checksum,
            sizeof header_checksum, frame->kind == FRAME_END ? crypto_secretstream_xchacha20poly1305_TAG_FINAL : 0);
    } else {
        buffer_put(sealed, buffer_bytes(plain));
        buffer_put_u64(sealed, advance_checksum(archive, buffer_bytes(plain)));
    }
    if (put(archive, sealed, error) != RB_OK)
        return error->code;
    return frame->kind != FRAME_END || fflush(archive->file) == 0 ? RB_OK : fail_with_errno(error, "write");
}

/* Into `sealed`, as many as there are. */
static enum status take(struct archive *archive, size_t count, struct error *error)
{
    struct buffer *sealed = &archive->sealed;
    sealed->size = 0;
    sealed->size = fread(buffer_reserve(sealed, count), 1, count, archive->file);
    archive->position += sealed->size;
    if (ferror(archive->file))
        return fail_with_errno(error, "read");
    if (sealed->size < count)
        return error_set(error, RB_CORRUPT, "the backup is incomplete: it is cut short after %" PRIu64 " bytes",
                         archive->position);
    return RB_OK;
}

static enum status damaged(uint64_t position, struct error *error)
{
    return error_set(error, RB_CORRUPT, "the backup is damaged in the part that starts at byte %" PRIu64, position);
}

static enum status unlock(struct archive *archive, struct reader *header, struct error *error)
{
    bool encrypted = reader_u8(header) != 0;
    if (!encrypted && archive->key == NULL)
        return RB_OK;
    if (!encrypted)
        return error_set(error, RB_UNAUTHORIZED, "the backup is not encrypted, but a key was given");
    if (archive->key == NULL)
        return error_set(error, RB_UNAUTHORIZED, "the backup is encrypted: pass its key with --key-file");
    const uint8_t *stream_header = reader_take(header, STREAM_HEADER_BYTES).data;
    uint8_t key_check[KEY_CHECK_BYTES];
    make_key_check(archive->key, stream_header, key_check);
    if (!bytes_equal(reader_take(header, KEY_CHECK_BYTES), bytes_of(key_check, sizeof key_check)))
        return error_set(error, RB_UNAUTHORIZED, "the key is wrong: the backup was encrypted with another");
    crypto_secretstream_xchacha20poly1305_init_pull(&archive->stream, stream_header, archive->key->bytes);
    return RB_OK;
}

enum status archive_start_reading(struct archive *archive, struct error *error)
{
    struct stat facts;
    if (fseek(archive->file, 0, SEEK_SET) != 0 || fstat(fileno(archive->file), &facts) != 0)
        return fail_with_errno(error, "read");
    archive->size = (uint64_t)facts.st_size;
    archive->position = archive->checksum = 0;
    enum status status = take(archive, HEADER_BYTES, error);
    struct bytes whole = buffer_bytes(&archive->sealed);
    struct reader header = reader_of(whole);
    if (!bytes_start_with(bytes_of_text(MAGIC), reader_take(&header, MIN(whole.size, sizeof MAGIC - 1))))
        return error_set(error, RB_CORRUPT, "the file is not a raftbus backup, or its start is damaged");
    if (status != RB_OK)
        return status;
    size_t checked = HEADER_BYTES - CHECKSUM_BYTES;
    if (advance_checksum(archive, bytes_of(whole.data, checked)) != load_u64(whole.data + checked))
        return damaged(0, error);
    unsigned format = reader_u16(&header), machine = reader_u16(&header);
    if (format > ARCHIVE_VERSION || machine > RELEASE.newest)
        return error_set(error, RB_UNSUPPORTED,
                         "the backup needs a newer release: it has format %u and state version %u, and this release "
                         "reads up to %d and %d",
                         format, machine, ARCHIVE_VERSION, RELEASE.newest);
    return unlock(archive, &header, error);
}

static bool unseal(struct archive *archive, struct bytes *plain)
{
    struct bytes sealed = buffer_bytes(&archive->sealed);
    *plain = bytes_of(sealed.data, sealed.size - overhead_bytes(archive));
    if (archive->key == NULL)
        return advance_checksum(archive, *plain) == load_u64(sealed.data + plain->size);
    uint8_t header_checksum[CHECKSUM_BYTES];
    store_u64(header_checksum, archive->checksum);
    archive->plain.size = 0;
    uint8_t *room = buffer_reserve(&archive->plain, plain->size);
    plain->data = room;
    return crypto_secretstream_xchacha20poly1305_pull(&archive->stream, room, NULL, NULL, sealed.data, sealed.size,
                                                      header_checksum, sizeof header_checksum) == 0;
}

enum status archive_read(struct archive *archive, struct frame *frame, struct error *error)
{
    uint64_t start = archive->position;
    if (take(archive, 8, error) != RB_OK)
        return error->code;
    uint32_t size = load_u32(archive->sealed.data);
    if (size != ~load_u32(archive->sealed.data + 4) || size <= overhead_bytes(archive) || size > FRAME_BYTES_MAX)
        return damaged(start, error);
    if (take(archive, size, error) != RB_OK)
        return error->code;
    struct reader plain = {0};
    if (!unseal(archive, &plain.rest))
        return damaged(start, error);
    uint8_t kind = reader_u8(&plain);
    frame->group = reader_u32(&plain);
    frame->is_last = reader_u8(&plain) != 0;
    frame->content = plain.rest;
    if (plain.failed || kind < FRAME_CATALOG || kind > FRAME_END)
        return damaged(start, error);
    frame->kind = kind;
    if (kind == FRAME_END && archive->position != archive->size)
        return error_set(error, RB_CORRUPT, "the backup is damaged: more follows its end at byte %" PRIu64,
                         archive->position);
    return RB_OK;
}
