#include "replication/log/history.h"

#include <ctype.h>

#include "proto/invariant.h"

struct replication_id replication_id_random(struct random *random)
{
    struct replication_id id = {0};
    for (size_t index = 0; index < REPLICATION_ID_LENGTH; index++) {
        id.text[index] = "0123456789abcdef"[random_below(random, 16)];
    }
    return id;
}

bool replication_id_parse(struct slice text, struct replication_id *out)
{
    if (text.length != REPLICATION_ID_LENGTH) {
        return false;
    }
    for (size_t index = 0; index < text.length; index++) {
        if (!isalnum((unsigned char)text.data[index])) {
            return false;
        }
    }
    *out = (struct replication_id){0};
    memcpy(out->text, text.data, text.length);
    return true;
}

void history_restart(struct history *history, struct era era)
{
    history->eras[0] = era;
    history->count = 1;
    history->is_private = false;
}

void history_branch(struct history *history, struct era era)
{
    INVARIANT(era.start >= history_current(history)->start);
    if (history->count == MOST_ERAS) {
        memmove(history->eras, history->eras + 1, --history->count * sizeof era);
    }
    history->eras[history->count++] = era;
}

bool history_covers(const struct history *history, struct slice id, uint64_t length)
{
    for (size_t index = history->count; index-- > 0;) {
        if (slice_is(id, history->eras[index].id.text)) {
            return index + 1 == history->count || length <= history->eras[index + 1].start;
        }
    }
    return false;
}
