#include "server/commands/families.h"

static const struct command commands[] = {{0}};

const struct command_family info_family = {"server", commands};
