/* Who subscribes to what. */
#pragma once

#include "server/commands/client.h"

enum subscription_kind {
    SUBSCRIPTION_CHANNEL,
    SUBSCRIPTION_PATTERN,
    SUBSCRIPTION_SHARD,
    SUBSCRIPTION_KIND_COUNT,
};

struct pubsub *pubsub_new(void);
void pubsub_free(struct pubsub *pubsub);

/* Ends all of a client's subscriptions, without telling it. */
void pubsub_forget(struct pubsub *pubsub, struct client *client);

size_t pubsub_count_for(const struct client *client, enum subscription_kind kind);

/* How many channels or patterns have a subscriber. */
size_t pubsub_topic_count(const struct pubsub *pubsub, enum subscription_kind kind);
