#include "server/data/stream/block.h"

#include "proto/invariant.h"
#include "proto/memory.h"

static size_t marks_size(size_t word_count)
{
    return sizeof(struct marks) + word_count * sizeof(uint64_t);
}

static void *duplicate(const void *memory, size_t size)
{
    return memcpy(memory_allocate(size), memory, size);
}

struct packed block_open(const struct block *block)
{
    return packed_open(block->bytes);
}

struct block *block_new(const struct packed_plan *plan, struct stream_id id, size_t capacity)
{
    struct block *block = memory_allocate(sizeof *block);
    *block = (struct block){
        .leaf = radix_leaf_make(id), .first_id = id, .bytes = memory_allocate(capacity)};
    block_append(block, plan, id);
    struct packed packed = block_open(block);
    block->head_offset = packed_first_offset(&packed);
    return block;
}

struct block *block_copy(const struct block *block)
{
    struct block *copy = duplicate(block, sizeof *block);
    copy->leaf.node.parent = NULL;
    copy->previous = copy->next = NULL;
    copy->bytes = duplicate(block_open(block).bytes, block->size);
    if (block->deleted) {
        copy->deleted = duplicate(block->deleted, marks_size(block->deleted->word_count));
    }
    return copy;
}

void block_free(struct block *block)
{
    memory_free(block->bytes);
    memory_free(block->deleted);
    memory_free(block);
}

size_t block_memory(const struct block *block)
{
    return sizeof *block + block->size +
           (block->deleted ? marks_size(block->deleted->word_count) : 0);
}

void block_set_capacity(struct block *block, size_t capacity)
{
    block->bytes = memory_resize(block->bytes, capacity);
}

void block_append(struct block *block, const struct packed_plan *plan, struct stream_id id)
{
    packed_write(plan, block->bytes + block->size);
    block->size += (uint32_t)plan->size;
    block->count++;
    block->leaf.node.weight++;
    block->last_id = id;
}

/* A guess that spares readers who follow the tail a scan of the whole block. */
static bool is_nearer_the_end(const struct block *block, struct stream_id id)
{
    struct stream_id first = block->first_id;
    struct stream_id last = block->last_id;
    if (!stream_id_less(id, last)) {
        return true;
    }
    if (first.ms == last.ms) {
        return id.sequence - first.sequence > last.sequence - id.sequence;
    }
    return id.ms - first.ms > last.ms - id.ms;
}

struct place block_seek(const struct block *block, const struct packed *packed, struct stream_id id)
{
    if (!stream_id_less(block->first_id, id)) {
        return block_head(block);
    }
    /* The head is below `id`, which ends the first scan; the last live entry ends the second. */
    struct entry entry;
    if (is_nearer_the_end(block, id)) {
        for (struct place place = block_end(block);;) {
            uint32_t previous = packed_previous(packed, place.offset);
            packed_read(packed, previous, &entry);
            if (stream_id_less(entry.id, id)) {
                return place;
            }
            place = (struct place){place.index - 1, previous};
        }
    }
    for (struct place place = block_head(block);;) {
        uint32_t next = packed_read(packed, place.offset, &entry);
        if (!stream_id_less(entry.id, id)) {
            return place;
        }
        place = (struct place){place.index + 1, next};
    }
}

bool block_find(const struct block *block, struct stream_id id, struct place *place,
                struct entry *entry)
{
    if (stream_id_less(id, block->first_id) || stream_id_less(block->last_id, id)) {
        return false;
    }
    struct packed packed = block_open(block);
    *place = block_seek(block, &packed, id);
    packed_read(&packed, place->offset, entry);
    return stream_id_equal(entry->id, id) && !block_is_deleted(block, place->index);
}

uint32_t block_count_before(const struct block *block, struct stream_id id)
{
    if (!stream_id_less(block->first_id, id)) {
        return 0;
    }
    if (!stream_id_less(id, block->last_id)) {
        return block_live(block) - stream_id_equal(id, block->last_id);
    }
    struct packed packed = block_open(block);
    uint32_t end = block_seek(block, &packed, id).index;
    uint32_t count = end - block->head_index;
    for (uint32_t index = block->head_index; block->deleted && index < end; index++) {
        count -= block_is_deleted(block, index);
    }
    return count;
}

void block_drop_first(struct block *block, uint32_t count)
{
    INVARIANT(count < block_live(block));
    radix_lighten(&block->leaf, count);
    struct packed packed = block_open(block);
    for (;; block->head_index++) {
        struct entry entry;
        uint32_t next = packed_read(&packed, block->head_offset, &entry);
        if (!block_is_deleted(block, block->head_index) && count-- == 0) {
            block->first_id = entry.id;
            return;
        }
        block->head_offset = next;
    }
}

static void mark_deleted(struct block *block, uint32_t index)
{
    size_t had = block->deleted ? block->deleted->word_count : 0;
    if (index / 64 >= had) {
        size_t needed = (block->count + 63U) / 64;
        block->deleted = memory_resize(block->deleted, marks_size(needed));
        block->deleted->word_count = needed;
        memset(block->deleted->words + had, 0, (needed - had) * sizeof(uint64_t));
    }
    block->deleted->words[index / 64] |= UINT64_C(1) << index % 64;
}

void block_delete(struct block *block, struct place place, struct stream_id id)
{
    if (place.index == block->head_index) {
        block_drop_first(block, 1);
        return;
    }
    mark_deleted(block, place.index);
    radix_lighten(&block->leaf, 1);
    if (stream_id_equal(id, block->last_id)) {
        struct packed packed = block_open(block);
        while (block_is_deleted(block, place.index)) {
            place = (struct place){place.index - 1, packed_previous(&packed, place.offset)};
        }
        struct entry entry;
        packed_read(&packed, place.offset, &entry);
        block->last_id = entry.id;
    }
}
