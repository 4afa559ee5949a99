/* The compact form of a sorted set: for each member in order, its name and its score as items. The
 * functions are those of sorted_set.h. */
#pragma once

#include "server/data/collection/sorted_set.h"
#include "server/data/collection/strip.h"

enum {
    MOST_STRIP_SCORES = 128,
    LONGEST_STRIP_MEMBER = 64,
};

void score_strip_find(const struct strip *strip, struct sorted_spot *spot);

/* The name is not there, and is within the limits. */
void score_strip_insert(struct strip **strip, struct slice name, double score);
void score_strip_remove(struct strip **strip, const struct sorted_spot *spot);

struct rank_span score_strip_between(const struct strip *strip, const struct sorted_cut *low,
                                     const struct sorted_cut *high);
void score_strip_visit(const struct strip *strip, struct rank_span span, bool backwards,
                       element_visitor *visit, void *context);
void score_strip_remove_span(struct strip **strip, struct rank_span span);
