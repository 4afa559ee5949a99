/* A stream's schedules and retention, to and from notes. */
#pragma once

#include "proto/note.h"
#include "server/data/stream/stream_queue.h"

/* Gives each note, which has no key yet and is borrowed, to `visit`. */
typedef void queue_note_visitor(void *context, Weir__Note *note);

/* All that the stream has. */
void queue_notes_each(const struct stream *stream, queue_note_visitor *visit, void *context);

/* One change. */
void queue_note_retention(struct retention retention, queue_note_visitor *visit, void *context);
void queue_note_added(struct stream_id ticket, const struct slice *pairs, size_t pair_count,
                      queue_note_visitor *visit, void *context);

enum {
    NOTE_MOST_TICKETS = 128
};

void queue_note_removed(const struct stream_id *tickets, size_t count, queue_note_visitor *visit,
                        void *context);

bool retention_note_apply(struct stream *stream, const Weir__RetentionNote *note,
                          struct failure *failure);
bool schedules_note_apply(struct stream *stream, const Weir__SchedulesNote *note,
                          struct failure *failure);
