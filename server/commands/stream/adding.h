/* Adding entries, and setting the ID that the next must exceed. */
#pragma once

#include "server/commands/call.h"

void command_xadd(struct call *call);
void command_xsetid(struct call *call);
