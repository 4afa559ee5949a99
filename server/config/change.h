/* CONFIG SET: several settings at once, all or none. */
#pragma once

#include "server/config/config.h"
#include "server/config/values.h"

/* `apply` runs if a setting that takes effect has changed. The failure is the whole error reply. */
bool change_settings(struct values *values, const struct slice *pairs, size_t pair_count,
                     config_apply *apply, void *context, struct failure *failure);
