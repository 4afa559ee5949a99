/* The input describes a log frame by frame, and is given its checksums here. Each frame is a kind,
 * some deviations, a length and a payload. What the survey accepts, the cursor must read, and the
 * audit must find the same runs in it. */
#include "replication/log/audit.h"
#include "replication/log/cursor.h"
#include "tests/unit/memory_disk.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    START = 1000,
    SALT = 7,
    MOST_SEGMENTS = 6,
};

enum deviation {
    SAYS_SYNCED = 1,
    SKIPS_SERIAL = 2,
    REPEATS_SERIAL = 4,
    GOES_BACK = 8,
    IS_UNSOUND = 16,
    IS_TORN = 32,
    STARTS_SEGMENT = 64,
    SKIPS_SEGMENT = 128,
};

static struct buffer *add_segment(struct disk *disk, uint64_t number)
{
    char header[SEGMENT_HEADER_SIZE];
    segment_header_write(&(struct segment_header){1, number, SALT, 128}, header);
    struct file_name name = file_name_numbered(SEGMENT_KIND, 1, number);
    struct buffer *file = memory_disk_bytes(disk, memory_disk_open(disk, name.text, OPEN_NEW));
    buffer_append(file, (struct slice){header, sizeof header});
    return file;
}

static void build(struct disk *disk, struct slice input)
{
    uint64_t number = 1;
    struct buffer *file = add_segment(disk, number);
    struct frame frame = {.offset = START};
    while (input.length >= 3) {
        const uint8_t *prefix = (const uint8_t *)input.data;
        unsigned deviations = prefix[1];
        input = slice_after(input, 3);
        if (deviations & STARTS_SEGMENT && number < MOST_SEGMENTS) {
            number += deviations & SKIPS_SEGMENT ? 2 : 1;
            file = add_segment(disk, number);
        }
        frame.offset = frame_end(&frame);
        frame.offset -= deviations & GOES_BACK && frame.offset > 14 ? 14 : 0;
        frame.synced = deviations & SAYS_SYNCED ? frame.serial : frame.synced;
        frame.serial += !(deviations & REPEATS_SERIAL) + !!(deviations & SKIPS_SERIAL);
        frame.kind = (enum frame_kind)(prefix[0] % 7);
        frame.payload =
            (struct slice){input.data, prefix[2] < input.length ? prefix[2] : input.length};
        input = slice_after(input, frame.payload.length);
        char header[FRAME_HEADER_SIZE];
        frame_write_header(&frame, deviations & IS_UNSOUND ? 0 : SALT, header);
        buffer_append(file, (struct slice){header, sizeof header});
        buffer_append(file, frame.payload);
        file->length -= deviations & IS_TORN ? 5 : 0;
    }
}

static void read_all(const struct log_files *files, struct buffer *out)
{
    struct log_cursor cursor = {0};
    struct failure failure;
    struct slice piece;
    for (uint64_t offset = log_files_start(files); offset < files->end; offset += piece.length) {
        bool read = log_cursor_read(&cursor, files, offset, &piece, &failure);
        INVARIANT(read && piece.length <= files->end - offset);
        buffer_append(out, piece);
    }
    log_cursor_close(&cursor);
}

static void collect(void *runs, uint64_t offset, struct slice run)
{
    (void)offset;
    buffer_append(runs, run);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct disk *disk = memory_disk_new();
    build(disk, (struct slice){(const char *)data, size});
    struct failure failure;
    struct buffer runs = {0};
    struct log_audit audit;
    bool audited = log_audit(disk, 1, (struct log_auditor){NULL, collect, &runs}, &audit, &failure);
    INVARIANT(audited);

    struct survey survey = {.history.count = 1};
    struct buffer log = {0};
    if (survey_log(&survey, disk, 1, 1, &failure)) {
        read_all(&(struct log_files){disk, 1, survey.segments, survey.end}, &log);
        INVARIANT(audit.faults || slice_equal(buffer_slice(&runs), buffer_slice(&log)));
    } else {
        INVARIANT(failure.code == FAILURE_DAMAGE && audit.faults);
    }
    buffer_free(&log);
    buffer_free(&runs);
    survey_free(&survey);
    memory_disk_free(disk);
    return 0;
}
