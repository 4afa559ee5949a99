/* A set of strings. A small one is a strip: integers alone are in ascending order, and anything
 * else in the order of arrival, which is what clients see of Redis. A large one is a table. */
#pragma once

#include "server/data/collection/collection.h"

bool set_has(const struct collection *set, struct slice member);

/* Each says whether that changed the set. */
bool set_add(struct collection **set, struct slice member);
bool set_remove(struct collection **set, struct slice member);
