/* Compares one key on two servers, a bounded page at a time. */
#pragma once

#include "deploy/ctl/remote.h"
#include "proto/buffer.h"

struct comparison {
    struct remote sides[2];
    uint64_t entries; /* Of streams, found equal. */
    uint64_t pending;
    struct buffer difference; /* Printable. */
};

/* True if it is the same, or a side has failed. Otherwise `difference` has the first that was
 * found. */
bool compare_key(struct comparison *comparison, struct slice key);
