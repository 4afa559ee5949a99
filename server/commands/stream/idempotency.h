/* Idempotent XADD. The primary alone decides when records expire, and logs each change as a note.
 */
#pragma once

#include "server/commands/call.h"
#include "server/data/stream/idmp.h"
#include "server/data/stream/stream.h"

/* The stream's own settings, or else the server's. */
struct idmp_settings idempotency_settings(const struct call *call, const struct stream *stream);

/* On a primary, forgets the records that are past their duration and logs that. Call it before
 * reporting on them. */
void idempotency_expire(struct call *call, struct slice key, struct stream *stream);
