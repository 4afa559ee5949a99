#include "replication/log/segments.h"

#include <errno.h>

#include "proto/invariant.h"
#include "proto/logger.h"
#include "proto/memory.h"
#include "replication/log/history_codec.h"
#include "replication/log/segment_file.h"

enum {
    FIRST_SEGMENT_BYTES = 256 * 1024,
    PAGE_BYTES = 4096,
    /* Each start-up adds one, however little it writes. */
    MOST_UNNEEDED_SEGMENTS = 4096,
    MOST_KEPT_FOR_REUSE = 8,
    LEAST_IDLE_TENDINGS = 5,
    BYTES_FOR_AN_IDLE_TENDING = 64 * 1024,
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

static bool note_failure(struct segments *segments, const struct failure *failure)
{
    if (!segments->failed) {
        segments->failed = true;
        segments->failure = *failure;
    }
    return false;
}

bool segments_are_syncing(const struct segments *segments)
{
    return segments->syncing.busy;
}

bool segments_are_idle(const struct segments *segments)
{
    return !segments->syncing.busy && !segments->preparing.busy && !segments->removing.busy;
}

static void free_if_closed(struct segments *segments)
{
    if (segments->closed && segments_are_idle(segments)) {
        file_close(&segments->current.file);
        file_close(&segments->previous);
        file_close(&segments->spare.file);
        memory_free(segments->files.segments.items);
        memory_free(segments);
    }
}

void segments_close(struct segments *segments)
{
    segments->closed = true;
    free_if_closed(segments);
}

static void plan_spare(struct segments *segments, uint64_t size, struct segment_plan plan)
{
    segments->spare.header = (struct segment_header){
        .generation = segments->files.generation,
        .number = segments->current.header.number + 1,
        .salt = plan.salt,
        .starts_empty = plan.starts_empty,
        .size = size < plan.most_bytes ? size : plan.most_bytes,
    };
}

static void prepare(void *context)
{
    struct segments *segments = context;
    segments->preparing.succeeded =
        segment_file_create(segments->files.disk, &segments->spare, &segments->preparing.failure);
}

static void on_prepared(void *context)
{
    struct segments *segments = context;
    segments->preparing.busy = false;
    segments->preparing_failed = !segments->preparing.succeeded;
    if (segments->preparing_failed) {
        log_verbose("Cannot prepare a log segment: %s", segments->preparing.failure.message);
    }
    free_if_closed(segments);
}

static bool has_spare(const struct segments *segments)
{
    return !segments->preparing.busy && file_is_open(&segments->spare.file);
}

static bool wants_spare(const struct segments *segments)
{
    return !segments->preparing.busy && !has_spare(segments) && !segments->preparing_failed;
}

/* Frames on their way to the kernel, in as few calls as may be. */
struct batch {
    struct segments *segments;
    uint64_t position;
    uint64_t serial;
    uint64_t committed;
    size_t count;
    size_t size;
    struct slice pieces[MOST_WRITE_PIECES];
    char headers[MOST_WRITE_PIECES / 2][FRAME_HEADER_SIZE];
};

static void batch_begin(struct batch *batch, struct segments *segments, uint64_t committed)
{
    batch->segments = segments;
    batch->position = segments->position;
    batch->serial = segments->serial;
    batch->committed = committed;
    batch->count = batch->size = 0;
}

/* To write a part of a page that is not in its cache, the kernel first reads the old one, while the
 * loop waits. So a write that enters a page of a reused file fills it. */
static void pad_to_page(struct batch *batch)
{
    static const char zeros[PAGE_BYTES];
    const struct segment_header *header = &batch->segments->current.header;
    uint64_t end = batch->position + batch->size;
    size_t in_page = end % PAGE_BYTES;
    if (header->is_reused && in_page && in_page <= batch->size &&
        end - in_page + PAGE_BYTES <= header->size) {
        batch->pieces[batch->count++] = (struct slice){zeros, PAGE_BYTES - in_page};
    }
}

static bool batch_flush(struct batch *batch, struct failure *failure)
{
    pad_to_page(batch);
    bool written = file_write(&batch->segments->current.file, batch->position, batch->pieces,
                              batch->count, failure);
    batch->position += batch->size;
    batch->count = batch->size = 0;
    return written;
}

static bool batch_add(struct batch *batch, enum frame_kind kind, uint64_t offset,
                      struct slice payload, struct failure *failure)
{
    if (batch->count + 3 > MOST_WRITE_PIECES && !batch_flush(batch, failure)) {
        return false;
    }
    struct segments *segments = batch->segments;
    struct frame frame = {kind,   ++batch->serial,  segments->synced_serial,
                          offset, batch->committed, payload};
    char *header = batch->headers[batch->count / 2];
    frame_write_header(&frame, segments->current.header.salt, header);
    batch->pieces[batch->count++] = (struct slice){header, FRAME_HEADER_SIZE};
    batch->pieces[batch->count++] = payload;
    batch->size += FRAME_HEADER_SIZE + payload.length;
    return true;
}

/* Until this succeeds, the next batch starts where this one did. */
static bool batch_end(struct batch *batch, struct failure *failure)
{
    if (!batch_flush(batch, failure)) {
        return false;
    }
    batch->segments->position = batch->position;
    batch->segments->serial = batch->serial;
    batch->segments->committed = batch->committed;
    return true;
}

static bool write_frame(struct segments *segments, enum frame_kind kind, struct slice payload,
                        uint64_t committed, struct failure *failure)
{
    struct batch batch;
    batch_begin(&batch, segments, committed);
    return batch_add(&batch, kind, segments->files.end, payload, failure) &&
           batch_end(&batch, failure);
}

static bool write_history(struct segments *segments, const struct history *history,
                          struct failure *failure)
{
    struct buffer bytes = {0};
    history_encode(history, &bytes);
    segments->lacks_history =
        !write_frame(segments, FRAME_HISTORY, buffer_slice(&bytes), segments->committed, failure);
    segments->lacks_mark = true;
    buffer_free(&bytes);
    return !segments->lacks_history;
}

static bool write_runs(struct segments *segments, const struct log_state *state,
                       struct failure *failure)
{
    struct batch batch;
    batch_begin(&batch, segments, state->committed);
    uint64_t end = state->backlog->end;
    for (uint64_t offset = segments->files.end; offset < end;) {
        struct slice bytes = backlog_read(state->backlog, offset);
        bytes.length = bytes.length < MOST_FRAME_BYTES ? bytes.length : MOST_FRAME_BYTES;
        if (!batch_add(&batch, offset + bytes.length == end ? FRAME_RUNS : FRAME_PART, offset,
                       bytes, failure)) {
            return false;
        }
        offset += bytes.length;
    }
    if (!batch_end(&batch, failure)) {
        return false;
    }
    segments->files.end = end;
    segments->lacks_mark = true;
    return true;
}

static void enter_spare(struct segments *segments)
{
    segments->previous = segments->current.file;
    segments->current = segments->spare;
    segments->spare = (struct open_segment){0};
    segments->position = SEGMENT_HEADER_SIZE;
    segments->lacks_history = true;
    segment_list_add(&segments->files.segments,
                     (struct segment){segments->current.header.number, segments->files.end});
}

static bool leave_segment(struct segments *segments, struct failure *failure)
{
    INVARIANT(has_spare(segments) && !file_is_open(&segments->previous));
    if (!write_frame(segments, FRAME_NEXT, SLICE(""), segments->committed, failure)) {
        return false;
    }
    enter_spare(segments);
    return true;
}

/* With no spare ready, a segment simply grows. */
static bool should_leave(const struct segments *segments, uint64_t unwritten)
{
    uint64_t needed = unwritten + unwritten / 512 + 4 * (uint64_t)FRAME_HEADER_SIZE;
    return segments->position + needed > segments->current.header.size && has_spare(segments) &&
           !file_is_open(&segments->previous);
}

static void note_write(struct segments *segments, bool written, const struct failure *failure)
{
    bool stalled = !written && (failure->code == ENOSPC || failure->code == EDQUOT);
    if (stalled && !segments->stalled) {
        log_warning("The log must wait for space: %s", failure->message);
    }
    segments->stalled = stalled;
    if (!written && !stalled) {
        note_failure(segments, failure);
    }
}

void segments_write(struct segments *segments, const struct log_state *state)
{
    uint64_t unwritten = state->backlog->end - segments->files.end;
    if (segments->failed) {
        return;
    }
    if (unwritten || segments->lacks_history) {
        struct failure failure;
        note_write(
            segments,
            (!should_leave(segments, unwritten) || leave_segment(segments, &failure)) &&
                (!segments->lacks_history || write_history(segments, state->history, &failure)) &&
                (!unwritten || write_runs(segments, state, &failure)),
            &failure);
    }
    if (file_is_open(&segments->previous)) {
        segments_sync(segments);
    }
    bool will_reuse = segments->will_reuse;
    segments->will_reuse = false;
    if (wants_spare(segments) && !will_reuse) {
        plan_spare(segments, 2 * segments->current.header.size, state->plan);
        segments->preparing.busy = true;
        disk_defer(segments->files.disk, prepare, on_prepared, segments);
    }
}

static void write_mark(struct segments *segments, uint64_t committed)
{
    struct failure failure;
    bool written = write_frame(segments, FRAME_MARK, SLICE(""), committed, &failure);
    segments->lacks_mark = !written;
    if (!written && failure.code != ENOSPC && failure.code != EDQUOT) {
        note_failure(segments, &failure);
    }
}

void segments_tend(struct segments *segments, const struct log_state *state)
{
    bool idle = segments->serial == segments->tended_serial;
    bool due = segments->lacks_mark || state->committed > segments->committed;
    if (idle && due && segments->serial == segments->synced_serial && !segments->failed &&
        !segments->stalled) {
        write_mark(segments, state->committed);
    }
    segments->idle_tendings = idle ? segments->idle_tendings + 1 : 0;
    segments->tended_serial = segments->serial;
    segments->preparing_failed = false;
}

static void plan_sync(struct segments *segments)
{
    segments->files_to_sync[0] = segments->previous;
    segments->files_to_sync[1] = segments->current.file;
    segments->serial_to_sync = segments->serial;
    segments->offset_to_sync = segments->files.end;
}

static void sync_files(void *context)
{
    struct segments *segments = context;
    struct file *files = segments->files_to_sync;
    struct failure *failure = &segments->syncing.failure;
    segments->syncing.succeeded = (!file_is_open(&files[0]) || file_sync(&files[0], failure)) &&
                                  file_sync(&files[1], failure);
}

static bool finish_sync(struct segments *segments)
{
    if (!segments->syncing.succeeded) {
        return note_failure(segments, &segments->syncing.failure);
    }
    segments->synced_serial = segments->serial_to_sync;
    segments->synced = segments->offset_to_sync;
    segments->sync_count++;
    if (file_is_open(&segments->files_to_sync[0])) {
        file_close(&segments->previous);
    }
    return true;
}

static void on_synced(void *context)
{
    struct segments *segments = context;
    segments->syncing.busy = false;
    finish_sync(segments);
    free_if_closed(segments);
}

void segments_sync(struct segments *segments)
{
    if (!segments->syncing.busy && !segments->failed &&
        segments->synced_serial < segments->serial) {
        plan_sync(segments);
        segments->syncing.busy = true;
        disk_defer(segments->files.disk, sync_files, on_synced, segments);
    }
}

static bool sync_now(struct segments *segments, struct failure *failure)
{
    INVARIANT(!segments->syncing.busy);
    plan_sync(segments);
    sync_files(segments);
    *failure = segments->syncing.failure;
    return finish_sync(segments);
}

bool segments_finish(struct segments *segments, const struct log_state *state)
{
    struct failure failure = segments->failure;
    INVARIANT(segments_are_idle(segments));
    bool finished =
        !segments->failed &&
        (!segments->lacks_history || write_history(segments, state->history, &failure)) &&
        (state->backlog->end == segments->files.end || write_runs(segments, state, &failure)) &&
        sync_now(segments, &failure) &&
        write_frame(segments, FRAME_MARK, SLICE(""), state->committed, &failure) &&
        sync_now(segments, &failure);
    return finished || note_failure(segments, &failure);
}

static bool make_spare_now(struct segments *segments, struct segment_plan plan,
                           struct failure *failure)
{
    if (has_spare(segments)) {
        return true;
    }
    plan_spare(segments, FIRST_SEGMENT_BYTES, plan);
    return segment_file_create(segments->files.disk, &segments->spare, failure);
}

bool segments_cut(struct segments *segments, const struct log_state *state)
{
    struct log_files *files = &segments->files;
    struct failure failure = segments->failure;
    uint64_t offset = state->backlog->end;
    INVARIANT(segments_are_idle(segments) && offset >= segments->committed);
    segments->lacks_history = true;
    if (offset >= files->end) {
        return true;
    }
    if (segments->failed || !sync_now(segments, &failure) ||
        !make_spare_now(segments, state->plan, &failure) ||
        !write_frame(segments, FRAME_NEXT, SLICE(""), segments->committed, &failure)) {
        return note_failure(segments, &failure);
    }
    files->end = offset;
    files->damaged_before = files->damaged_before < offset ? files->damaged_before : offset;
    enter_spare(segments);
    return (write_history(segments, state->history, &failure) && sync_now(segments, &failure)) ||
           note_failure(segments, &failure);
}

static struct segments *or_free(struct segments *segments, bool made)
{
    if (!made) {
        segments_close(segments);
    }
    return made ? segments : NULL;
}

struct segments *segments_create(struct disk *disk, uint64_t generation, uint64_t offset,
                                 const struct history *history, struct segment_plan plan,
                                 struct failure *failure)
{
    struct segments *segments = memory_zeroed(1, sizeof *segments);
    segments->files = (struct log_files){.disk = disk, .generation = generation, .end = offset};
    plan_spare(segments, FIRST_SEGMENT_BYTES, plan);
    if (!segment_file_create(disk, &segments->spare, failure)) {
        return or_free(segments, false);
    }
    enter_spare(segments);
    return or_free(segments,
                   write_history(segments, history, failure) && sync_now(segments, failure));
}

/* After a kill, what the survey read may be only in the kernel's cache. Segments beyond the tail
 * must be gone for good before the tail can lead to a new one. */
static bool settle_files(const struct log_files *files, struct failure *failure)
{
    const struct segment_list *list = &files->segments;
    struct listing listing;
    bool settled = disk_list(files->disk, &listing, failure);
    for (size_t index = 0; settled && index < listing.count; index++) {
        const char *name = listing.names[index].text;
        uint64_t generation = 0;
        uint64_t number = 0;
        uint64_t last = list->items[list->count - 1].number;
        struct file file = {0};
        if (!file_name_parse(name, SEGMENT_KIND, &generation, &number) ||
            generation != files->generation) {
            continue;
        }
        if (number < list->items[0].number || number > last) {
            settled = disk_remove(files->disk, name, failure);
        } else if (number + 1 >= last) { /* A segment is left only once the one before is synced. */
            settled = file_open(&file, files->disk, name, OPEN_TO_WRITE, failure) &&
                      file_sync(&file, failure);
        }
        file_close(&file);
    }
    memory_free(listing.names);
    return settled && disk_sync(files->disk, failure);
}

/* A torn write may have grown the tail until it took the space that a new segment needs. */
static bool shrink_tail(struct segments *segments, struct failure *failure)
{
    const struct open_segment *tail = &segments->current;
    uint64_t needed = segments->position + FRAME_HEADER_SIZE;
    uint64_t kept = needed > tail->header.size ? needed : tail->header.size;
    uint64_t size = 0;
    return file_size(&tail->file, &size, failure) &&
           (size <= kept || file_resize(&tail->file, kept, failure));
}

/* Sound frames may lie beyond a torn one, and must never be taken for the successors of new ones.
 * So the tail gets one frame more, which leads away from them. */
static bool leave_tail(struct segments *segments, const struct history *history,
                       struct failure *failure)
{
    struct file *tail = &segments->current.file;
    if (!shrink_tail(segments, failure) ||
        !segment_file_create(segments->files.disk, &segments->spare, failure) ||
        !write_frame(segments, FRAME_NEXT, SLICE(""), segments->committed, failure) ||
        !sync_now(segments, failure) || !file_resize(tail, segments->position, failure)) {
        return false;
    }
    enter_spare(segments);
    return write_history(segments, history, failure) && sync_now(segments, failure);
}

struct segments *segments_resume(struct disk *disk, struct survey *survey, struct segment_plan plan,
                                 struct failure *failure)
{
    struct segments *segments = memory_zeroed(1, sizeof *segments);
    const struct segment_header *last = &survey->last;
    segments->files = (struct log_files){disk, last->generation, survey->segments, survey->end};
    survey->segments = (struct segment_list){0};
    segments->current.header = *last;
    segments->first_own_number = last->number + 1;
    segments->position = survey->position;
    segments->serial = segments->synced_serial = survey->serial;
    segments->committed = survey->committed;
    plan_spare(segments, FIRST_SEGMENT_BYTES, plan);
    struct file_name name = file_name_numbered(SEGMENT_KIND, last->generation, last->number);
    return or_free(
        segments, settle_files(&segments->files, failure) &&
                      file_open(&segments->current.file, disk, name.text, OPEN_TO_WRITE, failure) &&
                      leave_tail(segments, &survey->history, failure));
}

/* One at a time, each durably, so that a gap among the segments is always damage. */
static void remove_oldest(void *context)
{
    struct segments *segments = context;
    struct failure *failure = &segments->removing.failure;
    segments->removing.succeeded =
        disk_remove(segments->files.disk, segments->name_to_remove.text, failure) &&
        disk_sync(segments->files.disk, failure);
}

static void on_removed(void *context)
{
    struct segments *segments = context;
    segments->removing.busy = false;
    if (!segments->removing.succeeded) {
        note_failure(segments, &segments->removing.failure);
    }
    free_if_closed(segments);
}

static void reuse_oldest(void *context)
{
    struct segments *segments = context;
    struct disk *disk = segments->files.disk;
    segments->removing.succeeded = segment_file_reassign(
        disk, segments->name_to_remove.text, &segments->spare.header, &segments->removing.failure);
    segments->preparing.failure = segments->removing.failure;
    segments->preparing.succeeded =
        segments->removing.succeeded &&
        segment_file_create(disk, &segments->spare, &segments->preparing.failure);
}

static void on_reused(void *context)
{
    on_removed(context);
    on_prepared(context);
}

static bool is_unneeded(const struct segment_list *list, size_t index, uint64_t needed,
                        uint64_t offset)
{
    return index + 1 < list->count && list->items[index].number < needed &&
           list->items[index + 1].start <= offset;
}

/* Removing a large file can hold up the disk's other work for tens of milliseconds, so the larger
 * the segments, the longer a pause must be to count as the end of a load. */
static bool is_busy(const struct segments *segments)
{
    return segments->idle_tendings <
           LEAST_IDLE_TENDINGS + segments->current.header.size / BYTES_FOR_AN_IDLE_TENDING;
}

void segments_drop_before(struct segments *segments, uint64_t needed, uint64_t offset,
                          const struct segment_plan *reuse)
{
    struct segment_list *list = &segments->files.segments;
    if (segments->removing.busy || segments->failed || list->items[0].number >= needed) {
        return;
    }
    bool crowded = needed - list->items[0].number > MOST_UNNEEDED_SEGMENTS;
    if (!crowded && !is_unneeded(list, 0, needed, offset)) {
        return;
    }
    bool may_reuse = reuse && list->items[0].number >= segments->first_own_number;
    bool reuses = may_reuse && wants_spare(segments);
    segments->will_reuse = may_reuse && !crowded && is_busy(segments) &&
                           !is_unneeded(list, MOST_KEPT_FOR_REUSE, needed, offset);
    if (segments->will_reuse && !reuses) {
        return;
    }
    segments->name_to_remove =
        file_name_numbered(SEGMENT_KIND, segments->files.generation, list->items[0].number);
    memmove(list->items, list->items + 1, --list->count * sizeof *list->items);
    segments->removing.busy = true;
    if (reuses) {
        plan_spare(segments, 2 * segments->current.header.size, *reuse);
        segments->preparing.busy = true;
    }
    disk_defer(segments->files.disk, reuses ? reuse_oldest : remove_oldest,
               reuses ? on_reused : on_removed, segments);
}

void segments_distrust(struct segments *segments, uint64_t offset)
{
    struct log_files *files = &segments->files;
    size_t next = log_files_find(files, offset) + 1;
    files->damaged_before =
        next < files->segments.count ? files->segments.items[next].start : files->end;
}

const struct log_files *segments_files(const struct segments *segments)
{
    return &segments->files;
}

uint64_t segments_synced(const struct segments *segments)
{
    return segments->synced;
}

const struct failure *segments_failure(const struct segments *segments)
{
    return segments->failed ? &segments->failure : NULL;
}

bool segments_are_stalled(const struct segments *segments)
{
    return segments->stalled;
}

uint64_t segments_room(const struct segments *segments)
{
    uint64_t size = segments->current.header.size;
    return (size > segments->position ? size - segments->position : 0) +
           (has_spare(segments) ? segments->spare.header.size : 0);
}

void segments_note_history(struct segments *segments)
{
    segments->lacks_history = true;
}

uint64_t segments_sync_count(const struct segments *segments)
{
    return segments->sync_count;
}

uint64_t segments_serial(const struct segments *segments)
{
    return segments->serial;
}

uint64_t segments_synced_serial(const struct segments *segments)
{
    return segments->synced_serial;
}
