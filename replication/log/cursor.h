/* Reads the log by offset from its segments. */
#pragma once

#include "replication/log/survey.h"

/* Where a log's bytes are on disk. */
struct log_files {
    struct disk *disk;
    uint64_t generation;
    struct segment_list segments;
    uint64_t end;
    uint64_t damaged_before; /* Nothing below this offset is to be read. */
};

/* The lowest offset that the files hold. */
uint64_t log_files_start(const struct log_files *files);

/* The position in the list of the segment that holds `offset`, or would if the log went on. */
size_t log_files_find(const struct log_files *files, uint64_t offset);

/* All zero is a cursor that holds nothing. */
struct log_cursor {
    /* Private. */
    struct frame_reader reader;
    struct frame frame;
};

void log_cursor_close(struct log_cursor *cursor);

/* Some bytes from `offset`, which is below the end; they are borrowed until the cursor is next
 * used. There are none, and no failure, while a long search goes on: call again. */
bool log_cursor_read(struct log_cursor *cursor, const struct log_files *files, uint64_t offset,
                     struct slice *out, struct failure *failure);
