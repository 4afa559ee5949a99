/* The state of a stream that Redis 7.0 cannot express, to and from notes (proto/note.h). */
#pragma once

#include "proto/note.h"
#include "server/data/stream/idmp.h"

struct keyspace;
struct stream;

/* Visits the payloads that restore what an RDB of version 10 leaves out of a stream: none for most
 * streams. Each is about 64 KB at most, plus the longest name in it, and is borrowed for the visit.
 * They are to be applied in order, once the stream and its groups are loaded. */
typedef void note_visitor(void *context, struct slice payload);
void stream_notes_each(const struct stream *stream, struct slice key, note_visitor *visit,
                       void *context);

/* Both refuse, with nothing changed, a payload that is damaged, is newer than this server, or does
 * not fit the data. The first finds the key that the note names; the second ignores that name. */
bool stream_note_apply_in(struct keyspace *keyspace, unsigned database, struct slice payload,
                          struct failure *failure);
bool stream_note_apply(struct stream *stream, struct slice payload, struct failure *failure);

/* Pieces of an idempotency note. The first has the settings and counters, and no records. */
Weir__IdmpNote idmp_note(const struct idmp *idmp);
Weir__IdmpRecord idmp_note_record(const struct idmp_record *record);
