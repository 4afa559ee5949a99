#include "server/data/stream/stream_blocks.h"

#include "proto/memory.h"
#include "server/data/stream/stream_private.h"

enum {
    /* So few blocks are not worth a place in the queue. */
    MOST_FREED_AT_ONCE = 64,
    MOST_REMAINS = 1024,
    MOST_BLOCKS_AHEAD = 64,
    MOST_BYTES_AHEAD = 1024 * 1024,
};

void stream_each_block(const struct stream *stream, block_visitor *visit, void *context)
{
    for (const struct block *block = stream->first; block; block = block->next) {
        struct block_image image = {
            .span = block_span(block),
            .count = block->count,
            .head = block->head_index,
            .deleted = block->deleted ? block->deleted->words : NULL,
            .deleted_words = block->deleted ? block->deleted->word_count : 0,
            .is_tail = !block->next && stream->tail_capacity,
        };
        if (block->is_paged && block->page->file) {
            image.page = block->page;
        } else {
            image.bytes = (struct slice){block_resident_bytes(block), block->size};
        }
        visit(context, &image);
    }
}

/* 0 if the marks make no sense. */
static uint32_t count_live(const struct block_image *image)
{
    if (image->head >= image->count || image->count > PACKED_MOST_ENTRIES ||
        image->deleted_words > (image->count + 63) / 64) {
        return 0;
    }
    uint32_t live = image->count - image->head;
    for (uint32_t index = image->head; index < image->count && index / 64 < image->deleted_words;
         index++) {
        live -= (uint32_t)(image->deleted[index / 64] >> index % 64 & 1);
    }
    return live;
}

bool stream_restore_block(struct stream *stream, const struct block_image *image)
{
    uint32_t live = count_live(image);
    struct packed_summary summary = {.last_id = image->span.last_id};
    struct failure ignored;
    if (!live || stream->tail_capacity || (image->is_tail && image->page) ||
        !stream_id_less(stream_top_id(stream), image->span.first_id) ||
        stream_id_less(image->span.last_id, image->span.first_id) ||
        (!image->page && !packed_validate(image->bytes, &summary, &ignored))) {
        return false;
    }
    struct block *block = memory_allocate(sizeof *block);
    *block = (struct block){
        .leaf = radix_leaf_make(image->span.first_id),
        .first_id = image->span.first_id,
        .last_id = image->span.last_id,
        .deleted = marks_new(image->deleted, image->deleted_words),
        .size = image->page ? image->page->size : (uint32_t)image->bytes.length,
        .head_index = (uint16_t)image->head,
        .count = (uint16_t)image->count,
        .is_paged = image->page != NULL,
    };
    block->leaf.node.weight = live;
    if (image->page) {
        block->page = page_retain(image->page);
    } else {
        block->bytes = memcpy(memory_allocate(block->size), image->bytes.data, block->size);
        if (!block_find_head(block, block->bytes)) {
            block_free(stream->pool, block);
            return false;
        }
    }
    stream_link_block(stream, block, block->size);
    stream->entries_added += live;
    stream->last_id = image->is_tail ? summary.last_id : block->last_id;
    if (!image->is_tail) {
        stream_seal_tail(stream);
    }
    return true;
}

void stream_check_blocks(struct stream *stream, bool drops, unreadable_visitor *visit,
                         void *context)
{
    for (struct block *next = stream->first; next;) {
        struct block *block = next;
        struct failure why;
        next = block->next;
        if (block_open(stream->pool, block).bytes || !page_pool_take_failure(stream->pool, &why)) {
            continue;
        }
        struct span span = block_span(block);
        visit(context, &span, &why);
        if (drops) {
            stream_remove_block(stream, block);
            if (stream_id_less(stream->max_deleted_id, span.last_id)) {
                stream->max_deleted_id = span.last_id;
            }
        }
    }
}

/* Blocks that wait to be freed. They still hang in the branches that were cut off with them. */
struct remains {
    struct list link;
    struct block *first;
};

static struct block *free_some(struct page_pool *pool, struct block *block, size_t *budget)
{
    for (; block && *budget; --*budget) {
        struct block *next = block->next;
        radix_remove(&(struct radix_tree){0}, &block->leaf);
        block_free(pool, block);
        block = next;
    }
    return block;
}

void stream_discard_blocks(struct page_pool *pool, struct block *first, size_t count)
{
    if (!pool || !pool->frees_later || count <= MOST_FREED_AT_ONCE ||
        pool->remains_count == MOST_REMAINS) {
        free_some(pool, first, &count);
        return;
    }
    struct remains *remains = memory_allocate(sizeof *remains);
    remains->first = first;
    list_append(&pool->remains, &remains->link);
    pool->remains_count++;
}

bool stream_reap(struct page_pool *pool, size_t most_blocks)
{
    LIST_FOR_EACH (item, &pool->remains) {
        struct remains *remains = CONTAINER_OF(item, struct remains, link);
        remains->first = free_some(pool, remains->first, &most_blocks);
        if (remains->first) {
            return true;
        }
        list_remove(item);
        pool->remains_count--;
        memory_free(remains);
    }
    return false;
}

static void need_block(const struct block *block, struct page_needs *needs)
{
    if (block->is_paged) {
        page_needs_add(needs, block->page);
    }
}

static const struct block *need_block_of(const struct stream *stream, struct stream_id id,
                                         struct page_needs *needs)
{
    const struct block *block = stream_block_for(stream, id);
    if (!block || stream_id_less(id, block->first_id) || stream_id_less(block->last_id, id)) {
        return NULL;
    }
    need_block(block, needs);
    return block;
}

void stream_need_entry(const struct stream *stream, struct stream_id id, struct page_needs *needs)
{
    if (!needs->is_closed) {
        need_block_of(stream, id, needs);
    }
}

/* Whether it can be looked into without a read, and without a failure. */
static bool is_at_hand(const struct block *block)
{
    const char *bytes = block_resident_bytes(block);
    return bytes && (block->head_offset || block_find_head((struct block *)block, bytes));
}

bool stream_need_if_present(const struct stream *stream, struct stream_id id,
                            struct page_needs *needs)
{
    const struct block *block = need_block_of(stream, id, needs);
    return block && (!is_at_hand(block) || stream_contains(stream, id));
}

void stream_need_count_after(const struct stream *stream, struct stream_id id,
                             struct page_needs *needs)
{
    const struct block *block = stream_block_for(stream, id);
    if (block && stream_id_increment(&id) && stream_id_less(block->first_id, id) &&
        stream_id_less(id, block->last_id)) {
        need_block(block, needs);
    }
}

static const struct block *step(const struct block *block, bool backwards)
{
    return backwards ? block->previous : block->next;
}

/* Asks for a window of blocks from `block` on, once its nearer half has a gap: so they are read in
 * batches, and before the reader gets there. */
static void read_ahead(struct page_pool *pool, const struct block *block, bool backwards)
{
    uint64_t window = pool->cache_bytes / 8;
    window = window < MOST_BYTES_AHEAD ? window : MOST_BYTES_AHEAD;
    uint64_t bytes = 0;
    bool has_gap = false;
    for (size_t count = 0; block && block->is_paged && count < MOST_BLOCKS_AHEAD; count++) {
        bool is_far = bytes > window / 2 || count > MOST_BLOCKS_AHEAD / 2;
        bytes += block->size;
        if (bytes > window || (is_far && !has_gap)) {
            return;
        }
        if (!block->page->bytes && !block->page->is_wanted && !block->page->is_damaged) {
            has_gap = true;
            pool->keeper->read_ahead(pool, block->page);
        }
        block = step(block, backwards);
    }
}

/* At least how many entries a walk takes from the block that it starts in. */
static uint64_t count_from_start(const struct stream *stream, const struct block *block,
                                 const struct walk_range *range)
{
    struct stream_id bound = range->backwards ? range->high : range->low;
    if (range->backwards ? !stream_id_less(bound, block->last_id)
                         : !stream_id_less(block->first_id, bound)) {
        return block_live(block);
    }
    if (!is_at_hand(block)) {
        return 1;
    }
    if (range->backwards) {
        stream_id_increment(&bound);
        return block_count_before(stream->pool, block, bound);
    }
    return block_live(block) - block_count_before(stream->pool, block, bound);
}

static bool is_within(const struct block *block, const struct walk_range *range)
{
    return block && !stream_id_less(block->last_id, range->low) &&
           !stream_id_less(range->high, block->first_id);
}

void stream_need_range(const struct stream *stream, struct walk_range range,
                       struct page_needs *needs)
{
    if (needs->is_closed || !range.most) {
        return;
    }
    bool backwards = range.backwards;
    const struct block *block =
        backwards ? stream_block_for(stream, range.high) : stream_block_from(stream, range.low);
    if (block && backwards && stream_id_less(range.high, block->first_id)) {
        block = block->previous;
    }
    if (!is_within(block, &range) || (!block->is_paged && !step(block, backwards))) {
        return;
    }
    const struct block *behind = step(block, !backwards);
    bool is_sequential = behind && block_resident_bytes(behind);
    need_block(block, needs);
    uint64_t count = count_from_start(stream, block, &range);
    bool enters_block = count == block_live(block);
    block = step(block, backwards);
    for (; count < range.most && is_within(block, &range) && !needs->is_closed;
         block = step(block, backwards)) {
        need_block(block, needs);
        count += block_live(block);
        is_sequential = enters_block = true;
    }
    if (is_sequential && enters_block && is_within(block, &range)) {
        read_ahead(stream->pool, block, backwards);
    }
}

void stream_need_after(const struct stream *stream, struct stream_id after, uint64_t most,
                       struct page_needs *needs)
{
    if (stream_id_increment(&after)) {
        stream_need_range(stream, (struct walk_range){after, STREAM_ID_MAX, most}, needs);
    }
}

struct stream_id stream_need_trim(const struct stream *stream, const struct trim *trim,
                                  uint64_t added, struct page_needs *needs)
{
    uint64_t length = stream->length + added;
    if (!trim->by_id && length <= trim->max_length) {
        return STREAM_ID_ZERO;
    }
    const struct block *block = trim->by_id ? stream_block_from(stream, trim->min_id)
                                            : stream_block_at(stream, length - trim->max_length);
    if (trim->limit && trim->limit < stream->length) {
        const struct block *stop = stream_block_at(stream, trim->limit);
        if (!block || !stream_id_less(block->first_id, stop->first_id)) {
            return stop->previous ? stop->previous->last_id : STREAM_ID_ZERO;
        }
    }
    if (!block) {
        return STREAM_ID_MAX;
    }
    bool is_cut = trim->by_id ? stream_id_less(block->first_id, trim->min_id)
                              : stream_entries_before(stream, block) < length - trim->max_length;
    if (trim->whole_blocks || !is_cut) {
        return block->previous ? block->previous->last_id : STREAM_ID_ZERO;
    }
    need_block(block, needs);
    /* A capped stream comes to its blocks one after another. */
    if (added && block->head_index == 0) {
        read_ahead(stream->pool, block->next, false);
    }
    return block->last_id;
}
