#include "storage/witness.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

enum { WITNESS_VERSION = 1, FIELDS = 5, CHECKED_BYTES = 8 * FIELDS };

static struct testimony read_testimony(int descriptor)
{
    uint8_t bytes[CHECKED_BYTES + 8];
    if (pread(descriptor, bytes, sizeof bytes, 0) != sizeof bytes || load_u64(bytes) != WITNESS_VERSION ||
        load_u64(bytes + CHECKED_BYTES) != XXH3_64bits(bytes, CHECKED_BYTES))
        return (struct testimony){0};
    return (struct testimony){true, load_u64(bytes + 8), load_u64(bytes + 16), load_u64(bytes + 24),
                              load_u64(bytes + 32)};
}

static bool claims_more(struct testimony one, struct testimony other)
{
    return one.given && (!other.given || one.sequence > other.sequence);
}

static bool write_testimony(int descriptor, const struct testimony *known)
{
    const uint64_t fields[FIELDS] = {WITNESS_VERSION, known->sequence, known->manifest, known->manifest_bytes,
                                     known->manifest_hash};
    uint8_t bytes[CHECKED_BYTES + 8];
    for (size_t i = 0; i < FIELDS; i++)
        store_u64(bytes + 8 * i, fields[i]);
    store_u64(bytes + CHECKED_BYTES, XXH3_64bits(bytes, CHECKED_BYTES));
    return pwrite(descriptor, bytes, sizeof bytes, 0) == sizeof bytes;
}

static void testify(struct witness *witness)
{
    witness->testimony.given = true;
    if (!write_testimony(witness->descriptor, &witness->testimony))
        fatal("cannot write to %s/WITNESS: %s", witness->directory, strerror(errno));
}

/* 0 if CURRENT names none. */
static uint64_t current_manifest(const char *directory)
{
    static const char prefix[] = "MANIFEST-";
    char *path = text_format("%s/CURRENT", directory), *name = NULL;
    struct error error;
    bool named = file_read_text(path, &name, &error) == RB_OK && strncmp(name, prefix, strlen(prefix)) == 0;
    uint64_t number = named ? strtoull(name + strlen(prefix), NULL, 10) : 0;
    free(name);
    free(path);
    return number;
}

static int open_manifest(const char *directory, uint64_t number)
{
    char *path = text_format("%s/MANIFEST-%06" PRIu64, directory, number);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    free(path);
    return descriptor;
}

/* Returns how far it got. */
static uint64_t hash_range(XXH3_state_t *hasher, int descriptor, uint64_t from, uint64_t to)
{
    uint8_t bytes[16 * KIB];
    for (ssize_t count; from < to; from += (uint64_t)count) {
        count = pread(descriptor, bytes, MIN(sizeof bytes, to - from), (off_t)from);
        if (count <= 0)
            break;
        XXH3_64bits_update(hasher, bytes, (size_t)count);
    }
    return from;
}

static enum status check_manifest(struct witness *witness, struct error *error)
{
    const struct testimony *known = &witness->testimony;
    uint64_t number = current_manifest(witness->directory);
    if (known->manifest == 0 || number > known->manifest)
        return RB_OK;
    if (number < known->manifest)
        return error_set(error, RB_CORRUPT, "the file CURRENT is damaged or gone");
    int descriptor = open_manifest(witness->directory, number);
    if (descriptor < 0)
        return error_set(error, errno == ENOENT ? RB_CORRUPT : RB_IO, "cannot read the manifest: %s", strerror(errno));
    hash_range(witness->hasher, descriptor, 0, known->manifest_bytes);
    close(descriptor);
    if (XXH3_64bits_digest(witness->hasher) != known->manifest_hash)
        return error_set(error, RB_CORRUPT, "MANIFEST-%06" PRIu64 " is damaged or cut short", number);
    return RB_OK;
}

static enum status open_file(const char *directory, const char *name, int *descriptor, struct error *error)
{
    char *path = text_format("%s/%s", directory, name);
    *descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    enum status status = *descriptor >= 0 ? RB_OK : error_set(error, RB_IO, "%s: %s", path, strerror(errno));
    free(path);
    return status;
}

enum status witness_open(struct witness *witness, const char *directory, struct error *error)
{
    *witness = (struct witness){.directory = text_copy(directory), .copies = {-1, -1}, .hasher = XXH3_createState()};
    CHECK(uv_mutex_init(&witness->mutex) == 0 && XXH3_64bits_reset(witness->hasher) == XXH_OK);
    if (open_file(directory, "WITNESS", &witness->descriptor, error) != RB_OK ||
        open_file(directory, "WITNESS-1", &witness->copies[0], error) != RB_OK ||
        open_file(directory, "WITNESS-2", &witness->copies[1], error) != RB_OK)
        return error->code;
    struct testimony live = read_testimony(witness->descriptor);
    struct testimony first = read_testimony(witness->copies[0]), second = read_testimony(witness->copies[1]);
    witness->next_copy = claims_more(first, second) ? 1 : 0;
    witness->saved = claims_more(first, second) ? first : second;
    witness->testimony = claims_more(witness->saved, live) ? witness->saved : live;
    return check_manifest(witness, error);
}

void witness_close(struct witness *witness)
{
    if (witness->descriptor >= 0)
        close(witness->descriptor);
    for (size_t i = 0; i < WITNESS_COPIES && witness->copies[i] >= 0; i++)
        close(witness->copies[i]);
    uv_mutex_destroy(&witness->mutex);
    XXH3_freeState(witness->hasher);
    free(witness->directory);
}

void witness_note_synced(struct witness *witness, uint64_t sequence)
{
    uv_mutex_lock(&witness->mutex);
    witness->testimony.sequence = MAX(witness->testimony.sequence, sequence);
    testify(witness);
    uv_mutex_unlock(&witness->mutex);
}

/* RocksDB may be between a write and its sync, so we sync what we are about to vouch for, CURRENT's name included. */
static bool sync_manifest(const struct witness *witness, int manifest)
{
    int directory = open(witness->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool synced = directory >= 0 && fsync(directory) == 0 && fdatasync(manifest) == 0;
    if (directory >= 0)
        close(directory);
    return synced;
}

void witness_follow_manifest(struct witness *witness)
{
    struct testimony *known = &witness->testimony;
    uint64_t number = current_manifest(witness->directory);
    uint64_t hashed = number == known->manifest ? known->manifest_bytes : 0;
    int descriptor = open_manifest(witness->directory, number);
    if (descriptor < 0)
        return; /* RocksDB has just begun another. */
    struct stat facts;
    if (fstat(descriptor, &facts) == 0 && (uint64_t)facts.st_size > hashed && sync_manifest(witness, descriptor)) {
        if (hashed == 0)
            XXH3_64bits_reset(witness->hasher);
        hashed = hash_range(witness->hasher, descriptor, hashed, (uint64_t)facts.st_size);
        uv_mutex_lock(&witness->mutex);
        *known = (struct testimony){true, known->sequence, number, hashed, XXH3_64bits_digest(witness->hasher)};
        testify(witness);
        uv_mutex_unlock(&witness->mutex);
    }
    close(descriptor);
}

/* After a failure it only lags more, and the next write to the log fails for the same reason. */
void witness_save(struct witness *witness)
{
    uv_mutex_lock(&witness->mutex);
    struct testimony known = witness->testimony;
    uv_mutex_unlock(&witness->mutex);
    int copy = witness->copies[witness->next_copy];
    if (claims_more(known, witness->saved) && write_testimony(copy, &known) && fdatasync(copy) == 0) {
        witness->saved = known;
        witness->next_copy = (witness->next_copy + 1) % WITNESS_COPIES;
    }
}
