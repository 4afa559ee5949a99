/* Following the primary that `replicaof` names: keeps a link to it, and applies what comes. */
#pragma once

#include "server/commands/replication/replication.h"

enum follower_state {
    FOLLOWER_WAITING,
    FOLLOWER_CONNECTING,
    FOLLOWER_HANDSHAKE,
    FOLLOWER_SYNCING,
    FOLLOWER_CONNECTED,
};

struct follower *follower_new(struct replication *replication);

/* Closes the link and abandons any full sync. Only follower_tick() would start another. */
void follower_stop(struct follower *follower);
void follower_free(struct follower *follower);

enum follower_state follower_state(const struct follower *follower);

size_t follower_receive(struct follower *follower, struct slice input);

/* Does nothing unless `client` is the link. */
void follower_forget(struct follower *follower, const struct client *client, const char *reason);

void follower_tick(struct follower *follower);

/* Tells the primary of a sync that it may be waiting for. */
void follower_report_sync(struct follower *follower);

void follower_abandon_sync(struct follower *follower);

/* INFO's lines about the primary. */
void follower_describe(const struct follower *follower, struct buffer *out);
