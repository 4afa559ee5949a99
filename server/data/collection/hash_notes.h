/* The expiries of a hash's fields, to and from notes. */
#pragma once

#include "proto/note.h"
#include "server/data/collection/collection.h"

enum {
    MOST_FIELDS_IN_A_NOTE = 128,
    MOST_NAME_BYTES_IN_A_NOTE = 4096, /* A longer name has a note to itself. */
};

typedef void expiry_note_sink(void *context, Weir__Note *note);

/* Gathers fields into notes of a bounded size. All of it is private. */
struct expiry_notes {
    struct slice key;
    expiry_note_sink *sink;
    void *context;
    size_t count;
    size_t name_bytes;
    ProtobufCBinaryData fields[MOST_FIELDS_IN_A_NOTE];
    uint64_t times[MOST_FIELDS_IN_A_NOTE];
    char names[MOST_NAME_BYTES_IN_A_NOTE];
};

void expiry_notes_begin(struct expiry_notes *notes, struct slice key, expiry_note_sink *sink,
                        void *context);
/* Passes over NO_EXPIRY. */
void expiry_notes_add(struct expiry_notes *notes, struct slice name, int64_t expiry);
void expiry_notes_flush(struct expiry_notes *notes);

/* As key_notes_each() and key_note_apply(). */
void hash_notes_each(const struct collection *hash, struct slice key, note_visitor *visit,
                     void *context);
bool hash_note_apply(struct collection **hash, const Weir__Note *note, struct failure *failure);
