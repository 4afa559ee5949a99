/* Counts what the seeds have reached, so that a test cannot pass by reaching nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Both parts of the name are literals. Adding 0 makes it one that must be reached. */
void tally(const char *what, const char *where, uint64_t count);

/* Prints the counts. False if any is 0. */
bool tally_report(void);
