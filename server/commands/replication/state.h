/* What the files of this directory share. */
#pragma once

#include "replication/log/backlog.h"
#include "replication/log/history.h"
#include "server/commands/replication/replication.h"

struct replication {
    struct services *services;
    struct backlog log;
    struct history history;
    bool history_is_known; /* False if no primary could continue from it. */
    unsigned database;     /* Selected at the log's end. */
    bool must_select;      /* Some reader may not know `database`. */
    uint64_t changes;
    uint64_t last_change_offset; /* The log's end after the last run that changed anything. */
    bool role_is_due;
    bool acknowledgements_are_due;
    int64_t pinged_ms;

    struct applier *applier;
    struct follower *follower; /* NULL on a primary. */
    struct replicas *replicas;
    struct list waiting; /* The clients in WAIT. */
};

static inline int64_t replication_now_ms(const struct replication *replication)
{
    return clock_monotonic_ms(&replication->services->clock);
}

/* Appends a run, our own or our primary's, that the data already reflects. */
void replication_record(struct replication *replication, struct slice run, size_t changes);

/* What is appended from now on has another ID. Replicas are dropped, and so learn of it. */
void replication_branch(struct replication *replication, const struct replication_id *id);

/* The data has been replaced with that at `position`, which need not name an ID. */
void replication_restart(struct replication *replication, const struct rdb_position *position);
