#include "server/commands/admin/process_facts.h"

#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <uv.h>

/* jemalloc's. NULL in the builds that use another allocator: the sanitized ones and the tests. */
__attribute__((weak)) int mallctl(const char *name, void *value, size_t *size, void *new_value,
                                  size_t new_size);

void process_append_executable(struct buffer *out)
{
    size_t length = PATH_MAX;
    if (uv_exepath(buffer_reserve(out, length), &length) == 0) {
        out->length += length;
    }
}

void process_append_system_name(struct buffer *out)
{
    struct utsname name;
    if (uname(&name) == 0) {
        buffer_format(out, "%s %s %s", name.sysname, name.release, name.machine);
    }
}

size_t process_resident_bytes(void)
{
    size_t bytes;
    return uv_resident_set_memory(&bytes) == 0 ? bytes : 0;
}

size_t process_system_memory_bytes(void)
{
    long pages = sysconf(_SC_PHYS_PAGES);
    long page_size = sysconf(_SC_PAGESIZE);
    return pages > 0 && page_size > 0 ? (size_t)pages * (size_t)page_size : 0;
}

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

struct processor_time process_processor_time(enum processor_user user)
{
    static const int subjects[] = {
        [PROCESSOR_PROCESS] = RUSAGE_SELF,
        [PROCESSOR_CHILDREN] = RUSAGE_CHILDREN,
        [PROCESSOR_THIS_THREAD] = RUSAGE_THREAD,
    };
    struct rusage usage;
    if (getrusage(subjects[user], &usage) != 0) {
        return (struct processor_time){0};
    }
    return (struct processor_time){seconds_of(usage.ru_stime), seconds_of(usage.ru_utime)};
}

static size_t jemalloc_figure(const char *name)
{
    size_t figure;
    size_t size = sizeof figure;
    return mallctl(name, &figure, &size, NULL, 0) == 0 ? figure : 0;
}

struct allocator_facts process_allocator(void)
{
    struct allocator_facts facts = {.name = "libc"};
    const char *version;
    size_t size = sizeof version;
    if (!mallctl || mallctl("version", (void *)&version, &size, NULL, 0) != 0) {
        return facts;
    }
    snprintf(facts.name, sizeof facts.name, "jemalloc-%.*s", (int)strcspn(version, "-"), version);

    /* jemalloc's figures stand still until its epoch is written. */
    uint64_t epoch = 1;
    if (mallctl("epoch", NULL, NULL, &epoch, sizeof epoch) == 0) {
        facts.allocated = jemalloc_figure("stats.allocated");
        facts.active = jemalloc_figure("stats.active");
        facts.resident = jemalloc_figure("stats.resident");
    }
    return facts;
}
