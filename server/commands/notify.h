/* Keyspace notifications. */
#pragma once

#include "server/commands/call.h"

/* The letters of notify-keyspace-events. */
enum event_class {
    EVENT_GENERIC = 1 << 0,
    EVENT_STRING = 1 << 1,
    EVENT_LIST = 1 << 2,
    EVENT_SET = 1 << 3,
    EVENT_HASH = 1 << 4,
    EVENT_SORTED_SET = 1 << 5,
    EVENT_EXPIRED = 1 << 6,
    EVENT_STREAM = 1 << 7,
};

/* Tells subscribers that `event`, such as "hset", befell a key of the call's database. */
void notify(struct call *call, enum event_class class, const char *event, struct slice name);
