/* What the load generator can send, and how it checks what comes back. */
#pragma once

#include <hiredis/hiredis.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct entry_id {
    uint64_t ms;
    uint64_t sequence;
};

struct client {
    redisContext *connection;
    unsigned number;
    uint64_t random;
    size_t awaited;          /* Replies that have not come yet. */
    size_t unacknowledged;   /* Entries in the XACK that is under way. */
    struct entry_id last_id; /* The newest that this client has seen. */
};

struct workload {
    const char *name;
    /* How many operations one request stands for: an operation is one entry. */
    unsigned operations;
    void (*request)(struct client *client);
    /* Exits if the reply is wrong. It may follow up with another request. */
    void (*check)(struct client *client, const redisReply *reply);
};

/* NULL if there is none of that name. */
const struct workload *workload_find(const char *name);

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
