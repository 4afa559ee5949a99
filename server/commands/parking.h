/* How a handler gets the blocks that it needs without stalling the loop:
 *
 *     struct page_needs needs = call_needs(call);
 *     stream_need_entry(stream, id, &needs);
 *     if (!call_has_blocks(call, &needs)) {
 *         return;
 *     }
 *
 * That comes before it replies or changes anything. On a miss the client is parked, a worker reads,
 * and the request is dispatched again. */
#pragma once

#include "server/commands/call.h"
#include "server/data/stream/stream_blocks.h"

struct page_needs call_needs(const struct call *call);

/* False if the client is parked, or has been given an error because a block cannot be read. */
bool call_has_blocks(struct call *call, const struct page_needs *needs);

/* All three steps, for the entries with these IDs. The texts have passed check_ids(). */
bool call_has_entries(struct call *call, const struct stream *stream, const struct stream_id *ids,
                      size_t count);
bool call_has_named_entries(struct call *call, const struct stream *stream, const struct slice *ids,
                            size_t count);

/* For dispatch, after a handler whose reply began at `reply_start`. If it met a block that could
 * not be read, an error replaces the reply; a write may be half done, so the server stops too. */
void call_check_reads(struct call *call, size_t reply_start);

/* Lets go of what was fetched for the client's last request. */
void parking_end(struct client *client);
