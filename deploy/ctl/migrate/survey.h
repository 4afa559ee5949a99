/* What stands between a live Redis and Weir. */
#pragma once

#include <cJSON.h>

#include "deploy/ctl/remote.h"

enum {
    USUAL_SURVEY_KEYS = 10000
};

struct survey_limits {
    int64_t keys;      /* To look at in each database. */
    int64_t databases; /* That Weir will have. */
};

/* Prints each thing that it finds, and adds to `report` the lists "obstacles" and "by_hand", and
 * "keys_seen". Returns the number of obstacles. It changes nothing on the server. */
int survey_redis(struct remote *redis, struct survey_limits limits, cJSON *report);
