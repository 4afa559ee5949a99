/* Preloaded into a server, to count, hold and fail the syncs of its log. The directory named by
 * WEIR_SYNC_CONTROL steers it: see storage.py. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_segment(int descriptor)
{
    char link[64];
    char path[PATH_MAX] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    const char *name = readlink(link, path, sizeof path - 1) > 0 ? strrchr(path, '/') : NULL;
    return name && strncmp(name, "/log-", strlen("/log-")) == 0;
}

static bool obey(int control)
{
    int calls = openat(control, "calls", O_WRONLY | O_APPEND);
    if (calls < 0 || write(calls, ".", 1) != 1 || close(calls) < 0) {
        abort();
    }
    while (faccessat(control, "hold", F_OK, 0) == 0) {
        usleep(1000);
    }
    return faccessat(control, "fail", F_OK, 0) < 0;
}

int fdatasync(int descriptor) /* NOLINT(readability-inconsistent-declaration-parameter-name) */
{
    const char *directory = getenv("WEIR_SYNC_CONTROL");
    if (directory && is_segment(descriptor)) {
        int control = open(directory, O_RDONLY | O_DIRECTORY);
        bool allowed = obey(control);
        close(control);
        if (!allowed) {
            errno = EIO;
            return -1;
        }
    }
    return (int)syscall(SYS_fdatasync, descriptor);
}
