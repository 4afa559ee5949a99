/* The inside of a pending list: its chunks, linked in ID order and held in a treap. */
#pragma once

#include "server/data/group/pending.h"

enum {
    CHUNK_CAPACITY = 128, /* 3,584 bytes, which the allocator does not round up. */
    OWNER_WORDS = 4,
    /* In place of a delivery count that is kept in the list's `large_counts`. */
    LARGE_COUNT = UINT16_MAX,
};

struct __attribute__((packed, aligned(4))) pending_item {
    struct stream_id id;
    int64_t time_ms : 48;
    uint64_t deliveries : 16;
    uint32_t owner;
};

struct summary {
    int64_t earliest_ms;
    int64_t due_ms[DUE_KINDS];    /* The earliest of each kind. */
    uint64_t owners[OWNER_WORDS]; /* A bit for each owner's number, modulo the bits there are. */
};

/* Holds the IDs from its `floor` to just below the next chunk's. The first chunk's floor is 0-0.
 * No chunk stays empty. */
struct pending_chunk {
    struct stream_id floor;
    struct pending_chunk *children[2];
    struct pending_chunk *parent;
    struct pending_chunk *previous;
    struct pending_chunk *next;
    struct pending_item *items; /* Starts `skipped` items into its allocation. */
    uint32_t priority;
    uint8_t count;
    uint8_t skipped;
    uint8_t capacity;
    bool own_is_stale;
    bool subtree_is_stale; /* If so, it is for every ancestor too. */
    struct summary own;
    struct summary subtree;
};

static inline bool summary_may_have(const struct summary *summary, uint32_t owner)
{
    return summary->owners[owner / 64 % OWNER_WORDS] >> (owner % 64) & 1;
}

/* A change only marks the summaries, so that deliveries and acknowledgements do not pay for them.
 */
static inline void chunk_changed(struct pending_chunk *chunk)
{
    chunk->own_is_stale = true;
    for (; chunk && !chunk->subtree_is_stale; chunk = chunk->parent) {
        chunk->subtree_is_stale = true;
    }
}

/* Recomputes the marked summaries. */
void chunk_tree_refresh(const struct pending_list *list);

/* `before` is NULL for the only chunk of a list. */
void chunk_tree_insert(struct pending_list *list, struct pending_chunk *before,
                       struct pending_chunk *chunk);
void chunk_tree_remove(struct pending_list *list, struct pending_chunk *chunk);

/* The chunk where the ID belongs. The list must have one. */
struct pending_chunk *chunk_tree_find(const struct pending_list *list, struct stream_id id);

/* The position of the first item that is not below `id`. */
size_t chunk_position(const struct pending_chunk *chunk, struct stream_id id);

struct pending_entry pending_unpack(const struct pending_list *list,
                                    const struct pending_item *item);

static inline uint64_t item_deliveries(const struct pending_list *list,
                                       const struct pending_item *item)
{
    return item->deliveries == LARGE_COUNT ? pending_unpack(list, item).deliveries
                                           : item->deliveries;
}
