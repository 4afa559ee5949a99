/* CONFIG REWRITE: the least change to the config file that makes it give the current values. */
#pragma once

#include "server/config/values.h"

/* Appends to `out` the new text for `text`, the file at `path`. A NULL path follows no include. */
bool rewrite_text(const struct values *values, const char *path, struct slice text,
                  struct buffer *out, struct failure *failure);

bool rewrite_file(const struct values *values, const char *path, struct failure *failure);
