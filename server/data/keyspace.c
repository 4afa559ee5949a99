#include "server/data/keyspace.h"

#include <stdalign.h>

#include "proto/buffer.h"
#include "proto/invariant.h"
#include "proto/memory.h"
#include "server/data/deadlines.h"
#include "server/data/stream/stream_blocks.h"
#include "server/data/table.h"

enum {
    LONGEST_SMALL_STRING = 512,
    MOST_SPARE_BYTES = 16 << 20, /* Beyond the end of a string that is growing. */
    FREED_AT_A_TIME = 2048,      /* Buckets of keys, and blocks. */
    MOST_FLUSHED_AT_ONCE = 256,
    MOST_FLUSHED_TABLES = 64,
};

/* What the payload of a key holds. */
enum form {
    FORM_SMALL_STRING, /* The bytes themselves. */
    FORM_LARGE_STRING, /* A struct buffer. */
    FORM_STREAM,       /* A pointer. */
};

/* One allocation: this header, the payload, the name. */
struct key {
    struct table_node node;
    struct deadline expiry;
    uint64_t name_length : 46;
    uint64_t payload_length : 10;
    uint64_t form : 8;
    alignas(void *) char payload[];
};

struct database {
    struct table keys;
    struct deadlines expiries;
    __int128 expiry_sum;
};

struct keyspace {
    struct database *databases;
    unsigned database_count;
    struct page_pool *pool;
    struct table flushed[MOST_FLUSHED_TABLES]; /* Keys that wait to be freed. */
    size_t flushed_count;
};

static struct key *key_new(struct slice name, enum form form, const void *payload, size_t length)
{
    struct key *key = memory_allocate(sizeof *key + length + name.length);
    *key = (struct key){.name_length = name.length, .payload_length = length, .form = form};
    if (length) {
        memcpy(key->payload, payload, length);
    }
    if (name.length) {
        memcpy(key->payload + length, name.data, name.length);
    }
    return key;
}

static struct key *key_new_large_string(struct slice name, struct slice value)
{
    struct buffer bytes = {.data = memory_allocate(value.length), .capacity = value.length};
    buffer_append(&bytes, value);
    return key_new(name, FORM_LARGE_STRING, &bytes, sizeof bytes);
}

struct key *key_new_string(struct slice name, struct slice value)
{
    return value.length <= LONGEST_SMALL_STRING
               ? key_new(name, FORM_SMALL_STRING, value.data, value.length)
               : key_new_large_string(name, value);
}

struct key *key_new_stream(struct slice name, struct stream *stream)
{
    return key_new(name, FORM_STREAM, (const void *)&stream, sizeof(struct stream *));
}

struct key *key_copy(const struct key *key, struct slice name)
{
    switch (key_type(key)) {
    case KEY_STREAM:
        return key_new_stream(name, stream_copy(key_stream(key)));
    case KEY_STRING:
        break;
    }
    return key_new_string(name, key_string(key));
}

static struct buffer *large_string(struct key *key)
{
    return (struct buffer *)(void *)key->payload;
}

/* Every value is freed here. */
void key_free(struct key *key)
{
    if (!key) {
        return;
    }
    switch ((enum form)key->form) {
    case FORM_SMALL_STRING:
        break;
    case FORM_LARGE_STRING:
        buffer_free(large_string(key));
        break;
    case FORM_STREAM:
        stream_free(key_stream(key));
        break;
    }
    memory_free(key);
}

struct slice key_name(const struct key *key)
{
    return (struct slice){key->payload + key->payload_length, key->name_length};
}

enum key_type key_type(const struct key *key)
{
    return key->form == FORM_STREAM ? KEY_STREAM : KEY_STRING;
}

const char *key_type_name(enum key_type type)
{
    static const char *const names[] = {[KEY_STRING] = "string", [KEY_STREAM] = "stream"};
    return names[type];
}

struct slice key_string(const struct key *key)
{
    if (key->form == FORM_SMALL_STRING) {
        return (struct slice){key->payload, key->payload_length};
    }
    INVARIANT(key->form == FORM_LARGE_STRING);
    return buffer_slice((const struct buffer *)(const void *)key->payload);
}

struct stream *key_stream(const struct key *key)
{
    INVARIANT(key->form == FORM_STREAM);
    return *(struct stream *const *)(const void *)key->payload;
}

int64_t key_expiry(const struct key *key)
{
    return deadline_is_set(&key->expiry) ? key->expiry.at : NO_EXPIRY;
}

static struct key *key_of(const struct table_node *node)
{
    return node ? CONTAINER_OF(node, struct key, node) : NULL;
}

static struct slice name_of(const struct table_node *node)
{
    return key_name(CONTAINER_OF(node, struct key, node));
}

static struct database empty_database(void)
{
    return (struct database){.keys = table_make(name_of)};
}

static void free_node(void *context, struct table_node *node)
{
    (void)context;
    key_free(key_of(node));
}

static void database_free(struct database database)
{
    deadlines_free(&database.expiries);
    table_clear(&database.keys, free_node, NULL);
}

static struct database *database_at(const struct keyspace *keyspace, unsigned database)
{
    INVARIANT(database < keyspace->database_count);
    return &keyspace->databases[database];
}

struct keyspace *keyspace_new(unsigned database_count)
{
    struct keyspace *keyspace = memory_zeroed(1, sizeof *keyspace);
    keyspace->pool = memory_allocate(sizeof *keyspace->pool);
    page_pool_initialize(keyspace->pool);
    keyspace->databases = memory_zeroed(database_count, sizeof(struct database));
    keyspace->database_count = database_count;
    for (unsigned index = 0; index < database_count; index++) {
        keyspace->databases[index] = empty_database();
    }
    return keyspace;
}

void keyspace_free(struct keyspace *keyspace)
{
    if (!keyspace) {
        return;
    }
    for (unsigned index = 0; index < keyspace->database_count; index++) {
        database_free(keyspace->databases[index]);
    }
    while (keyspace_reap(keyspace)) {
    }
    page_pool_finish(keyspace->pool);
    memory_free(keyspace->pool);
    memory_free(keyspace->databases);
    memory_free(keyspace);
}

unsigned keyspace_database_count(const struct keyspace *keyspace)
{
    return keyspace->database_count;
}

struct page_pool *keyspace_pool(const struct keyspace *keyspace)
{
    return keyspace->pool;
}

bool keyspace_reap(struct keyspace *keyspace)
{
    keyspace->pool->frees_later = true;
    size_t budget = FREED_AT_A_TIME;
    while (keyspace->flushed_count &&
           table_clear_some(&keyspace->flushed[keyspace->flushed_count - 1], &budget, free_node,
                            NULL)) {
        keyspace->flushed_count--;
    }
    return stream_reap(keyspace->pool, FREED_AT_A_TIME) || keyspace->flushed_count;
}

void keyspace_flush(struct keyspace *keyspace, unsigned database)
{
    struct database flushed = *database_at(keyspace, database);
    *database_at(keyspace, database) = empty_database();
    if (keyspace->pool->frees_later && flushed.keys.count > MOST_FLUSHED_AT_ONCE &&
        keyspace->flushed_count < MOST_FLUSHED_TABLES) {
        keyspace->flushed[keyspace->flushed_count++] = flushed.keys;
        flushed.keys = table_make(name_of);
    }
    database_free(flushed);
}

void keyspace_swap(struct keyspace *keyspace, unsigned left, unsigned right)
{
    struct database kept = *database_at(keyspace, left);
    *database_at(keyspace, left) = *database_at(keyspace, right);
    *database_at(keyspace, right) = kept;
}

struct key *keyspace_find(const struct keyspace *keyspace, unsigned database, struct slice name)
{
    return key_of(table_find(&database_at(keyspace, database)->keys, name));
}

void keyspace_set_expiry(struct keyspace *keyspace, unsigned database, struct key *key,
                         int64_t expiry)
{
    struct database *owner = database_at(keyspace, database);
    if (deadline_is_set(&key->expiry)) {
        owner->expiry_sum -= key->expiry.at;
    }
    if (expiry == NO_EXPIRY) {
        deadlines_cancel(&owner->expiries, &key->expiry);
    } else {
        deadlines_set(&owner->expiries, &key->expiry, expiry);
        owner->expiry_sum += expiry;
    }
}

static void link_key(struct keyspace *keyspace, unsigned database, struct key *key, int64_t expiry)
{
    if (key->form == FORM_STREAM) {
        stream_attach(key_stream(key), keyspace->pool);
    }
    table_insert(&database_at(keyspace, database)->keys, &key->node);
    keyspace_set_expiry(keyspace, database, key, expiry);
}

static void unlink_key(struct keyspace *keyspace, unsigned database, struct key *key)
{
    keyspace_set_expiry(keyspace, database, key, NO_EXPIRY);
    table_remove(&database_at(keyspace, database)->keys, &key->node);
}

void keyspace_delete(struct keyspace *keyspace, unsigned database, struct key *key)
{
    unlink_key(keyspace, database, key);
    key_free(key);
}

void keyspace_insert(struct keyspace *keyspace, unsigned database, struct key *key, int64_t expiry)
{
    struct key *old = keyspace_find(keyspace, database, key_name(key));
    if (old) {
        keyspace_delete(keyspace, database, old);
    }
    link_key(keyspace, database, key, expiry);
}

void keyspace_move(struct keyspace *keyspace, unsigned database, struct key *key,
                   unsigned new_database, struct slice new_name)
{
    int64_t expiry = key_expiry(key);
    struct key *moved = key_new(new_name, key->form, key->payload, key->payload_length);
    unlink_key(keyspace, database, key);
    memory_free(key);
    keyspace_insert(keyspace, new_database, moved, expiry);
}

static struct key *replace(struct keyspace *keyspace, unsigned database, struct key *old,
                           struct key *key)
{
    int64_t expiry = key_expiry(old);
    keyspace_delete(keyspace, database, old);
    link_key(keyspace, database, key, expiry);
    return key;
}

static char *writable_string(struct key *key)
{
    return key->form == FORM_SMALL_STRING ? key->payload : large_string(key)->data;
}

struct key *keyspace_set_string(struct keyspace *keyspace, unsigned database, struct key *key,
                                struct slice bytes)
{
    if (key_type(key) == KEY_STRING && key_string(key).length == bytes.length) {
        return keyspace_write_string(keyspace, database, key, 0, bytes);
    }
    return replace(keyspace, database, key, key_new_string(key_name(key), bytes));
}

/* Lengthens a string with zeros. */
static struct key *extend(struct keyspace *keyspace, unsigned database, struct key *key,
                          size_t length)
{
    struct slice old = key_string(key);
    if (length <= LONGEST_SMALL_STRING) {
        char padded[LONGEST_SMALL_STRING] = {0};
        memcpy(padded, old.data, old.length);
        return replace(keyspace, database, key,
                       key_new_string(key_name(key), (struct slice){padded, length}));
    }
    if (key->form == FORM_SMALL_STRING) {
        key = replace(keyspace, database, key, key_new_large_string(key_name(key), old));
    }
    struct buffer *bytes = large_string(key);
    if (length > bytes->capacity) {
        size_t spare = bytes->length / 2;
        bytes->capacity = length + (spare < MOST_SPARE_BYTES ? spare : MOST_SPARE_BYTES);
        bytes->data = memory_resize(bytes->data, bytes->capacity);
    }
    memset(bytes->data + bytes->length, 0, length - bytes->length);
    bytes->length = length;
    return key;
}

struct key *keyspace_write_string(struct keyspace *keyspace, unsigned database, struct key *key,
                                  size_t offset, struct slice bytes)
{
    if (offset + bytes.length > key_string(key).length) {
        key = extend(keyspace, database, key, offset + bytes.length);
    }
    if (bytes.length) {
        memcpy(writable_string(key) + offset, bytes.data, bytes.length);
    }
    return key;
}

struct key *keyspace_random(const struct keyspace *keyspace, unsigned database,
                            struct random *random)
{
    return key_of(table_random(&database_at(keyspace, database)->keys, random));
}

struct key *keyspace_first_to_expire(const struct keyspace *keyspace, unsigned database)
{
    struct deadline *first = deadlines_first(&database_at(keyspace, database)->expiries);
    return first ? CONTAINER_OF(first, struct key, expiry) : NULL;
}

struct database_summary keyspace_summary(const struct keyspace *keyspace, unsigned database)
{
    const struct database *owner = database_at(keyspace, database);
    uint32_t expiring = owner->expiries.count;
    return (struct database_summary){
        .keys = owner->keys.count,
        .expiring = expiring,
        .average_expiry = expiring ? (int64_t)(owner->expiry_sum / expiring) : 0,
    };
}

struct walk {
    key_visitor *visit;
    void *context;
};

static void visit_node(void *context, struct table_node *node)
{
    const struct walk *walk = context;
    walk->visit(walk->context, key_of(node));
}

size_t keyspace_key_count(const struct keyspace *keyspace)
{
    size_t count = 0;
    for (unsigned database = 0; database < keyspace_database_count(keyspace); database++) {
        count += keyspace_summary(keyspace, database).keys;
    }
    return count;
}

void keyspace_each(const struct keyspace *keyspace, unsigned database, key_visitor *visit,
                   void *context)
{
    struct walk walk = {visit, context};
    table_each(&database_at(keyspace, database)->keys, visit_node, &walk);
}

uint64_t keyspace_scan(const struct keyspace *keyspace, unsigned database, uint64_t cursor,
                       key_visitor *visit, void *context)
{
    struct walk walk = {visit, context};
    return table_scan(&database_at(keyspace, database)->keys, cursor, visit_node, &walk);
}
