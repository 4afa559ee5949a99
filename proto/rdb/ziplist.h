/* Ziplists: what Redis before 7.0 wrote in the place of listpacks. They are only read. */
#pragma once

#include "proto/rdb/listpack.h"

/* Both are as their namesakes in listpack.h, and listpack_is_finished() serves here too. */
bool ziplist_open(struct listpack_reader *reader, struct slice bytes);
bool ziplist_next(struct listpack_reader *reader, struct listpack_element *out);
