#include "server/commands/replication/wait.h"

#include "proto/memory.h"
#include "server/commands/replication/replicas.h"
#include "server/commands/replication/state.h"
#include "server/commands/suspension.h"

struct wait {
    struct suspension suspension;
    struct list link;
    struct replication *replication;
    uint64_t offset;
    int64_t replicas_wanted;
};

static int64_t replicas_there(const struct wait *wait)
{
    return (int64_t)replicas_count_at(wait->replication->replicas, wait->offset);
}

static bool is_over(const struct wait *wait)
{
    return replicas_there(wait) >= wait->replicas_wanted;
}

static void answer(struct suspension *suspension, struct reply *reply)
{
    reply_integer(reply, replicas_there(CONTAINER_OF(suspension, struct wait, suspension)));
}

static void release(struct suspension *suspension)
{
    struct wait *wait = CONTAINER_OF(suspension, struct wait, suspension);
    list_remove(&wait->link);
    memory_free(wait);
}

void wait_review(struct replication *replication)
{
    LIST_FOR_EACH (item, &replication->waiting) {
        struct wait *wait = CONTAINER_OF(item, struct wait, link);
        if (is_over(wait)) {
            suspension_time_out(&wait->suspension);
        }
    }
}

void command_wait(struct call *call)
{
    static const struct suspension_kind kind = {.time_out = answer, .release = release};
    struct replication *replication = call->services->replication;
    if (replication_is_replica(replication)) {
        call_error(call, "ERR WAIT cannot be used with replica instances. Please also note that "
                         "since Redis 4.0 if a replica is configured to be writable (which is not "
                         "the default) writes to replicas are just local and are not propagated.");
        return;
    }
    /* A full sync since the client's last write may have moved the log's end back. */
    uint64_t written = call->client->write_offset;
    struct wait wait = {.replication = replication,
                        .offset = written < replication->log.end ? written : replication->log.end};
    int64_t timeout_ms = 0;
    if (!call_integer(call, call->arguments[1], NULL, &wait.replicas_wanted) ||
        !call_timeout(call, call->arguments[2], &timeout_ms)) {
        return;
    }
    if (is_over(&wait) || call->in_transaction) {
        answer(&wait.suspension, call->reply);
        return;
    }
    struct wait *kept = memory_allocate(sizeof *kept);
    *kept = wait;
    list_append(&replication->waiting, &kept->link);
    call_suspend(call, &kept->suspension, &kind, timeout_ms);
    replication_ask_for_acknowledgements(replication);
}
