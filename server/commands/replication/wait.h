/* WAIT: clients that wait for replicas to acknowledge their writes. */
#pragma once

#include "server/commands/call.h"
#include "server/commands/replication/replication.h"

void command_wait(struct call *call);

/* Answers those whose wait is over. */
void wait_review(struct replication *replication);
