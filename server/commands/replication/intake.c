#include "server/commands/replication/intake.h"

#include <errno.h>
#include <unistd.h>

#include "proto/memory.h"
#include "server/commands/admin/saving.h"
#include "server/commands/durability/dataset.h"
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
    struct dataset dataset;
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

static void discard(void *context)
{
    struct intake *intake = context;
    dataset_discard(&intake->dataset);
}

static void intake_free(struct intake *intake)
{
    struct background *background = intake->services->background;
    scratch_close(background, intake->descriptor);
    background_run(background, discard, memory_free, intake);
}

static bool load_dataset(struct intake *intake, struct failure *failure)
{
    struct dataset *dataset = &intake->dataset;
    struct rdb_position position;
    if (lseek(intake->descriptor, 0, SEEK_SET) != 0) {
        return fail(failure, "cannot read a temporary file: %s", strerror(errno));
    }
    if (!dataset_open(dataset, failure) ||
        !rdb_import(intake->descriptor, dataset->keyspace, &intake->options, &position, failure)) {
        return false;
    }
    dataset->head.database = position.database < 0 ? 0 : (unsigned)position.database;
    return dataset_seal(dataset, failure);
}

static void load(void *context)
{
    struct intake *intake = context;
    intake->loaded = load_dataset(intake, &intake->failure);
}

static void install(void *context)
{
    struct intake *intake = context;
    struct services *services = intake->services;
    if (!intake->cancelled) {
        clock_refresh(&services->clock);
        if (!intake->loaded) {
            intake->done(intake->context, &intake->failure);
        } else {
            bool installed = dataset_install(&intake->dataset, services->durability);
            intake->done(intake->context, installed ? NULL : &services->failure);
        }
    }
    intake_free(intake);
}

void intake_load(struct intake *intake, const struct checkpoint_head *head, intake_done *done,
                 void *context)
{
    struct services *services = intake->services;
    intake->done = done;
    intake->context = context;
    dataset_plan(&intake->dataset, services->durability);
    intake->dataset.head.offset = head->offset;
    intake->dataset.head.committed = head->committed;
    intake->dataset.head.history = head->history;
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
