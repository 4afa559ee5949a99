/* The value of a list key. A small one is a chunk, and a larger one a ring of chunks. Work at
 * either end takes constant time, and an index is reached a chunk at a time from the nearer end.
 *
 * A string that is stored must not be borrowed from the same list. */
#pragma once

#include "server/data/collection/chunk.h"

size_t deque_count(const struct collection *list);

void deque_push(struct collection **list, enum list_end end, struct slice text);

/* There are at least `count` elements. */
void deque_drop(struct collection **list, enum list_end end, size_t count);

/* Before element `index`, which may be the count. */
void deque_insert(struct collection **list, size_t index, struct slice text);
void deque_replace(struct collection **list, size_t index, struct slice text);

/* Removes up to `most` elements that equal `text`, nearest that end first, and says how many. */
size_t deque_remove(struct collection **list, enum list_end end, struct slice text, size_t most);

/* A walk away from one end. It lasts until the list changes. */
struct deque_walk {
    const struct collection *list;
    enum list_end from;
    size_t place; /* Of the chunk that it is in. */
    const char *at;
    const char *limit;
    char digits[NUMBER_TEXT_SIZE];
};

/* Passes over `skipped` elements, which is less than the count. */
void deque_walk_begin(struct deque_walk *walk, const struct collection *list, enum list_end from,
                      size_t skipped);

/* There must be another element. It is borrowed until the next step. */
struct slice deque_walk_next(struct deque_walk *walk);

/* Takes up to `most` steps, for which there are elements, and stops after one that equals `cell`.
 * Returns how many did not. */
size_t deque_walk_find(struct deque_walk *walk, const struct cell *cell, size_t most);
