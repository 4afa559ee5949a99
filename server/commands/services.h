/* The parts of one server, for the commands that reach beyond their keys. Each part is opaque here:
 * a file includes the headers of those that it uses. */
#pragma once

#include <stdbool.h>

#include "proto/random.h"
#include "server/commands/clock.h"

struct services {
    /* Supplied by main. */
    struct clock clock;
    struct random random;
    const struct settings *settings;
    const struct settings_store *settings_store;
    struct network *network;
    struct background *background;

    /* Made by services_start(). */
    char run_id[41];
    int64_t started_ms; /* Monotonic. */
    int64_t next_tick_ms;
    bool sweep_is_due;
    struct blocking *blocking;
    struct clients *clients;
    struct command_table *commands;
    struct effects *effects;
    struct keyspace *keyspace;
    struct pause *pause;
    struct pubsub *pubsub;
    struct replication *replication;
    struct saving *saving;
    struct shutdown *shutdown;
    struct statistics *statistics;
    struct suspensions *suspensions;
    struct watches *watches;
};

enum {
    TICKS_PER_SECOND = 10
};
