/* Moving the entries that a group has given up on to its dead-letter stream, and back. */
#pragma once

#include "proto/failure.h"
#include "server/commands/group/target.h"

/* Adds a pending entry, whose block can be read, to the group's dead-letter stream, and
 * acknowledges it. One that is gone from its stream is only acknowledged. False, with the entry as
 * it was, if the dead-letter stream cannot take it. */
bool send_dead_letter(struct call *call, const struct target *target, struct stream_id id,
                      int64_t deliveries, struct failure *failure);

/* The timed job. */
void send_due_dead_letters(struct call *call, const struct target *target);

void command_xredrive(struct call *call);
