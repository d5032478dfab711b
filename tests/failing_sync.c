/* For LD_PRELOAD: every sync fails with EIO once the file that FAIL_SYNCS_AFTER names exists. */
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int sync_or_fail(long call, int descriptor)
{
    const char *trigger = getenv("FAIL_SYNCS_AFTER");
    if (trigger == NULL || access(trigger, F_OK) != 0)
        return (int)syscall(call, descriptor);
    errno = EIO;
    return -1;
}

int fsync(int fd)
{
    return sync_or_fail(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    return sync_or_fail(SYS_fdatasync, fildes);
}
