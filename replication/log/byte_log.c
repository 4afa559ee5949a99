#include "replication/log/byte_log.h"

enum {
    /* Enough that a replica which keeps up is fed from memory. */
    MEMORY_BESIDE_DISK = 4 * 1024 * 1024
};

void byte_log_free(struct byte_log *log)
{
    backlog_free(&log->memory);
    if (log->segments) {
        segments_close(log->segments);
        log->segments = NULL;
    }
}

uint64_t byte_log_start(const struct byte_log *log)
{
    uint64_t on_disk = log->segments ? log_files_start(segments_files(log->segments)) : UINT64_MAX;
    return on_disk < log->memory.start ? on_disk : log->memory.start;
}

uint64_t byte_log_written(const struct byte_log *log)
{
    return log->segments ? segments_files(log->segments)->end : log->memory.end;
}

uint64_t byte_log_synced(const struct byte_log *log)
{
    return log->segments ? segments_synced(log->segments) : 0;
}

void byte_log_branch(struct byte_log *log, const struct replication_id *id)
{
    struct era era = {*id, log->memory.end};
    if (log->history.is_private) {
        history_restart(&log->history, era);
    } else {
        history_branch(&log->history, era);
    }
    if (log->segments) {
        segments_note_history(log->segments);
    }
}

void byte_log_set_history(struct byte_log *log, const struct history *history)
{
    log->history = *history;
    if (log->segments) {
        segments_note_history(log->segments);
    }
}

void byte_log_restart(struct byte_log *log, uint64_t offset, const struct history *history,
                      struct segments *segments)
{
    byte_log_free(log);
    backlog_restart(&log->memory, offset);
    log->history = *history;
    log->segments = segments;
}

bool byte_log_read(const struct byte_log *log, struct log_cursor *cursor, uint64_t offset,
                   struct slice *out, struct failure *failure)
{
    if (offset < log->memory.start) {
        return log_cursor_read(cursor, segments_files(log->segments), offset, out, failure);
    }
    if (file_is_open(&cursor->reader.file)) {
        log_cursor_close(cursor);
    }
    *out = backlog_read(&log->memory, offset);
    return true;
}

void byte_log_trim_memory(struct byte_log *log, uint64_t offset)
{
    if (log->segments) {
        uint64_t written = byte_log_written(log);
        uint64_t recent = written > MEMORY_BESIDE_DISK ? written - MEMORY_BESIDE_DISK : 0;
        offset = offset > recent ? offset : recent;
        offset = offset < written ? offset : written;
    }
    backlog_drop_before(&log->memory, offset);
}
