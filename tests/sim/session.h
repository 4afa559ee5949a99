/* A simulated client's connection, and the reading of replies. It shares no parser with Weir. */
#pragma once

#include "tests/sim/wire.h"

enum {
    MOST_EXCHANGES = 8
};

struct session {
    /* The last reply of the oldest exchange. */
    void (*on_reply)(struct session *session, struct slice reply);
    /* The connection was refused, has ended or has been silent too long. May be NULL. */
    void (*on_lost)(struct session *session);
    struct wire *wire; /* The latest, or NULL. */
    size_t awaited;    /* Exchanges. */
    /* Private. */
    struct buffer input;
    struct buffer output;
    size_t commands;
    size_t reply_counts[MOST_EXCHANGES];
    int64_t heard_us;
};

void session_open(struct session *session, int host);
void session_close(struct session *session);
bool session_is_open(const struct session *session);
void session_free(struct session *session);

/* Adds a command, whose words have spaces between them, and unless empty a `last` word. */
__attribute__((format(printf, 3, 4))) void session_add(struct session *session, struct slice last,
                                                       const char *format, ...);
/* Sends the commands that were added, as one exchange. */
void session_send(struct session *session);

/* A line of RESP2, or a bulk string. An array is a token, and its elements follow. */
struct token {
    char type;
    int64_t number;
    struct slice text;
};

/* Both are false, and take nothing, if `rest` does not start with a whole one. */
bool take_token(struct slice *rest, struct token *out);
bool take_reply(struct slice *rest, struct slice *out);
