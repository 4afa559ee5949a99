#include "server/commands/durability/recovery.h"

#include <inttypes.h>

#include "proto/logger.h"
#include "server/commands/admin/saving.h"
#include "server/commands/durability/checkpointer.h"
#include "server/commands/durability/dataset.h"
#include "server/commands/durability/state.h"
#include "server/commands/replication/replay.h"

static bool start_from_rdb(struct durability *durability, struct failure *failure)
{
    struct services *services = durability->services;
    struct dataset dataset;
    struct rdb_position position;
    dataset_plan(&dataset, durability);
    bool loaded = dataset_open(&dataset, failure) &&
                  saving_load(services->saving, dataset.keyspace, &position, failure);
    if (loaded) {
        replication_head_at(services->replication, &position, &dataset.head);
    }
    if (!loaded || !dataset_seal(&dataset, failure)) {
        dataset_discard(&dataset);
        return false;
    }
    return dataset_install(&dataset, durability) || fail(failure, "%s", services->failure.message);
}

/* The sync comes first: after a kill, the checkpoint's name may not be durable yet. */
static bool load_checkpoint(struct durability *durability, struct checkpoint_head *head,
                            struct failure *failure)
{
    struct services *services = durability->services;
    struct file file = {0};
    uint64_t family = 0;
    uint64_t size = 0;
    bool loaded = disk_sync(services->disk, failure) &&
                  file_open(&file, services->disk, CHECKPOINT_NAME, OPEN_TO_READ, failure) &&
                  file_size(&file, &size, failure) &&
                  checkpoint_read_head(&file, head, &family, failure) &&
                  checkpoint_read(&file, services->keyspace, durability_limits(services),
                                  &services->store, failure);
    file_close(&file);
    if (!loaded) {
        return false;
    }
    if (head->database >= services->settings->databases) {
        return fail(failure, "the log has database %u selected, but \"databases\" is %" PRId64,
                    head->database, services->settings->databases);
    }
    checkpointer_adopt(durability->checkpointer,
                       (struct current_checkpoint){head->offset, head->segment, size});
    return true;
}

static bool replay_from(struct replication *replication, const struct checkpoint_head *head,
                        struct failure *failure)
{
    replay_restart(replication->replay, head->offset, head->database);
    if (replay_advance(replication->replay, replication_settled(replication), SIZE_MAX, failure)) {
        return true;
    }
    /* A command gives that cause only as text. */
    const struct failure *damage = block_store_damage(replication->services->store);
    if (damage) {
        failure->code = damage->code;
    }
    return false;
}

static struct segments *resume_log(struct durability *durability, struct survey *survey,
                                   struct failure *failure)
{
    struct disk *disk = durability->services->disk;
    struct failure older;
    if (survey->torn) {
        log_warning(
            "Cutting a torn tail, which was never synced, from %s/%s at offset %" PRIu64,
            disk->path,
            file_name_numbered(SEGMENT_KIND, survey->last.generation, survey->last.number).text,
            survey->position);
    }
    if (!survey_older(survey, disk, &older)) {
        if (older.code != FAILURE_DAMAGE) {
            *failure = older;
            return NULL;
        }
        log_warning("%s. The data does not need it, so it and older segments are removed, and a "
                    "replica that is that far behind gets a full sync",
                    older.message);
    }
    return segments_resume(disk, survey, durability_plan(durability), failure);
}

static bool start_from_log(struct durability *durability, uint64_t family, struct failure *failure)
{
    struct services *services = durability->services;
    struct replication *replication = services->replication;
    struct disk *disk = services->disk;
    struct checkpoint_head head;
    if (!load_checkpoint(durability, &head, failure)) {
        return false;
    }
    struct survey survey;
    struct segments *segments = NULL;
    if (generation_survey(disk, &head, &survey, failure) &&
        generation_sweep(disk, (struct sweep){1, UINT64_MAX, head.generation, family}, failure) &&
        disk_remove(disk, NEXT_CHECKPOINT_NAME, failure)) {
        segments = resume_log(durability, &survey, failure);
    }
    survey_free(&survey);
    if (!segments) {
        return false;
    }
    byte_log_restart(&replication->log, survey.end, &survey.history, segments);
    replication->settled = head.committed > survey.committed ? head.committed : survey.committed;
    durability->space_measured_at = survey.end;
    if (!replay_from(replication, &head, failure)) {
        return false;
    }
    log_notice("Loaded the checkpoint at offset %" PRIu64 ", and replayed the log to %" PRIu64,
               head.offset, replication->applied);
    return true;
}

bool recovery_start(struct durability *durability, struct failure *failure)
{
    struct services *services = durability->services;
    if (!services->settings->appendonly) {
        return start_from_rdb(durability, failure);
    }
    struct directory_state state;
    if (!generation_inspect(services->disk, &state, failure)) {
        return false;
    }
    durability->next_generation = state.next_generation;
    if (state.has_checkpoint) {
        return start_from_log(durability, state.family, failure);
    }
    return generation_sweep(services->disk, (struct sweep){1, UINT64_MAX}, failure) &&
           start_from_rdb(durability, failure);
}

bool recovery_reload(struct durability *durability, struct failure *failure)
{
    struct services *services = durability->services;
    struct checkpoint_head head;
    log_warning("Building the data again from the checkpoint and the log");
    dataset_announce(services);
    dataset_drop(services);
    services->keyspace = keyspace_new((unsigned)services->settings->databases);
    if (!load_checkpoint(durability, &head, failure) ||
        !replay_from(services->replication, &head, failure)) {
        return false;
    }
    services->replication->must_reload = false;
    dataset_announce(services);
    return true;
}
