/* What a stream does by itself when its alarm rings. Only a primary that is not paused acts.
 *
 * A timer's call has no client, command or reply, and its effects are one run. Each part does a
 * bounded share of what is due. One that cannot go on must move its own time on, or the loop spins.
 */
#pragma once

#include "proto/failure.h"
#include "server/commands/call.h"
#include "server/data/keyspace.h"
#include "server/data/stream/stream_blocks.h"

enum {
    TIMER_RETRY_MS = 250,   /* After a refusal or a failure. */
    TIMER_READ_WAIT_MS = 5, /* For a block that a worker is reading. */
};

void timers_serve(struct call *call, struct key *key);

/* For whatever may have made something in a stream due sooner, from the log too. The first works
 * the alarm out afresh. The second is cheaper, for a caller that knows the new time. */
void timers_update(struct call *call, struct slice name);
void timers_due_by(struct call *call, struct slice name, int64_t due_ms);

/* Whether a client's write would be admitted now: one that adds data if `grows`. */
bool timers_may_write(const struct call *call, bool grows, struct failure *refusal);

/* The same for data that moves from RAM into a stream. `maxmemory` does not stop that, or a server
 * that is full of schedules would stay so. */
bool timers_may_move_to_disk(const struct call *call, struct failure *refusal);

/* Keeps why a timer could not act on a key, for INFO. */
void timers_report(struct call *call, struct slice name, const struct failure *failure);

/* As parking.h is for commands. With `may_wait`, a block that is only on disk is asked of a worker.
 * The cache need not keep it, so the next try should go without, and read in place. */
enum timer_blocks {
    TIMER_BLOCKS_READY,
    TIMER_BLOCKS_COMING,
    TIMER_BLOCKS_FAILED,
};

struct page_needs timers_needs(const struct call *call, bool may_wait);
enum timer_blocks timers_get_blocks(const struct page_needs *needs, struct failure *failure);

/* INFO's lines. */
void timers_describe(struct services *services, struct buffer *out);
