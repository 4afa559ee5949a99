#include "proto/logger.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "proto/printable.h"

enum {
    LONGEST_MESSAGE = 4096
};

static log_sink *current_sink;
static atomic_int lowest_level = LOG_LEVEL_NOTICE;

void logger_set_sink(log_sink *sink)
{
    current_sink = sink;
}

void logger_set_level(enum log_level level)
{
    lowest_level = (int)level;
}

/* Allocates nothing: running out of memory is reported through here. */
void log_line(enum log_level level, const char *format, ...)
{
    if ((int)level < lowest_level) {
        return;
    }
    char message[LONGEST_MESSAGE];
    va_list arguments;
    va_start(arguments, format);
    int formatted = vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (formatted < 0) {
        return;
    }
    char line[LONGEST_MESSAGE * 4];
    size_t length = 0;
    for (const char *byte = message; *byte; byte++) {
        length += printable_byte(*byte, line + length);
    }
    if (current_sink) {
        current_sink(level, (struct slice){line, length});
    } else {
        (void)fprintf(stderr, "%.*s\n", (int)length, line); /* Nowhere left to report a failure. */
    }
}
