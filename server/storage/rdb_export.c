#include "server/storage/rdb_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

#include "proto/memory.h"
#include "server/data/stream/page.h"
#include "server/storage/rdb_value.h"

static void write_number_aux(struct rdb_writer *writer, struct slice name, int64_t number)
{
    char digits[NUMBER_TEXT_SIZE];
    rdb_write_aux(writer, name, (struct slice){digits, number_format(number, digits)});
}

static void write_preamble(struct rdb_writer *writer, const struct rdb_export_options *options)
{
    rdb_write_header(writer);
    rdb_write_aux(writer, SLICE("weir-ver"), SLICE(WEIR_VERSION));
    write_number_aux(writer, SLICE("ctime"), options->now_ms / 1000);
    const struct rdb_position *position = &options->position;
    if (position->replication_id[0]) {
        /* Redis heeds the ID and the offset only beside a database. Where none is selected yet,
         * the stream selects one before it writes, so any will do. */
        write_number_aux(writer, SLICE("repl-stream-db"),
                         position->database < 0 ? 0 : position->database);
        rdb_write_aux(writer, SLICE("repl-id"), slice_of(position->replication_id));
        write_number_aux(writer, SLICE("repl-offset"), (int64_t)position->offset);
    }
}

static void write_key(void *context, struct key *key)
{
    struct rdb_writer *writer = context;
    if (writer->error) {
        return;
    }
    if (key_expiry(key) != NO_EXPIRY) {
        rdb_write_byte(writer, RDB_OPCODE_EXPIRY_MS);
        rdb_write_fixed(writer, 8, key_expiry(key));
    }
    rdb_write_byte(writer, rdb_type_of(key));
    rdb_write_string(writer, key_name(key));
    rdb_write_value(writer, key);
    rdb_write_extras(writer, key);
}

bool rdb_export(int descriptor, const struct keyspace *keyspace,
                const struct rdb_export_options *options, struct failure *failure)
{
    struct rdb_writer writer = rdb_writer_to_descriptor(descriptor, options->compress);
    write_preamble(&writer, options);
    for (unsigned database = 0; database < keyspace_database_count(keyspace); database++) {
        struct database_summary summary = keyspace_summary(keyspace, database);
        if (summary.keys == 0) {
            continue;
        }
        rdb_write_byte(&writer, RDB_OPCODE_SELECT);
        rdb_write_length(&writer, database);
        rdb_write_byte(&writer, RDB_OPCODE_DATABASE_SIZES);
        rdb_write_length(&writer, summary.keys);
        rdb_write_length(&writer, summary.expiring);
        keyspace_each(keyspace, database, write_key, &writer);
    }
    rdb_write_byte(&writer, RDB_OPCODE_END);
    bool written = rdb_writer_finish(&writer, failure);
    if (!written) {
        page_pool_take_failure(keyspace_pool(keyspace), failure);
    }
    rdb_writer_free(&writer);
    return written;
}

/* Closes the descriptor in any case. `good` is the outcome so far, whose cause is kept. */
static bool sync_and_close(int descriptor, bool good, const char *path, struct failure *failure)
{
    if (good && fsync(descriptor) != 0) {
        good = fail(failure, "cannot sync %s: %s", path, strerror(errno));
    }
    if (close(descriptor) != 0 && good) {
        good = fail(failure, "cannot close %s: %s", path, strerror(errno));
    }
    return good;
}

static bool sync_directory_of(const char *path, struct failure *failure)
{
    char *copy = memory_copy_text(slice_of(path));
    const char *directory = dirname(copy);
    int descriptor = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool synced = descriptor >= 0 ? sync_and_close(descriptor, true, directory, failure)
                                  : fail(failure, "cannot open %s: %s", directory, strerror(errno));
    memory_free(copy);
    return synced;
}

bool rdb_save(const char *path, const char *temporary_path, const struct keyspace *keyspace,
              const struct rdb_export_options *options, struct failure *failure)
{
    int descriptor = open(temporary_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (descriptor < 0) {
        return fail(failure, "cannot create %s: %s", temporary_path, strerror(errno));
    }
    bool good = rdb_export(descriptor, keyspace, options, failure);
    good = sync_and_close(descriptor, good, temporary_path, failure);
    if (good && rename(temporary_path, path) != 0) {
        good = fail(failure, "cannot rename %s to %s: %s", temporary_path, path, strerror(errno));
    }
    if (!good && unlink(temporary_path) != 0) {
        fail(failure, "%s; and cannot remove %s: %s", failure->message, temporary_path,
             strerror(errno));
    }
    return good && sync_directory_of(path, failure);
}
