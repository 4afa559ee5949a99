/* Why something could not be done, in words for a person. */
#pragma once

#include <stdbool.h>

struct failure {
    char message[512];
};

/* Records the reason, and returns false so that a caller can `return fail(...)`. The arguments may
 * include the failure's current message. */
__attribute__((format(printf, 2, 3))) bool fail(struct failure *failure, const char *format, ...);
