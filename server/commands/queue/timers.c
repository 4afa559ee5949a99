#include "server/commands/queue/timers.h"

#include <inttypes.h>

#include "proto/printable.h"
#include "server/commands/command.h"
#include "server/commands/durability/durability.h"
#include "server/commands/queue/policies.h"
#include "server/commands/queue/retention.h"
#include "server/commands/queue/scheduling.h"
#include "server/commands/replication/replication.h"
#include "server/commands/statistics.h"
#include "server/storage/block_store.h"

void timers_serve(struct call *call, struct key *key)
{
    scheduling_serve(call, key_name(key), key_stream(key));
    policies_serve(call, key);
    retention_serve(call, key_name(key), key_stream(key));
    keyspace_update_alarm(call->keyspace, call->database, key);
}

void timers_update(struct call *call, struct slice name)
{
    keyspace_update_alarm(call->keyspace, call->database,
                          keyspace_find(call->keyspace, call->database, name));
}

void timers_due_by(struct call *call, struct slice name, int64_t due_ms)
{
    keyspace_advance_alarm(call->keyspace, call->database, name, due_ms);
}

bool timers_may_write(const struct call *call, bool grows, struct failure *refusal)
{
    return replication_accepts_writes(call->services->replication, refusal) &&
           durability_admits(call->services->durability,
                             COMMAND_WRITE | (grows ? COMMAND_DENYOOM : 0), refusal);
}

bool timers_may_move_to_disk(const struct call *call, struct failure *refusal)
{
    return replication_accepts_writes(call->services->replication, refusal) &&
           durability_has_disk(call->services->durability, true, refusal);
}

void timers_report(struct call *call, struct slice name, const struct failure *failure)
{
    fail(&call->services->statistics->queues.last_error, "%s: %s", printable(name).text,
         failure->message);
}

struct page_needs timers_needs(const struct call *call, bool may_wait)
{
    struct page_pool *pool = keyspace_pool(call->keyspace);
    uint64_t room =
        pool->cold_count && may_wait ? block_store_fetch_room(call->services->store) : 0;
    return page_needs_begin(pool, room, true);
}

enum timer_blocks timers_get_blocks(const struct page_needs *needs, struct failure *failure)
{
    if (needs->has_failed && page_pool_take_failure(needs->pool, failure)) {
        return TIMER_BLOCKS_FAILED;
    }
    if (!needs->is_missing) {
        return TIMER_BLOCKS_READY;
    }
    size_t count;
    struct page *const *pages = page_needs_list(needs, &count);
    for (size_t index = 0; index < count; index++) {
        struct page *page = pages[index];
        if (!page->bytes && !page->is_wanted && !page->is_damaged) {
            needs->pool->keeper->read_ahead(needs->pool, page);
        }
    }
    return TIMER_BLOCKS_COMING;
}

void timers_describe(struct services *services, struct buffer *out)
{
    const struct queue_statistics *queues = &services->statistics->queues;
    buffer_format(out,
                  "queue_redelivered:%" PRIu64 "\r\n"
                  "queue_dead_lettered:%" PRIu64 "\r\n"
                  "queue_consumers_removed:%" PRIu64 "\r\n"
                  "queue_dead_letter_failures:%" PRIu64 "\r\n"
                  "queue_pending_dropped:%" PRIu64 "\r\n"
                  "queue_last_error:%s\r\n"
                  "queue_schedules_fired:%" PRIu64 "\r\n"
                  "queue_entries_trimmed:%" PRIu64 "\r\n",
                  queues->redelivered, queues->dead_lettered, queues->consumers_removed,
                  queues->dead_letter_failures, queues->pending_dropped, queues->last_error.message,
                  queues->schedules_fired, queues->entries_trimmed);
}
