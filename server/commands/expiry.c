#include "server/commands/expiry.h"

#include "server/commands/effects.h"
#include "server/commands/pause.h"
#include "server/commands/replicate.h"
#include "server/commands/replication/replication.h"
#include "server/commands/statistics.h"
#include "server/commands/waiters.h"
#include "server/commands/watches.h"

enum {
    SWEEP_MICROSECONDS = 1000
};

void expiry_delete(struct services *services, unsigned database, struct key *key)
{
    struct slice name = key_name(key);
    struct call call = {.effects = services->effects, .database = database};
    EFFECT(&call, SLICE("DEL"), name);
    watches_key_expired(services->watches, database, name);
    blocking_key_ready(services->blocking, database, name);
    keyspace_delete(services->keyspace, database, key);
    services->statistics->expired_keys++;
}

bool expiry_sweep(struct services *services)
{
    if (replication_is_replica(services->replication) ||
        pause_mode(services->pause) != PAUSE_NONE) {
        return false;
    }
    unsigned count = keyspace_database_count(services->keyspace);
    /* Starting anywhere keeps one busy database from starving the others. */
    unsigned first = (unsigned)random_below(&services->random, count);
    int64_t spent_us = 0;
    for (unsigned step = 0; step < count; step++) {
        unsigned database = (first + step) % count;
        struct key *key = NULL;
        while ((key = keyspace_first_to_expire(services->keyspace, database)) &&
               expiry_has_passed(key, clock_unix_ms(&services->clock))) {
            expiry_delete(services, database, key);
            resp_and_replicate(services, NULL);
            spent_us += clock_advance(&services->clock);
            if (spent_us >= SWEEP_MICROSECONDS) {
                return true;
            }
        }
    }
    return false;
}
