/* The large form of a set or a hash: a hash table whose buckets are each one allocation of about
 * eight records, so that a short element pays for no pointer and no rounding of its own. It grows
 * and shrinks a bucket at a time (linear hashing), with the keyed hash of table.h. */
#pragma once

#include "server/data/collection/record.h"

struct packed_table {
    struct collection head;
    size_t count;
    struct records records;
    /* Private. */
    struct bucket **pages;
    size_t bytes; /* Of the buckets and their pages. */
    uint32_t bucket_count;
    uint32_t fullest; /* No bucket has more records. */
    uint32_t surveyed;
    uint32_t fullest_surveyed; /* No bucket below `surveyed` has more. */
};

struct packed_table *packed_table_new(enum key_type type, unsigned form);

/* Its record, which is good until the table next changes, or NULL. */
const char *packed_table_find(const struct packed_table *table, const struct probe *probe);

/* `old` is the record of that name, or NULL. `value` may be all of the old one. */
void packed_table_put(struct packed_table *table, const char *old, const struct probe *probe,
                      struct slice value, int64_t expiry);
void packed_table_remove(struct packed_table *table, const char *record, const struct probe *probe);

/* As in struct collection_kind. Every element is equally likely to be drawn. */
bool packed_table_free_some(struct packed_table *table, size_t *budget);
size_t packed_table_memory(const struct packed_table *table);
void packed_table_each(const struct packed_table *table, element_visitor *visit, void *context);
uint64_t packed_table_scan(const struct packed_table *table, uint64_t cursor,
                           element_visitor *visit, void *context);
void packed_table_draw(const struct packed_table *table, struct random *random,
                       element_visitor *visit, void *context);
