/* Preloaded into a server, to make its wall clock the milliseconds in the file that
 * WEIR_CLOCK_FILE names: see clock.py. Within a turn of its loop a server adds what the monotonic
 * clock has gained to that, so this clock moves only while the loop waits. */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static _Atomic int64_t *unix_ms;
static _Atomic int64_t monotonic_ms;

static void catch_up(void)
{
    struct timespec now;
    if (syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now) < 0) {
        abort();
    }
    monotonic_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

__attribute__((constructor)) static void map_clock(void)
{
    const char *path = getenv("WEIR_CLOCK_FILE");
    int file = path ? open(path, O_RDONLY) : -1;
    if (file < 0) {
        abort();
    }
    catch_up();
    unix_ms = mmap(NULL, sizeof *unix_ms, PROT_READ, MAP_SHARED, file, 0);
    if (unix_ms == MAP_FAILED || close(file) < 0) {
        abort();
    }
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t which, struct timespec *now)
{
    if (!unix_ms ||
        (which != CLOCK_REALTIME && which != CLOCK_MONOTONIC && which != CLOCK_MONOTONIC_COARSE)) {
        return (int)syscall(SYS_clock_gettime, which, now);
    }
    int64_t ms = which == CLOCK_REALTIME ? *unix_ms : monotonic_ms;
    *now = (struct timespec){ms / 1000, ms % 1000 * 1000000};
    return 0;
}

int epoll_pwait(int poller, struct epoll_event *events, int most, int timeout_ms,
                const sigset_t *mask)
{
    int count = (int)syscall(SYS_epoll_pwait, poller, events, most, timeout_ms, mask, _NSIG / 8);
    catch_up();
    return count;
}

int epoll_wait(int poller, struct epoll_event *events, int most, int timeout_ms)
{
    return epoll_pwait(poller, events, most, timeout_ms, NULL);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
