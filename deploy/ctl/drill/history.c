#include "deploy/ctl/drill/history.h"

#include "proto/memory.h"
#include "proto/number.h"

/* An array's capacity is the least power of two that holds its items. */
static void *make_room(void *items, size_t count, size_t size)
{
    return count & (count - 1) ? items : memory_resize(items, (count ? 2 * count : 1) * size);
}

void history_add_event(struct history *history, struct event event)
{
    history->events = make_room(history->events, history->event_count, sizeof event);
    history->events[history->event_count++] = event;
}

void history_add_reign(struct history *history, struct reign reign)
{
    history->reigns = make_room(history->reigns, history->reign_count, sizeof reign);
    history->reigns[history->reign_count++] = reign;
}

void entries_add(struct entries *entries, struct entry entry)
{
    entries->items = make_room(entries->items, entries->count, sizeof entry);
    entries->items[entries->count++] = entry;
}

void history_free(struct history *history)
{
    memory_free(history->events);
    memory_free(history->reigns);
    for (size_t stream = 0; stream < STREAM_COUNT; stream++) {
        memory_free(history->final[stream].items);
    }
    *history = (struct history){0};
}

const char *stream_name(enum drilled_stream stream)
{
    return stream == STREAM_ORDERS ? "orders" : "ledger";
}

int entry_id_compare(struct entry_id left, struct entry_id right)
{
    if (left.ms != right.ms) {
        return left.ms < right.ms ? -1 : 1;
    }
    return (left.sequence > right.sequence) - (left.sequence < right.sequence);
}

bool entry_id_parse(struct slice text, struct entry_id *out)
{
    const char *dash = memchr(text.data, '-', text.length);
    size_t length = dash ? (size_t)(dash - text.data) : 0;
    return dash && number_parse_unsigned((struct slice){text.data, length}, &out->ms) &&
           number_parse_unsigned(slice_after(text, length + 1), &out->sequence);
}
