/* A stream's own settings: idempotency and retention. */
#pragma once

#include "server/commands/call.h"

void command_xcfgset(struct call *call);
