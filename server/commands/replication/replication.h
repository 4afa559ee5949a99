/* This node's role, its log, and the history of that log. */
#pragma once

#include "proto/buffer.h"
#include "server/commands/services.h"

bool replication_is_replica(const struct replication *replication);

/* The lines of INFO's replication section. */
void replication_describe(const struct replication *replication, struct buffer *out);

size_t replication_replica_count(const struct replication *replication);

/* What the log holds in memory. */
size_t replication_memory(const struct replication *replication);
