/* What segments.c, segments_opening.c and segments_dropping.c share. */
#pragma once

#include "replication/log/segment_file.h"
#include "replication/log/segments.h"

enum {
    FIRST_SEGMENT_BYTES = 256 * 1024
};

/* Deferred work. Its fields are the worker's while it is busy. */
struct chore {
    bool busy;
    bool succeeded;
    struct failure failure;
};

struct segments {
    struct log_files files;
    struct open_segment current;
    struct file previous; /* Until its last frame is synced. */
    struct open_segment spare;
    uint64_t position;
    uint64_t serial;
    uint64_t synced_serial;
    uint64_t synced;
    uint64_t sync_count;
    uint64_t committed;     /* As last written. */
    uint64_t tended_serial; /* The serial at the last segments_tend(). */
    uint64_t idle_tendings;
    /* Older ones are never written over: a repair that was cut short may have linked to them. */
    uint64_t first_own_number;
    bool will_reuse; /* The last segments_drop_before() kept a segment to make the next spare of. */
    bool lacks_mark;
    bool lacks_history;
    bool stalled;
    bool preparing_failed;
    bool failed;
    bool closed;
    struct failure failure;

    struct chore syncing;
    struct file files_to_sync[2];
    uint64_t serial_to_sync;
    uint64_t offset_to_sync;
    struct chore preparing;
    struct chore removing;
    struct file_name name_to_remove;
};

/* Keeps the first failure, and returns false. */
bool segments_fail(struct segments *segments, const struct failure *failure);

/* For the end of any deferred work. */
void segments_free_if_closed(struct segments *segments);

/* The spare is the segment after the current one. */
void segments_plan_spare(struct segments *segments, uint64_t size, struct segment_plan plan);
void segments_on_prepared(void *context);
bool segments_want_spare(const struct segments *segments);
void segments_enter_spare(struct segments *segments);

/* These block. */
bool segments_write_frame(struct segments *segments, enum frame_kind kind, struct slice payload,
                          uint64_t committed, struct failure *failure);
bool segments_write_history(struct segments *segments, const struct history *history,
                            struct failure *failure);
bool segments_sync_now(struct segments *segments, struct failure *failure);
