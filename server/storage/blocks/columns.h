/* Turns a block into strips, field by field, and back into the same bytes. The values of one field
 * are far more alike than neighbouring bytes are, and most need no search for matches, which is
 * what a general compressor spends its time on. docs/formats.md has the layout. */
#pragma once

#include "server/storage/blocks/strips.h"

/* Memory that is kept from one block to the next. All zero is ready for use. */
struct columns {
    struct buffer cells;
    struct buffer values;
    struct buffer strips[4];
};

void columns_free(struct columns *columns);

enum {
    COLUMNS_MOST_BLOCK_BYTES = 256 * 1024,
    /* No strips of a block hold more than so many times its bytes. */
    COLUMNS_MOST_GROWTH = 5,
};

/* `block` must be sound. False, with nothing written, if it does not suit: it is huge, has few
 * entries, or their fields differ. */
bool columns_write(struct columns *columns, struct slice block, struct strip_writer *writer);

/* False unless the strips make exactly `size` bytes, which may still not be a sound block. */
bool columns_read(struct columns *columns, struct strip_reader reader, char *out, size_t size);
