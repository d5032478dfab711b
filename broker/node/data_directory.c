#include "broker/node/data_directory.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "replication/salvage.h"

/* Beyond this, the disk is taken to be failing. */
enum { SET_ASIDE_MAX = 16 };
/* A copy's newest part is in its write-ahead log too. */
enum { COPY_LOG_MB_MAX = 256 };

struct path {
    char text[PATH_MAX];
};

static struct path path_in(const struct data_directory *directory, const char *name)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/%s", directory->path, name);
    return path;
}

static bool has(const struct data_directory *directory, const char *name)
{
    return access(path_in(directory, name).text, F_OK) == 0;
}

static enum status move(const struct data_directory *directory, const char *from, const char *to, struct error *error)
{
    if (renameat(directory->lock, from, directory->lock, to) != 0 || fsync(directory->lock) != 0)
        return error_set(error, RB_IO, "cannot move %s to %s: %s", path_in(directory, from).text, to, strerror(errno));
    return RB_OK;
}

static size_t count_set_aside(const struct data_directory *directory)
{
    uv_fs_t listing;
    uv_dirent_t entry;
    size_t count = 0;
    if (uv_fs_scandir(NULL, &listing, directory->path, 0, NULL) > 0)
        while (uv_fs_scandir_next(&listing, &entry) == 0)
            count += bytes_start_with(bytes_of_text(entry.name), bytes_of_text("damaged-"));
    uv_fs_req_cleanup(&listing);
    return count;
}

static enum status set_aside(const struct data_directory *directory, struct error *error)
{
    struct platform *platform = &directory->loop->platform;
    if (count_set_aside(directory) >= SET_ASIDE_MAX)
        return error_set(error, RB_IO, "%d damaged stores lie in %s already: replace the disk, or delete them",
                         SET_ASIDE_MAX, directory->path);
    uint64_t now_ms = platform->wall_ms(platform);
    char name[64];
    size_t length = strftime(name, sizeof name, "damaged-%Y%m%dT%H%M%S",
                             gmtime_r(&(time_t){(time_t)(now_ms / 1000)}, &(struct tm){0}));
    snprintf(name + length, sizeof name - length, ".%03" PRIu64 "Z", now_ms % 1000);
    if (move(directory, "store", name, error) != RB_OK)
        return error->code;
    log_write(platform, LOG_WARNING, "the damaged store is kept in %s", path_in(directory, name).text);
    return RB_OK;
}

static uint64_t store_bytes(const struct data_directory *directory)
{
    uv_fs_t listing;
    uv_dirent_t entry;
    uint64_t bytes = 0;
    if (uv_fs_scandir(NULL, &listing, path_in(directory, "store").text, 0, NULL) > 0) {
        while (uv_fs_scandir_next(&listing, &entry) == 0) {
            struct stat facts;
            char *name = text_format("store/%s", entry.name);
            bytes += fstatat(directory->lock, name, &facts, 0) == 0 ? (uint64_t)facts.st_size : 0;
            free(name);
        }
    }
    uv_fs_req_cleanup(&listing);
    return bytes;
}

/* Beforehand, since RocksDB may abort when it runs out. Only deleting the store would make room for a refill instead,
 * and this node cannot know that its peers have all of it. */
static enum status check_room_for_copy(const struct data_directory *directory, struct error *error)
{
    struct statvfs disk;
    if (fstatvfs(directory->lock, &disk) != 0)
        return error_set(error, RB_IO, "cannot measure the free space in %s: %s", directory->path, strerror(errno));
    uint64_t bytes = store_bytes(directory), free_mb = disk.f_bavail * disk.f_frsize / MIB;
    uint64_t needed_mb = (bytes + MIN(bytes, COPY_LOG_MB_MAX * MIB)) / MIB + 1;
    if (free_mb >= needed_mb)
        return RB_OK;
    return error_set(error, RB_IO,
                     "the store is damaged, and copying what is sound needs %" PRIu64 " MB of disk, but %" PRIu64
                     " MB are free. Make room, and start the node again. Or, if `raftbus cluster status` shows every "
                     "other node up and no fault, delete %s/store and start the node, which then refills",
                     needed_mb, free_mb, directory->path);
}

static enum status copy_what_is_sound(const struct data_directory *directory, struct error *error)
{
    struct storage *from, *to;
    struct salvage_report report = {0};
    if (check_room_for_copy(directory, error) != RB_OK)
        return error->code;
    log_write(&directory->loop->platform, LOG_WARNING, "copying what is sound in the damaged store");
    if (rocks_open(directory->loop, path_in(directory, "store").text, &from, error) != RB_OK)
        return error->code;
    enum status status = rocks_open(directory->loop, path_in(directory, "salvage").text, &to, error);
    if (status == RB_OK) {
        status = salvage(from, to, directory->loop, &report, error);
        rocks_close(to);
    }
    rocks_close(from);
    if (status != RB_OK)
        return error_wrap(error, "cannot salvage the data in %s", directory->path);
    log_write(&directory->loop->platform, LOG_WARNING,
              "copied %" PRIu64 " replicas, of which %" PRIu64 " are damaged, and left out %" PRIu64 " damaged packs",
              report.replicas, report.condemned_replicas, report.lost_packs);
    return move(directory, "salvage", "salvaged", error);
}

/* What stays behind makes the next step fail, with the reason. */
static void drop_unfinished_copy(const struct data_directory *directory)
{
    directory_remove(path_in(directory, "salvage").text, &(struct error){0});
}

/* Each step leaves names from which a start after a crash can go on. */
static enum status salvage_if_marked(const struct data_directory *directory, struct error *error)
{
    drop_unfinished_copy(directory);
    if (!has(directory, "salvaged") && has(directory, "store/DAMAGED") &&
        copy_what_is_sound(directory, error) != RB_OK) {
        drop_unfinished_copy(directory);
        return error->code;
    }
    if (!has(directory, "salvaged"))
        return RB_OK;
    if (has(directory, "store") && set_aside(directory, error) != RB_OK)
        return error->code;
    return move(directory, "salvaged", "store", error);
}

/* The same as a crash and a restart, but it needs nobody to watch over the process. */
static _Noreturn void start_again(void)
{
    char program[PATH_MAX], line[4 * PATH_MAX], *arguments[32] = {0};
    int descriptor = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    ssize_t size = descriptor >= 0 ? read(descriptor, line, sizeof line - 1) : -1;
    line[MAX(size, 0)] = '\0';
    for (ssize_t at = 0, count = 0; at < size && count < (ssize_t)ARRAY_LENGTH(arguments) - 1; count++) {
        arguments[count] = line + at;
        at += (ssize_t)strlen(line + at) + 1;
    }
    if (size > 0 && uv_exepath(program, &(size_t){sizeof program}) == 0)
        execv(program, arguments);
    fatal("the node must be started again to repair its data, and cannot do that itself: %s", strerror(errno));
}

static void on_damage(void *context, const struct error *cause)
{
    const struct data_directory *directory = context;
    struct error error;
    if (!directory->has_peers)
        fatal("the data in %s is damaged, and no other node can refill it; restore a backup: %s", directory->path,
              cause->text);
    log_write(&directory->loop->platform, LOG_ERROR, "the store is damaged, and the node starts again to repair it: %s",
              cause->text);
    if (file_write_private(path_in(directory, "store/DAMAGED").text, bytes_of_text(cause->text), &error) != RB_OK)
        fatal("%s", error.text);
    start_again();
}

static void examine(struct examiner *examiner, struct findings *findings)
{
    const struct data_directory *directory = CONTAINER_OF(examiner, struct data_directory, examiner);
    if (count_set_aside(directory) > 0)
        findings_add(findings, SEVERITY_WARNING, directory->node, "store-set-aside",
                     text_format("Node %" PRIu32 " found its store damaged, and has set it aside.", directory->node),
                     text_format("Check its disk. Once the cluster is healthy, delete %s/damaged-*", directory->path));
}

enum status data_directory_open(struct data_directory *directory, const struct config *config, struct loop *loop,
                                struct storage **storage, struct error *error)
{
    *directory = (struct data_directory){.path = config->data_dir,
                                         .loop = loop,
                                         .has_peers = config->peers.count > 1,
                                         .lock = -1,
                                         .examiner.examine = examine,
                                         .node = (uint32_t)config->node};
    if (directory_make(directory->path, error) != RB_OK ||
        directory_lock(directory->path, &directory->lock, error) != RB_OK ||
        salvage_if_marked(directory, error) != RB_OK ||
        rocks_open(loop, path_in(directory, "store").text, storage, error) != RB_OK)
        return error->code;
    rocks_set_reserve(*storage, config->disk_reserve_mb * MIB);
    rocks_watch_damage(*storage, on_damage, directory);
    return RB_OK;
}

enum status data_directory_refused(struct data_directory *directory, struct error *failure)
{
    if (failure->code != RB_CORRUPT)
        return failure->code;
    if (!directory->has_peers)
        return error_wrap(failure, "the data is damaged and no other node can refill it, so restore a backup");
    log_write(&directory->loop->platform, LOG_ERROR, "the store cannot be trusted, and the node starts empty: %s",
              failure->text);
    directory->untrusted = true;
    return RB_CORRUPT;
}

void data_directory_close(struct data_directory *directory, struct error *error)
{
    if (directory->untrusted && set_aside(directory, error) == RB_OK)
        start_again();
    if (directory->path != NULL && directory->lock >= 0)
        close(directory->lock);
}
