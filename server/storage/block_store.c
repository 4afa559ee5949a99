#include "server/storage/block_store.h"

#include "proto/memory.h"

struct block_store {
    struct disk *disk;
    uint64_t family;
    struct keyspace *keyspace;
};

struct block_store *block_store_new(struct disk *disk, uint64_t family, struct keyspace *keyspace,
                                    struct block_store_limits limits)
{
    (void)limits;
    struct block_store *store = memory_allocate(sizeof *store);
    *store = (struct block_store){disk, family, keyspace};
    return store;
}

void block_store_free(struct block_store *store)
{
    keyspace_free(store->keyspace);
    memory_free(store);
}

void block_store_close(struct block_store *store)
{
    block_store_free(store);
}

uint64_t block_store_family(const struct block_store *store)
{
    return store->family;
}

bool block_store_turn(struct block_store *store, struct block_store_limits limits)
{
    (void)store;
    (void)limits;
    return false;
}

bool block_store_flush(struct block_store *store, struct failure *failure)
{
    (void)store;
    (void)failure;
    return true;
}

bool block_store_is_idle(const struct block_store *store)
{
    (void)store;
    return true;
}

const struct failure *block_store_failure(const struct block_store *store)
{
    (void)store;
    return NULL;
}

uint64_t block_store_mark(struct block_store *store)
{
    (void)store;
    return 0;
}

void block_store_release(struct block_store *store, uint64_t mark)
{
    (void)store;
    (void)mark;
}

struct block_store_usage block_store_usage(const struct block_store *store)
{
    (void)store;
    return (struct block_store_usage){0};
}

void block_store_describe(const struct block_store *store, struct buffer *out)
{
    (void)store;
    (void)out;
}
