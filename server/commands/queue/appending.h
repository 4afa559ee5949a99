/* The server's own writes to a stream. They work with any call of a primary, a timer's too. */
#pragma once

#include "proto/failure.h"
#include "server/commands/call.h"

/* Does what XADD with an automatic ID does, but for the reply: creates the stream if it is missing
 * or expired, logs, notifies and wakes readers. `pairs` is field, value, ... and must not point
 * into that stream. False, with nothing added, if the key has another type, the stream has no ID
 * left or the entry is too large. Whether there is room is for timers_may_write() to say. */
bool append_own_entry(struct call *call, struct slice name, const struct slice *pairs,
                      size_t pair_count, struct failure *failure);
