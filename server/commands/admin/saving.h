/* Writing the RDB file: SAVE, BGSAVE and the `save` setting. */
#pragma once

#include "proto/buffer.h"
#include "server/commands/services.h"

/* The lines of INFO's persistence section. */
void saving_describe(const struct saving *saving, struct buffer *out);
