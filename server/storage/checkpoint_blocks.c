#include "server/storage/checkpoint_blocks.h"

#include "proto/memory.h"
#include "proto/note.h"
#include "server/data/stream/stream.h"

void checkpoint_write_files(struct record_writer *writer, const struct block_store *store)
{
    (void)store;
    Weir__BlockFiles files = WEIR__BLOCK_FILES__INIT;
    WRITE_RECORD(writer, BLOCK_FILES, block_files, &files);
}

static struct slice *pairs_of(struct entry entry)
{
    struct slice *pairs = memory_allocate(2 * entry.pair_count * sizeof *pairs);
    for (size_t index = 0; index < entry.pair_count; index++) {
        entry_next_pair(&entry, &pairs[2 * index], &pairs[2 * index + 1]);
    }
    return pairs;
}

void checkpoint_write_blocks(struct record_writer *writer, const struct block_store *store,
                             const struct stream *stream)
{
    (void)store;
    struct buffer bytes = {0};
    struct stream_id from = STREAM_ID_ZERO;
    for (struct span span; stream_span_from(stream, from, &span);) {
        struct stream_cursor cursor;
        stream_walk(stream, span.first_id, span.last_id, &cursor);
        bytes.length = 0;
        for (struct entry entry; stream_next(&cursor, &entry);) {
            struct slice *pairs = pairs_of(entry);
            struct packed packed = bytes.length ? packed_open(bytes.data) : (struct packed){0};
            struct packed_plan plan;
            packed_plan(bytes.length ? &packed : NULL, entry.id, pairs, entry.pair_count, &plan);
            packed_write(&plan, buffer_reserve(&bytes, plan.size));
            bytes.length += plan.size;
            memory_free(pairs);
        }
        ProtobufCBinaryData block = note_bytes(buffer_slice(&bytes));
        Weir__Blocks blocks = WEIR__BLOCKS__INIT;
        blocks.n_inline_blocks = 1;
        blocks.inline_blocks = &block;
        WRITE_RECORD(writer, BLOCKS, blocks, &blocks);
        from = span.last_id;
        if (!stream_id_increment(&from)) {
            break;
        }
    }
    buffer_free(&bytes);
}

bool checkpoint_read_files(struct record_reader *reader, struct block_store *store,
                           const Weir__BlockFiles *files)
{
    (void)reader;
    (void)store;
    (void)files;
    return true;
}

bool checkpoint_read_blocks(struct record_reader *reader, struct block_store *store,
                            struct stream *stream, const Weir__Blocks *blocks)
{
    (void)store;
    for (size_t index = 0; index < blocks->n_inline_blocks; index++) {
        struct slice bytes = note_slice(blocks->inline_blocks[index]);
        struct packed_summary summary;
        struct failure failure;
        if (!packed_validate(bytes, &summary, &failure) ||
            !stream_id_less(stream_last_id(stream), summary.first_id)) {
            return record_refuse(reader, "a block is unsound");
        }
        struct packed packed = packed_open(bytes.data);
        for (uint32_t offset = packed_first_offset(&packed); offset < bytes.length;) {
            struct entry entry;
            offset = packed_read(&packed, offset, &entry);
            struct slice *pairs = pairs_of(entry);
            stream_append(stream, entry.id, pairs, entry.pair_count,
                          (struct block_limits){.entries = 100});
            memory_free(pairs);
        }
    }
    return true;
}
