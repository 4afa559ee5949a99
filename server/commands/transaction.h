/* The requests that a client has queued since MULTI. */
#pragma once

#include "server/commands/client.h"

struct transaction {
    struct buffer requests;
    size_t count;
    unsigned any_flags; /* enum command_flag: what some queued command has, */
    unsigned all_flags; /* and what all of them have. */
    bool doomed;        /* A request was refused, so EXEC will be. */
};

struct command;

void transaction_queue(struct transaction *transaction, const struct command *command,
                       struct slice encoded);

/* Leaves MULTI, if the client is in it, and forgets what it watches. */
void transaction_discard(struct client *client);
