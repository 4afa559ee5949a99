/* Whether a client may run a request now. The checks come in Redis's order. */
#pragma once

#include "server/commands/client.h"
#include "server/commands/command.h"

/* `command` is NULL if the table has no row for the request. The failure is the error reply. */
bool admit(const struct client *client, const struct request *request,
           const struct command *command, struct failure *refusal);

/* The command's flags. For EXEC, those of the queue that it would run. */
unsigned admission_flags(const struct client *client, const struct command *command);
