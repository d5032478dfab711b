#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/order_mark.h"

static enum status fail_with_errno(struct error *error, const char *verb, const char *path)
{
    return error_set(error, errno == ENOENT ? RB_NOT_FOUND : RB_IO, "cannot %s %s: %s", verb, path, strerror(errno));
}

enum status file_read_text(const char *path, char **text, struct error *error)
{
    return file_read_long_text(path, 1, text, error);
}

enum status file_read_long_text(const char *path, size_t limit_mib, char **text, struct error *error)
{
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return fail_with_errno(error, "read", path);
    uint8_t *room = memory_allocate(limit_mib * MIB + 1);
    struct bytes contents = bytes_of(room, fread(room, 1, limit_mib * MIB + 1, file));

    enum status status = RB_OK;
    if (ferror(file))
        status = fail_with_errno(error, "read", path);
    else if (contents.size > limit_mib * MIB)
        status = error_set(error, RB_TOO_LARGE, "%s is larger than %zu MiB", path, limit_mib);
    else if (memchr(room, 0, contents.size) != NULL)
        status = error_set(error, RB_INVALID, "%s holds zero bytes, as UTF-16 does: save it as UTF-8 text", path);
    else
        *text = bytes_to_text(without_order_mark(contents));
    free(room);
    fclose(file);
    return status;
}

/* Makes the entry of `path` in its directory durable. */
static enum status sync_parent(const char *path, struct error *error)
{
    char *parent = path_beside(path, ".");
    int descriptor = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    enum status status = descriptor >= 0 && fsync(descriptor) == 0 ? RB_OK : fail_with_errno(error, "sync", parent);
    if (descriptor >= 0)
        close(descriptor);
    free(parent);
    return status;
}

enum status file_draft_open(struct file_draft *draft, const char *path, struct error *error)
{
    struct stat present;
    if (stat(path, &present) == 0 && !S_ISREG(present.st_mode)) {
        error_set(error, RB_IO, "cannot write %s: it is a directory, pipe or device, and would be replaced", path);
        return RB_IO;
    }
    draft->path = text_format("%s.XXXXXX", path);
    int descriptor = mkostemp(draft->path, O_CLOEXEC);
    if (descriptor < 0) {
        fail_with_errno(error, "write", path);
        free(draft->path);
        return error->code = RB_IO;
    }
    draft->file = fdopen(descriptor, "w+");
    CHECK(draft->file != NULL);
    return RB_OK;
}

void file_draft_discard(struct file_draft *draft)
{
    unlink(draft->path);
    fclose(draft->file);
    free(draft->path);
}

enum status file_draft_commit(struct file_draft *draft, const char *path, struct error *error)
{
    if (ferror(draft->file) || fflush(draft->file) != 0 || fsync(fileno(draft->file)) != 0 ||
        rename(draft->path, path) != 0) {
        fail_with_errno(error, "write", path);
        file_draft_discard(draft);
        return error->code;
    }
    fclose(draft->file);
    free(draft->path);
    return sync_parent(path, error);
}

enum status file_write_private(const char *path, struct bytes contents, struct error *error)
{
    struct file_draft draft;
    if (file_draft_open(&draft, path, error) != RB_OK)
        return error->code;
    if (contents.size > 0)
        fwrite(contents.data, 1, contents.size, draft.file);
    return file_draft_commit(&draft, path, error);
}

enum status file_check_private(const char *path, struct error *error)
{
    struct stat facts;
    if (stat(path, &facts) != 0)
        return fail_with_errno(error, "read", path);
    if ((facts.st_mode & (S_IROTH | S_IWOTH)) != 0)
        return error_set(error, RB_NOT_ALLOWED, "%s holds a secret, but is open to every user: chmod it to 600", path);
    return RB_OK;
}

enum status directory_make(const char *path, struct error *error)
{
    enum status status = RB_OK;
    for (size_t length = 1; status == RB_OK && path[length - 1] != '\0'; length++) {
        if (path[length] != '/' && path[length] != '\0')
            continue;
        char *step = bytes_to_text(bytes_of(path, length));
        if (mkdir(step, S_IRWXU) == 0)
            status = sync_parent(step, error);
        else if (errno != EEXIST)
            status = fail_with_errno(error, "make the directory", step);
        free(step);
    }
    return status;
}

static int remove_below_top(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind;
    return place->level > 0 ? remove(path) : 0;
}

enum status directory_empty(const char *path, struct error *error)
{
    return nftw(path, remove_below_top, 4, FTW_DEPTH | FTW_PHYS) == 0 ? RB_OK : fail_with_errno(error, "empty", path);
}

enum status directory_remove(const char *path, struct error *error)
{
    if (directory_empty(path, error) != RB_OK)
        return error->code;
    return rmdir(path) == 0 ? RB_OK : fail_with_errno(error, "remove", path);
}

enum status directory_lock(const char *path, int *descriptor, struct error *error)
{
    int opened = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (opened < 0)
        return fail_with_errno(error, "open the directory", path);
    if (flock(opened, LOCK_EX | LOCK_NB) == 0) {
        *descriptor = opened;
        return RB_OK;
    }
    enum status status = errno == EWOULDBLOCK
                             ? error_set(error, RB_BUSY, "the directory %s is in use by another process", path)
                             : fail_with_errno(error, "lock", path);
    close(opened);
    return status;
}

char *path_beside(const char *file, const char *path)
{
    const char *slash = strrchr(file, '/');
    if (path[0] == '/' || slash == NULL)
        return text_copy(path);
    return text_format("%.*s/%s", (int)(slash - file), file, path);
}
