/* Listpacks: the packed lists of strings and integers in which an RDB holds stream entries. */
#pragma once

#include <stdint.h>

#include "proto/buffer.h"

struct listpack_element {
    struct slice string; /* NULL data for an integer. Borrowed from the listpack. */
    int64_t integer;
};

struct listpack_reader {
    struct slice rest; /* The unread elements, without the end mark. */
    size_t count;      /* Elements read. */
    size_t stated_count;
};

/* False if the size in the header or the end mark is wrong. */
bool listpack_open(struct listpack_reader *reader, struct slice bytes);

/* False at the end, and at an element that is malformed or overruns the listpack. */
bool listpack_next(struct listpack_reader *reader, struct listpack_element *out);

/* Whether every element has been read, and there were as many as the header says. */
bool listpack_is_finished(const struct listpack_reader *reader);

/* Elements in order, with no header, so that two runs of them can be joined. */
struct listpack_run {
    struct buffer bytes;
    size_t count;
};

void listpack_add_integer(struct listpack_run *run, int64_t number);

/* The canonical spelling of an integer is stored as that integer. */
void listpack_add_string(struct listpack_run *run, struct slice string);

/* Replaces the content of `out` with the listpack of `first` and then `second`, and empties both.
 * False if that would exceed the format's 4 GB. */
bool listpack_join(struct listpack_run *first, struct listpack_run *second, struct buffer *out);
