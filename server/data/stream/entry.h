/* One entry, read in place from its block. */
#pragma once

#include "server/data/stream/stream_id.h"
#include "server/data/stream/varint.h"

struct entry {
    struct stream_id id;
    size_t pair_count;
    size_t size; /* No less than the lengths of its fields and values together. */
    /* Private: the next field and the next value. */
    const char *fields;
    const char *values;
};

/* Takes the next of the `pair_count` pairs. To read them twice, copy the entry first. */
static inline void entry_next_pair(struct entry *entry, struct slice *field, struct slice *value)
{
    *field = varint_take_string(&entry->fields);
    *value = varint_take_string(&entry->values);
}
