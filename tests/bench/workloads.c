#include "tests/bench/workloads.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STREAM "orders"
#define GROUP "workers"
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum {
    ENTRY_FIELDS = 5,
    RANGE_COUNT = 1000,
    GROUP_COUNT = 100,
    VALUE_BYTES = 32,
};

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("weir-load: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

void bytes_add(struct bytes *bytes, const char *data, size_t length)
{
    if (bytes->length + length > bytes->capacity) {
        bytes->capacity = 2 * (bytes->length + length);
        char *larger = realloc(bytes->data, bytes->capacity);
        if (!larger) {
            die("out of memory");
        }
        bytes->data = larger;
    }
    memcpy(bytes->data + bytes->length, data, length);
    bytes->length += length;
}

void add_command(struct bytes *out, const char **words, size_t count)
{
    char *encoded = NULL;
    long long length = redisFormatCommandArgv(&encoded, (int)count, words, NULL);
    if (length < 0) {
        die("cannot encode %s", words[0]);
    }
    bytes_add(out, encoded, (size_t)length);
    redisFreeCommand(encoded);
}

/* SplitMix64: the same seed gives every server the same entries. */
static uint64_t next_random(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

void expect(const struct element *element, int type, long long number)
{
    if (element->type != type) {
        die("a reply has type %d, not %d", element->type, type);
    }
    if (number >= 0 && element->number != number) {
        die("a reply has a size or value of %lld, not %lld", element->number, number);
    }
}

static uint64_t take_digits(const char **at, const char *end)
{
    uint64_t number = 0;
    for (; *at < end && **at >= '0' && **at <= '9'; ++*at) {
        number = number * 10 + (uint64_t)(**at - '0');
    }
    return number;
}

static void expect_newer_id(struct client *client, const struct element *element)
{
    expect(element, REDIS_REPLY_STRING, -1);
    const char *at = element->text;
    const char *end = at + element->number;
    struct entry_id id = {.ms = take_digits(&at, end)};
    bool has_dash = at < end && *at++ == '-';
    id.sequence = take_digits(&at, end);
    struct entry_id last = client->last_id;
    if (!has_dash || at != end || id.ms < last.ms ||
        (id.ms == last.ms && id.sequence <= last.sequence)) {
        die("'%.*s' is not an ID after %" PRIu64 "-%" PRIu64, (int)element->number, element->text,
            last.ms, last.sequence);
    }
    client->last_id = id;
}

/* `depth` counts from the list of entries. True at an entry's ID. */
static bool expect_entries(struct client *client, const struct element *element, int depth,
                           int count)
{
    if (depth == 2 && element->index == 0) {
        expect_newer_id(client, element);
        return true;
    }
    const int sizes[] = {count, 2, 2 * ENTRY_FIELDS, -1};
    expect(element, depth < 3 ? REDIS_REPLY_ARRAY : REDIS_REPLY_STRING, sizes[depth]);
    return false;
}

/* An order event: 126 bytes of names and values on average. */
static void add_order(struct bytes *out, uint64_t *random, const char *stream)
{
    static const char *const statuses[] = {"created",   "paid",      "packed",
                                           "delivered", "cancelled", "refunded"};
    uint64_t high = next_random(random);
    uint64_t low = next_random(random);
    char order[40];
    char user[16];
    char amount[16];
    char path[64];
    snprintf(order, sizeof order, "%08x-%04x-4%03x-%04x-%012" PRIx64, (unsigned)(high >> 32),
             (unsigned)(high >> 16) & 0xffff, (unsigned)high & 0xfff, (unsigned)(low >> 48),
             low & 0xffffffffffff);
    snprintf(user, sizeof user, "%u", (unsigned)(next_random(random) % 1000000));
    unsigned cents = (unsigned)(next_random(random) % 100000);
    snprintf(amount, sizeof amount, "%u.%02u", cents / 100, cents % 100);
    snprintf(path, sizeof path, "/api/v2/shops/%u/orders/%u/checkout",
             (unsigned)(next_random(random) % 1000), (unsigned)(next_random(random) % 1000000));
    const char *status = statuses[next_random(random) % COUNT_OF(statuses)];
    const char *words[] = {"XADD",   stream, "*",      "order_id", order,  "user_id", user,
                           "status", status, "amount", amount,     "path", path};
    add_command(out, words, COUNT_OF(words));
}

static void prepare_add(struct bytes *out, uint64_t *random, unsigned key)
{
    (void)key;
    add_order(out, random, STREAM);
}

static void prepare_spread(struct bytes *out, uint64_t *random, unsigned key)
{
    char stream[24];
    snprintf(stream, sizeof stream, STREAM ":%u", key);
    add_order(out, random, stream);
}

static void check_spread(struct client *client, const struct element *element)
{
    client->last_id = (struct entry_id){0};
    expect_newer_id(client, element);
}

static void prepare_string(struct bytes *out, uint64_t *random, unsigned key, size_t count)
{
    char name[24];
    char value[VALUE_BYTES + 1];
    uint64_t half = next_random(random);
    snprintf(name, sizeof name, "session:%u", key);
    snprintf(value, sizeof value, "%016" PRIx64 "%016" PRIx64, half, next_random(random));
    add_command(out, (const char *[]){count == 2 ? "GET" : "SET", name, value}, count);
}

static void prepare_set(struct bytes *out, uint64_t *random, unsigned key)
{
    prepare_string(out, random, key, 3);
}

static void check_set(struct client *client, const struct element *element)
{
    (void)client;
    expect(element, REDIS_REPLY_STATUS, 2);
}

static void prepare_get(struct bytes *out, uint64_t *random, unsigned key)
{
    prepare_string(out, random, key, 2);
}

static void check_get(struct client *client, const struct element *element)
{
    (void)client;
    expect(element, REDIS_REPLY_STRING, VALUE_BYTES);
}

static void request_range(struct client *client)
{
    char start[48];
    char count[16];
    snprintf(start, sizeof start, "(%" PRIu64 "-%" PRIu64, client->last_id.ms,
             client->last_id.sequence);
    snprintf(count, sizeof count, "%d", RANGE_COUNT);
    const char *words[] = {"XRANGE", STREAM, start, "+", "COUNT", count};
    add_command(&client->output, words, COUNT_OF(words));
}

static void check_range(struct client *client, const struct element *element)
{
    expect_entries(client, element, element->depth, RANGE_COUNT);
}

static void request_group_read(struct client *client)
{
    char consumer[24];
    char count[16];
    snprintf(consumer, sizeof consumer, "worker-%u", client->number);
    snprintf(count, sizeof count, "%d", GROUP_COUNT);
    const char *words[] = {"XREADGROUP", "GROUP",   GROUP,  consumer, "COUNT",
                           count,        "STREAMS", STREAM, ">"};
    add_command(&client->output, words, COUNT_OF(words));
}

/* True at an entry's ID. */
static bool expect_group_read(struct client *client, const struct element *element)
{
    if (element->depth < 2) {
        expect(element, REDIS_REPLY_ARRAY, element->depth + 1);
    } else if (element->depth == 2 && element->index == 0) {
        expect(element, REDIS_REPLY_STRING, sizeof STREAM - 1);
    } else {
        return expect_entries(client, element, element->depth - 2, GROUP_COUNT);
    }
    return false;
}

static void check_group_read(struct client *client, const struct element *element)
{
    expect_group_read(client, element);
}

/* The XACK is put together as the IDs come, and is sent once the reply has ended. */
static void check_consumed(struct client *client, const struct element *element)
{
    struct bytes *next = &client->follow_up;
    if (client->is_following_up) {
        expect(element, REDIS_REPLY_INTEGER, GROUP_COUNT);
    } else if (expect_group_read(client, element)) {
        char header[] = {'$', (char)('0' + element->number / 10),
                         (char)('0' + element->number % 10), '\r', '\n'};
        bytes_add(next, header, sizeof header);
        bytes_add(next, element->text, (size_t)element->number);
        bytes_add(next, "\r\n", 2);
    } else if (element->depth == 0) {
        char start[64];
        int length =
            snprintf(start, sizeof start, "*%d\r\n$4\r\nXACK\r\n$%zu\r\n%s\r\n$%zu\r\n%s\r\n",
                     3 + GROUP_COUNT, strlen(STREAM), STREAM, strlen(GROUP), GROUP);
        bytes_add(next, start, (size_t)length);
    }
}

/* The readers each go on from their last reply, so they take a pipeline of 1 and no rate. */
static const struct workload workloads[] = {
    {"xadd", 1, prepare_add, NULL, expect_newer_id},
    {"xadd-spread", 1, prepare_spread, NULL, check_spread},
    {"set", 1, prepare_set, NULL, check_set},
    {"get", 1, prepare_get, NULL, check_get},
    {"xrange", RANGE_COUNT, NULL, request_range, check_range},
    {"xreadgroup", GROUP_COUNT, NULL, request_group_read, check_group_read},
    {"consume", GROUP_COUNT, NULL, request_group_read, check_consumed},
};

const struct workload *workload_find(const char *name)
{
    for (size_t index = 0; index < COUNT_OF(workloads); index++) {
        if (strcmp(workloads[index].name, name) == 0) {
            return &workloads[index];
        }
    }
    return NULL;
}
