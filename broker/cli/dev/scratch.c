#include "broker/cli/dev/scratch.h"

#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "broker/cli/dev/site.h"

static enum status clear(const char *path, struct error *error)
{
    if (rmdir(path) == 0 || errno == ENOENT)
        return RB_OK;
    if (access(folder_path(path, 0, SITE_STATE_FILE).text, F_OK) != 0)
        return error_set(error, RB_EXISTS, "`raftbus dev` did not make %s: remove it, or choose another --dir", path);
    return directory_empty(path, error);
}

enum status scratch_open(struct scratch *scratch, const char *directory, struct error *error)
{
    if (directory_make(directory, error) != RB_OK || directory_lock(directory, &scratch->lock, error) != RB_OK)
        return error->code;
    scratch->path = text_format("%s/ephemeral", directory);
    if (clear(scratch->path, error) == RB_OK)
        return RB_OK;
    scratch_close(scratch, true);
    return error->code;
}

void scratch_close(struct scratch *scratch, bool keep)
{
    if (!keep)
        directory_remove(scratch->path, &(struct error){0});
    free(scratch->path);
    close(scratch->lock);
}
