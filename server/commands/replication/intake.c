#include "server/commands/replication/intake.h"

#include <errno.h>
#include <unistd.h>

#include "proto/memory.h"
#include "server/commands/admin/saving.h"
#include "server/commands/waiters.h"
#include "server/commands/watches.h"
#include "server/storage/scratch.h"

struct intake {
    struct services *services;
    int descriptor;
    uint64_t size;
    intake_done *done;
    void *context;
    _Atomic bool cancelled;
    /* The worker's, while it runs. */
    struct rdb_import_options options;
    struct keyspace *keyspace;
    struct rdb_position position;
    bool loaded;
    struct failure failure;
};

struct intake *intake_begin(struct services *services, struct failure *failure)
{
    int descriptor = scratch_open(failure);
    if (descriptor < 0) {
        return NULL;
    }
    struct intake *intake = memory_zeroed(1, sizeof *intake);
    intake->services = services;
    intake->descriptor = descriptor;
    return intake;
}

bool intake_write(struct intake *intake, struct slice bytes, struct failure *failure)
{
    intake->size += bytes.length;
    return scratch_append(intake->descriptor, bytes, failure);
}

uint64_t intake_size(const struct intake *intake)
{
    return intake->size;
}

static void free_keyspace(void *keyspace)
{
    keyspace_free(keyspace);
}

static void intake_free(struct intake *intake)
{
    struct background *background = intake->services->background;
    if (intake->keyspace) {
        background_run(background, free_keyspace, NULL, intake->keyspace);
    }
    scratch_close(background, intake->descriptor);
    memory_free(intake);
}

static void load(void *context)
{
    struct intake *intake = context;
    intake->loaded =
        lseek(intake->descriptor, 0, SEEK_SET) == 0
            ? rdb_import(intake->descriptor, intake->keyspace, &intake->options, &intake->position,
                         &intake->failure)
            : fail(&intake->failure, "cannot read a temporary file: %s", strerror(errno));
}

static void replace_data(struct services *services, struct keyspace *keyspace)
{
    for (unsigned database = 0; database < keyspace_database_count(keyspace); database++) {
        watches_database_changed(services->watches, services->keyspace, database);
        watches_database_changed(services->watches, keyspace, database);
        blocking_database_ready(services->blocking, database);
    }
    keyspace_exchange(services->keyspace, keyspace);
}

static void install(void *context)
{
    struct intake *intake = context;
    if (!intake->cancelled) {
        clock_refresh(&intake->services->clock);
        if (intake->loaded) {
            replace_data(intake->services, intake->keyspace);
        }
        intake->done(intake->context, &intake->position, intake->loaded ? NULL : &intake->failure);
    }
    intake_free(intake);
}

void intake_load(struct intake *intake, intake_done *done, void *context)
{
    struct services *services = intake->services;
    intake->done = done;
    intake->context = context;
    intake->keyspace = keyspace_new(keyspace_database_count(services->keyspace));
    intake->options = saving_import_options(services);
    intake->options.cancelled = &intake->cancelled;
    background_run(services->background, load, install, intake);
}

bool intake_is_loading(const struct intake *intake)
{
    return intake->done != NULL;
}

void intake_cancel(struct intake *intake)
{
    intake->cancelled = true;
    if (!intake_is_loading(intake)) {
        intake_free(intake);
    }
}
