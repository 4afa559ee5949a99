#include "proto/memory.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "proto/logger.h"

static atomic_size_t used;

void *memory_count(void *memory, size_t size)
{
    if (!memory) {
        log_warning("Out of memory: could not allocate %zu bytes", size);
        abort();
    }
    atomic_fetch_add_explicit(&used, malloc_usable_size(memory), memory_order_relaxed);
    return memory;
}

void memory_uncount(void *memory)
{
    if (memory) {
        atomic_fetch_sub_explicit(&used, malloc_usable_size(memory), memory_order_relaxed);
    }
}

void *memory_allocate(size_t size)
{
    return memory_count(malloc(size ? size : 1), size);
}

void *memory_zeroed(size_t count, size_t size)
{
    return memory_count(count && size ? calloc(count, size) : calloc(1, 1), count * size);
}

void *memory_resize(void *memory, size_t size)
{
    memory_uncount(memory);
    return memory_count(realloc(memory, size ? size : 1), size);
}

void memory_free(void *memory)
{
    memory_uncount(memory);
    free(memory);
}

char *memory_copy_text(struct slice text)
{
    char *copy = memory_allocate(text.length + 1);
    if (text.length) {
        memcpy(copy, text.data, text.length);
    }
    copy[text.length] = '\0';
    return copy;
}

size_t memory_size(const void *memory)
{
    return malloc_usable_size((void *)memory);
}

size_t memory_used(void)
{
    return atomic_load_explicit(&used, memory_order_relaxed);
}
