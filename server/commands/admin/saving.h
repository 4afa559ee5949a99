/* The RDB file: loading it at start-up, SAVE, BGSAVE and the `save` setting. */
#pragma once

#include "proto/buffer.h"
#include "server/commands/call.h"
#include "server/commands/services.h"
#include "server/storage/background.h"
#include "server/storage/rdb_file.h"

struct saving *saving_new(struct services *services);
void saving_free(struct saving *saving);

/* Loads the file, if there is one, into an empty keyspace. */
bool saving_load(struct saving *saving, struct keyspace *keyspace, struct rdb_position *position,
                 struct failure *failure);

/* What has changed so far does not count toward the `save` setting. */
void saving_forget_changes(struct saving *saving);

/* Writes the file on the loop, in place of any background save. */
bool saving_save_now(struct saving *saving, struct failure *failure);

/* Ends any background save. */
void saving_cancel(struct saving *saving);

/* Starts a background save that is due. Call it between runs. */
void saving_tick(struct saving *saving);

void command_save(struct call *call);
void command_bgsave(struct call *call);
void command_lastsave(struct call *call);

/* The lines of INFO's persistence section. */
void saving_describe(const struct saving *saving, struct buffer *out);

/* For any RDB that is read or written now. */
struct rdb_import_options saving_import_options(const struct services *services);
struct rdb_export_options saving_export_options(const struct services *services);

/* child_start(), counted in the statistics. */
struct child *saving_fork(struct services *services, child_work *work, child_done *done,
                          void *context, struct failure *failure);
