#include "server/config/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/logger.h"
#include "proto/printable.h"

enum {
    LARGEST_FILE = 16 << 20,
    READ_SIZE = 64 << 10,
};

static bool cannot(struct failure *failure, const char *action, const char *path)
{
    const char *reason = strerror(errno);
    return fail(failure, "cannot %s %s: %s", action, printable(slice_of(path)).text, reason);
}

static bool read_all(int file, struct buffer *out)
{
    while (out->length <= LARGEST_FILE) {
        ssize_t count = read(file, buffer_reserve(out, READ_SIZE), READ_SIZE);
        if (count > 0) {
            out->length += (size_t)count;
        } else if (count == 0 || errno != EINTR) {
            return count == 0;
        }
    }
    errno = EFBIG;
    return false;
}

bool text_file_read(const char *path, struct buffer *out, struct failure *failure)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return cannot(failure, "read", path);
    }
    bool done = read_all(file, out) || cannot(failure, "read", path);
    (void)close(file); /* Nothing was written. */
    return done;
}

static bool write_all(int file, struct slice text)
{
    while (text.length) {
        ssize_t count = write(file, text.data, text.length);
        if (count >= 0) {
            text = slice_after(text, (size_t)count);
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

static bool copy_permissions(const char *path, int file)
{
    struct stat status;
    if (stat(path, &status) != 0) {
        return errno == ENOENT;
    }
    /* Only root can give a file away, but a member of its group can keep that much. */
    if (fchown(file, status.st_uid, status.st_gid) != 0 &&
        fchown(file, (uid_t)-1, status.st_gid) != 0) {
        log_warning("Could not keep the owner and group of %s: %s", path, strerror(errno));
    }
    return fchmod(file, status.st_mode & 07777) == 0;
}

static bool sync_directory(const char *path, struct failure *failure)
{
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) {
        return cannot(failure, "sync", path);
    }
    bool done = fsync(directory) == 0 || cannot(failure, "sync", path);
    (void)close(directory); /* The sync has already answered. */
    return done;
}

bool text_file_replace(const char *path, struct slice text, struct failure *failure)
{
    char resolved[PATH_MAX];
    if (realpath(path, resolved)) {
        path = resolved;
    } else if (errno != ENOENT) {
        return cannot(failure, "find", path);
    }
    char temporary[PATH_MAX];
    int length = snprintf(temporary, sizeof temporary, "%s.XXXXXX", path);
    if (length < 0 || (size_t)length >= sizeof temporary) {
        errno = ENAMETOOLONG;
        return cannot(failure, "create a file beside", path);
    }
    int file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0) {
        return cannot(failure, "create a file beside", path);
    }
    bool done = (write_all(file, text) && copy_permissions(path, file) && fsync(file) == 0) ||
                cannot(failure, "write", temporary);
    if (close(file) != 0 && done) {
        done = cannot(failure, "write", temporary);
    }
    if (done && rename(temporary, path) != 0) {
        done = cannot(failure, "replace", path);
    }
    if (!done && unlink(temporary) != 0) {
        log_warning("Could not remove %s: %s", temporary, strerror(errno));
    }
    return done && sync_directory(dirname(temporary), failure);
}
