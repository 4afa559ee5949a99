/* The payloads of DUMP and RESTORE: a type, a value, a 2-byte version and a checksum. */
#pragma once

#include "proto/buffer.h"
#include "server/storage/rdb_file.h"

enum rdb_payload_form {
    /* Version 10 unless that would lose state; then a version that only Weir restores. */
    RDB_PAYLOAD_WHOLE,
    /* Version 10 in any case, for a caller that sends the key's notes after it. */
    RDB_PAYLOAD_WITHOUT_NOTES,
};

/* `out` is overwritten, and is for buffer_free() after a success. */
bool rdb_payload_encode(const struct key *key, enum rdb_payload_form form, bool compress,
                        struct buffer *out, struct failure *failure);

/* Whether the version is known and the checksum is right. */
bool rdb_payload_is_intact(struct slice payload);

/* The key that an intact payload holds, in no database; NULL if it cannot be loaded. */
struct key *rdb_payload_decode(struct slice payload, struct slice name,
                               const struct rdb_import_options *options, struct failure *failure);
