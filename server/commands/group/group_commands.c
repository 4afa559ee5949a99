#include "server/commands/families.h"

static const struct command commands[] = {{0}};

const struct command_family stream_group_family = {"stream", commands};
