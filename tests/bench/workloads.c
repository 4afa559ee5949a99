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
    SMALL_STREAMS = 100000,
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

/* SplitMix64: the same seed gives every server the same entries. */
static uint64_t next_random(struct client *client)
{
    uint64_t bits = client->random += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

static void send_command(struct client *client, const char **words, size_t count)
{
    if (redisAppendCommandArgv(client->connection, (int)count, words, NULL) != REDIS_OK) {
        die("cannot queue %s: %s", words[0], client->connection->errstr);
    }
    client->awaited++;
}

static void expect_type(const redisReply *reply, int type)
{
    if (reply->type == REDIS_REPLY_ERROR) {
        die("the server answered: %s", reply->str);
    }
    if (reply->type != type) {
        die("a reply has type %d, not %d", reply->type, type);
    }
}

static void expect_array(const redisReply *reply, size_t count)
{
    expect_type(reply, REDIS_REPLY_ARRAY);
    if (reply->elements != count) {
        die("a reply has %zu elements, not %zu", reply->elements, count);
    }
}

static void expect_newer_id(struct client *client, const redisReply *reply)
{
    expect_type(reply, REDIS_REPLY_STRING);
    char *end = NULL;
    struct entry_id id = {.ms = strtoull(reply->str, &end, 10)};
    bool has_dash = *end == '-';
    if (has_dash) {
        id.sequence = strtoull(end + 1, &end, 10);
    }
    struct entry_id last = client->last_id;
    if (!has_dash || *end != '\0' || id.ms < last.ms ||
        (id.ms == last.ms && id.sequence <= last.sequence)) {
        die("'%s' is not an ID after %" PRIu64 "-%" PRIu64, reply->str, last.ms, last.sequence);
    }
    client->last_id = id;
}

static void expect_entries(struct client *client, const redisReply *reply, size_t count)
{
    expect_array(reply, count);
    for (size_t index = 0; index < count; index++) {
        const redisReply *entry = reply->element[index];
        expect_array(entry, 2);
        expect_newer_id(client, entry->element[0]);
        expect_array(entry->element[1], 2 * (size_t)ENTRY_FIELDS);
    }
}

/* An order event: 126 bytes of names and values on average. */
static void add_order(struct client *client, const char *stream)
{
    static const char *const statuses[] = {"created",   "paid",      "packed",
                                           "delivered", "cancelled", "refunded"};
    uint64_t high = next_random(client);
    uint64_t low = next_random(client);
    char order[40];
    char user[16];
    char amount[16];
    char path[64];
    snprintf(order, sizeof order, "%08x-%04x-4%03x-%04x-%012" PRIx64, (unsigned)(high >> 32),
             (unsigned)(high >> 16) & 0xffff, (unsigned)high & 0xfff, (unsigned)(low >> 48),
             low & 0xffffffffffff);
    snprintf(user, sizeof user, "%u", (unsigned)(next_random(client) % 1000000));
    unsigned cents = (unsigned)(next_random(client) % 100000);
    snprintf(amount, sizeof amount, "%u.%02u", cents / 100, cents % 100);
    snprintf(path, sizeof path, "/api/v2/shops/%u/orders/%u/checkout",
             (unsigned)(next_random(client) % 1000), (unsigned)(next_random(client) % 1000000));
    const char *status = statuses[next_random(client) % COUNT_OF(statuses)];
    const char *words[] = {"XADD",   stream, "*",      "order_id", order,  "user_id", user,
                           "status", status, "amount", amount,     "path", path};
    send_command(client, words, COUNT_OF(words));
}

static void request_add(struct client *client)
{
    add_order(client, STREAM);
}

/* The clients share the turn, so that every stream gets as many entries as any other. */
static void request_spread(struct client *client)
{
    static unsigned turn;
    char stream[24];
    snprintf(stream, sizeof stream, STREAM ":%u", turn++ % SMALL_STREAMS);
    add_order(client, stream);
}

static void check_spread(struct client *client, const redisReply *reply)
{
    client->last_id = (struct entry_id){0};
    expect_newer_id(client, reply);
}

static void request_range(struct client *client)
{
    char start[48];
    char count[16];
    snprintf(start, sizeof start, "(%" PRIu64 "-%" PRIu64, client->last_id.ms,
             client->last_id.sequence);
    snprintf(count, sizeof count, "%d", RANGE_COUNT);
    const char *words[] = {"XRANGE", STREAM, start, "+", "COUNT", count};
    send_command(client, words, COUNT_OF(words));
}

static void check_range(struct client *client, const redisReply *reply)
{
    expect_entries(client, reply, RANGE_COUNT);
}

static void request_group_read(struct client *client)
{
    char consumer[24];
    char count[16];
    snprintf(consumer, sizeof consumer, "worker-%u", client->number);
    snprintf(count, sizeof count, "%d", GROUP_COUNT);
    const char *words[] = {"XREADGROUP", "GROUP",   GROUP,  consumer, "COUNT",
                           count,        "STREAMS", STREAM, ">"};
    send_command(client, words, COUNT_OF(words));
}

static void check_group_read(struct client *client, const redisReply *reply)
{
    if (client->unacknowledged > 0) {
        expect_type(reply, REDIS_REPLY_INTEGER);
        if ((size_t)reply->integer != client->unacknowledged) {
            die("XACK answered %lld, not %zu", reply->integer, client->unacknowledged);
        }
        client->unacknowledged = 0;
        return;
    }
    expect_array(reply, 1);
    expect_array(reply->element[0], 2);
    const redisReply *entries = reply->element[0]->element[1];
    expect_entries(client, entries, GROUP_COUNT);
    const char *words[3 + GROUP_COUNT] = {"XACK", STREAM, GROUP};
    for (size_t index = 0; index < GROUP_COUNT; index++) {
        words[3 + index] = entries->element[index]->element[0]->str;
    }
    send_command(client, words, COUNT_OF(words));
    client->unacknowledged = GROUP_COUNT;
}

/* The readers each go on from their last reply, so they take a pipeline of 1. */
static const struct workload workloads[] = {
    {"xadd", 1, request_add, expect_newer_id},
    {"xadd-spread", 1, request_spread, check_spread},
    {"xrange", RANGE_COUNT, request_range, check_range},
    {"xreadgroup", GROUP_COUNT, request_group_read, check_group_read},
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
