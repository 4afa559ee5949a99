/* Opens a TCP connection to a name: resolves it off the loop, then tries each of its addresses. */
#pragma once

#include <stdbool.h>
#include <uv.h>

struct dial;

/* The receiver owns `socket`, which is NULL after a failure. The dial is gone by then. */
typedef void dial_finished(void *context, uv_tcp_t *socket, int status);

/* `source` is the IP address to dial from, or "" for any.
 * NULL, with libuv's error in `status`, if it cannot begin. */
struct dial *dial_start(uv_loop_t *loop, const char *source, const char *host, int port,
                        dial_finished *finished, void *context, int *status);

bool dial_is_resolving(const struct dial *dial);

/* `finished` is then never called. */
void dial_cancel(struct dial *dial);
