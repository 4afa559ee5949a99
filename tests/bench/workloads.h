/* What the load generator can send, and how it checks what comes back. */
#pragma once

#include <hiredis/hiredis.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct bytes {
    char *data;
    size_t length;
    size_t capacity;
};

struct entry_id {
    uint64_t ms;
    uint64_t sequence;
};

struct client {
    struct load *load;
    redisContext *connection;
    unsigned number;
    struct bytes output;
    struct bytes follow_up; /* A request that a check wants sent once this reply has ended. */
    bool is_following_up;
    struct entry_id last_id; /* The newest that this client has seen. */
    size_t awaited;          /* Replies that have not come yet. */
    size_t answered;         /* Of the oldest batch that is under way. */
    size_t batches;          /* That have been answered. */
    int64_t sent_ns;
};

/* A reply, or a part of one. They are checked as hiredis reads them, so that none is allocated. */
struct element {
    int type;
    int depth; /* 0 for the reply itself. */
    int index; /* In the array above. */
    const char *text;
    long long number; /* An integer, or the size of an array or a string. */
};

struct workload {
    const char *name;
    /* How many operations one request stands for: an operation is one entry. */
    unsigned operations;
    /* It has one of these: requests that are made before the clock starts, or else on demand. */
    void (*prepare)(struct bytes *out, uint64_t *random, unsigned key);
    void (*request)(struct client *client);
    /* Exits if the element is wrong. */
    void (*check)(struct client *client, const struct element *element);
};

/* NULL if there is none of that name. */
const struct workload *workload_find(const char *name);

void bytes_add(struct bytes *bytes, const char *data, size_t length);
void add_command(struct bytes *out, const char **words, size_t count);

/* Exits unless it has that type and, unless `number` is negative, that number. */
void expect(const struct element *element, int type, long long number);

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
