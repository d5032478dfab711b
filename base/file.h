/* Small files and directories, with blocking calls. Every error names the path. */
#pragma once

#include <stdio.h>

#include "base/bytes.h"
#include "base/error.h"

/* Reads a text file of up to 1 MiB, without its UTF-8 byte order mark, for the caller to free. */
enum status file_read_text(const char *path, char **text, struct error *error);
/* Likewise with another limit. */
enum status file_read_long_text(const char *path, size_t limit_mib, char **text, struct error *error);
/* Replaces the file atomically and durably. Only its owner can read it. */
enum status file_write_private(const char *path, struct bytes contents, struct error *error);

/* The same for a file of any size, which is written under another name beside its own. */
struct file_draft {
    FILE *file; /* for writing and reading */
    char *path;
};

enum status file_draft_open(struct file_draft *draft, const char *path, struct error *error);
/* Both end the draft, whatever comes of it. */
enum status file_draft_commit(struct file_draft *draft, const char *path, struct error *error);
void file_draft_discard(struct file_draft *draft);

/* RB_NOT_ALLOWED if every user of the machine can read or write it. */
enum status file_check_private(const char *path, struct error *error);

/* Makes it, and its parents, for their owner alone. */
enum status directory_make(const char *path, struct error *error);
/* Removes all that is in it. Follows no link. */
enum status directory_empty(const char *path, struct error *error);
/* Likewise, and then the directory itself. */
enum status directory_remove(const char *path, struct error *error);
/* The lock lasts until `*descriptor` is closed or the process ends. RB_BUSY if another has it. */
enum status directory_lock(const char *path, int *descriptor, struct error *error);

/* `path` as seen from the directory of `file`, for the caller to free. */
char *path_beside(const char *file, const char *path);
