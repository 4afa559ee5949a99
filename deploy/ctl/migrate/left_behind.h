/* What only Weir's notes hold, and a Redis replica therefore lacks. */
#pragma once

#include <cJSON.h>

#include "deploy/ctl/remote.h"

/* Prints each kind of note, and adds the list "left_behind" to `report`. */
void report_left_behind(struct remote *weir, cJSON *report);
