/* Keeps the sealed blocks of one keyspace in block files, with a bounded cache of them in RAM. A
 * store and its keyspace belong to one thread at a time. */
#pragma once

#include "proto/buffer.h"
#include "replication/log/disk.h"
#include "server/data/keyspace.h"

/* Its files are named by file_name_numbered(), with the store's family. */
#define BLOCK_FILE_KIND "blocks"

struct block_store;

struct block_store_limits {
    uint64_t cache_bytes;
    bool may_write; /* False keeps new blocks in RAM, and leaves the files alone. */
};

/* From now on the keyspace's sealed blocks, those that it already has too, go to the store. No file
 * of `family` may exist. */
struct block_store *block_store_new(struct disk *disk, uint64_t family, struct keyspace *keyspace,
                                    struct block_store_limits limits);

/* Frees the store and its keyspace, without stalling the loop. Removes no file. */
void block_store_close(struct block_store *store);

/* The same, at once, for a store that has never had a turn. */
void block_store_free(struct block_store *store);

uint64_t block_store_family(const struct block_store *store);

/* On the loop, between runs: defers the writing, compaction and freeing that are due. True if there
 * is more to do at once. Until its first turn a store defers nothing, and stays within its cache
 * by writing in place: that is how an import or a replay runs in bounded memory. */
bool block_store_turn(struct block_store *store, struct block_store_limits limits);

/* For a store that has had no turn: writes every sealed block. False if that, or any write in place
 * before it, failed. */
bool block_store_flush(struct block_store *store, struct failure *failure);

/* Whether no work is deferred. */
bool block_store_is_idle(const struct block_store *store);

/* NULL until something has happened that the server cannot go on from. */
const struct failure *block_store_failure(const struct block_store *store);

/* Take a mark as a checkpoint begins, and release it once that checkpoint is durably current. The
 * files that had no live block at the mark are then removed. */
uint64_t block_store_mark(struct block_store *store);
void block_store_release(struct block_store *store, uint64_t mark);

struct block_store_usage {
    uint64_t file_bytes;
    uint64_t reclaimable_bytes; /* Of the files that only wait for a checkpoint. */
};

struct block_store_usage block_store_usage(const struct block_store *store);

/* INFO's lines. `store` may be NULL. */
void block_store_describe(const struct block_store *store, struct buffer *out);
