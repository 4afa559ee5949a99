#include "server/data/collection/hash_table.h"

#include "proto/memory.h"
#include "server/data/stream/varint.h"

/* One allocation. Its text is twice the name's length and then the name, and the value's length and
 * then the value; the lengths are varints. The first byte of a text is therefore even. */
struct hash_node {
    struct table_node link;
    char text[];
};

/* A field that expires has an odd byte there instead, so that the others need no room for this. */
struct timed_node {
    struct table_node link;
    char odd;
    struct deadline expiry;
    char text[];
};

static struct timed_node *timed(const struct hash_node *node)
{
    return node->text[0] & 1 ? (struct timed_node *)node : NULL;
}

static struct slice take_name(const struct hash_node *node, const char **after)
{
    const char *at = timed(node) ? timed(node)->text : node->text;
    size_t length = varint_take(&at) / 2;
    *after = at + length;
    return (struct slice){at, length};
}

struct hash_node *hash_node_of(const struct table_node *link)
{
    return (struct hash_node *)link;
}

static struct slice name_of(const struct table_node *link)
{
    const char *after = NULL;
    return take_name(hash_node_of(link), &after);
}

int64_t hash_node_expiry(const struct hash_node *node)
{
    return timed(node) ? timed(node)->expiry.at : NO_EXPIRY;
}

struct element hash_node_element(const struct hash_node *node)
{
    const char *at = NULL;
    struct slice name = take_name(node, &at);
    return (struct element){name, varint_take_string(&at), hash_node_expiry(node)};
}

struct hash_table *hash_table_new(struct collection head)
{
    struct hash_table *hash = memory_allocate(sizeof *hash);
    *hash = (struct hash_table){head, table_make(name_of)};
    return hash;
}

static void free_node(void *context, struct table_node *link)
{
    (void)context;
    memory_free(link);
}

bool hash_table_free_some(struct hash_table *hash, size_t *budget)
{
    if (!table_clear_some(&hash->fields, budget, free_node, NULL)) {
        return false;
    }
    deadlines_free(&hash->expiries);
    memory_free(hash);
    return true;
}

size_t hash_table_memory(const struct hash_table *hash)
{
    return memory_size(hash) + hash->node_bytes + table_memory(&hash->fields) +
           hash->expiries.capacity * sizeof(struct deadline *);
}

void hash_table_remove(struct hash_table *hash, struct hash_node *node)
{
    if (timed(node)) {
        deadlines_cancel(&hash->expiries, &timed(node)->expiry);
    }
    table_remove(&hash->fields, &node->link);
    hash->node_bytes -= memory_size(node);
    memory_free(node);
}

static char *put_text(char *out, uint64_t prefix, struct slice text)
{
    out = varint_put(out, prefix);
    if (text.length && out != text.data) {
        memcpy(out, text.data, text.length);
    }
    return out + text.length;
}

static bool suits(const struct hash_node *node, size_t size, bool expires)
{
    size_t held = memory_size(node);
    return (timed(node) != NULL) == expires && size <= held && size + 16 > held - held / 4;
}

void hash_table_put(struct hash_table *hash, struct hash_node *old, const struct element *element)
{
    struct slice name = element->name;
    struct slice value = element->value;
    bool expires = element->expiry != NO_EXPIRY;
    size_t header = expires ? offsetof(struct timed_node, text) : sizeof(struct hash_node);
    size_t size = header + varint_size(2 * name.length) + name.length + varint_size(value.length) +
                  value.length;
    struct hash_node *node = old && suits(old, size, expires) ? old : memory_allocate(size);
    put_text(put_text((char *)node + header, 2 * name.length, name), value.length, value);
    if (node != old) {
        if (expires) {
            *(struct timed_node *)node = (struct timed_node){.odd = 1};
        }
        if (old) {
            hash_table_remove(hash, old);
        }
        hash->node_bytes += memory_size(node);
        table_insert(&hash->fields, &node->link);
    }
    if (expires) {
        deadlines_set(&hash->expiries, &((struct timed_node *)node)->expiry, element->expiry);
    }
}

struct hash_node *hash_table_first_to_expire(const struct hash_table *hash)
{
    struct deadline *first = deadlines_first(&hash->expiries);
    return first ? hash_node_of(&CONTAINER_OF(first, struct timed_node, expiry)->link) : NULL;
}
