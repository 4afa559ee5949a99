/* The large form of a hash, for hash.c: a table of fields, and a heap of those that expire. */
#pragma once

#include "server/data/collection/collection.h"
#include "server/data/deadlines.h"
#include "server/data/table.h"

struct hash_node;

struct hash_table {
    struct collection head;
    struct table fields;
    struct deadlines expiries;
    size_t node_bytes;
};

struct hash_table *hash_table_new(struct collection head);
bool hash_table_free_some(struct hash_table *hash, size_t *budget);
size_t hash_table_memory(const struct hash_table *hash);

/* `old` is the node of that name, or NULL. The element's value may be all of the old one. */
void hash_table_put(struct hash_table *hash, struct hash_node *old, const struct element *element);
void hash_table_remove(struct hash_table *hash, struct hash_node *node);

/* NULL if none expires. */
struct hash_node *hash_table_first_to_expire(const struct hash_table *hash);

/* NULL for NULL. */
struct hash_node *hash_node_of(const struct table_node *link);
struct element hash_node_element(const struct hash_node *node);
int64_t hash_node_expiry(const struct hash_node *node);
