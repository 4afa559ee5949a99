#include <stdio.h>
#include <stdlib.h>

#include "proto/logger.h"
#include "server/config/config.h"
#include "server/event_loop.h"
#include "server/process.h"

static int print(struct slice text)
{
    bool written = fwrite(text.data, 1, text.length, stdout) == text.length && fflush(stdout) == 0;
    return written ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int print_help(void)
{
    struct buffer text = {0};
    buffer_append(&text, SLICE("Usage: weir-server [FILE] [--name value ...]\n"
                               "       weir-server --help | --version\n"
                               "\n"
                               "Runs a Weir server. FILE is in the format of redis.conf, and each\n"
                               "--name overrides the setting of that name. For example:\n"
                               "\n"
                               "  weir-server --port 6380 --replicaof 127.0.0.1 6379\n"
                               "\n"
                               "Settings:\n"));
    config_describe(&text);
    int status = print(buffer_slice(&text));
    buffer_free(&text);
    return status;
}

static bool serve(struct config *config, struct failure *failure)
{
    const struct settings *settings = config_settings(config);
    struct random random;
    if (!process_prepare(settings, &random, failure)) {
        return false;
    }
    log_notice("Weir " WEIR_VERSION " is starting in %s", settings->dir);
    config_report_ignored(config);
    if (!event_loop_run(config, random, failure)) {
        return false;
    }
    process_finish(settings);
    log_notice("Stopped");
    return true;
}

int main(int count, char **arguments)
{
    struct slice first = slice_of(count > 1 ? arguments[1] : "");
    if (slice_is(first, "--help") || slice_is(first, "-h")) {
        return print_help();
    }
    if (slice_is(first, "--version") || slice_is(first, "-v")) {
        return print(SLICE("weir-server " WEIR_VERSION "\n"));
    }
    struct failure failure;
    struct config *config = config_load(count - 1, arguments + 1, &failure);
    bool served = config && serve(config, &failure);
    if (!served) {
        process_report_failure(&failure);
    }
    if (config) {
        config_free(config);
    }
    return served ? EXIT_SUCCESS : EXIT_FAILURE;
}
