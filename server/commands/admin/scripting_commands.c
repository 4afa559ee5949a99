/* Weir runs no scripts or functions. Tools clear and list them all the same, and get the answers of
 * a Redis that holds none. */
#include "server/commands/call.h"
#include "server/commands/families.h"

static bool has_valid_flush_mode(const struct call *call)
{
    return call->count == 2 || (call->count == 3 && (slice_is(call->arguments[2], "SYNC") ||
                                                     slice_is(call->arguments[2], "ASYNC")));
}

static void command_function_flush(struct call *call)
{
    if (call->count > 3) {
        call_subcommand_error(call);
    } else if (!has_valid_flush_mode(call)) {
        call_error(call, "ERR FUNCTION FLUSH only supports SYNC|ASYNC option");
    } else {
        reply_ok(call->reply);
    }
}

static void command_function_list(struct call *call)
{
    bool with_code = false;
    bool has_pattern = false;
    for (size_t index = 2; index < call->count; index++) {
        struct slice option = call->arguments[index];
        if (!with_code && slice_is(option, "WITHCODE")) {
            with_code = true;
        } else if (!has_pattern && slice_is(option, "LIBRARYNAME")) {
            has_pattern = true;
            if (++index == call->count) {
                call_error(call, "ERR library name argument was not given");
                return;
            }
        } else {
            call_error(call, "ERR Unknown argument %.*s", SLICE_UP_TO(option, 128));
            return;
        }
    }
    reply_array(call->reply, 0);
}

static void command_script_flush(struct call *call)
{
    if (has_valid_flush_mode(call)) {
        reply_ok(call->reply);
    } else {
        call_error(call, "ERR SCRIPT FLUSH only support SYNC|ASYNC option");
    }
}

static void command_script_exists(struct call *call)
{
    reply_array(call->reply, call->count - 2);
    for (size_t index = 2; index < call->count; index++) {
        reply_integer(call->reply, 0);
    }
}

static const struct command function_subcommands[] = {
    {"function|flush", -2, COMMAND_WRITE | COMMAND_NOSCRIPT, .handler = command_function_flush,
     .syntax = "[ASYNC|SYNC]", .summary = "Succeeds: there are no functions to remove."},
    {"function|list", -2, COMMAND_NOSCRIPT, .handler = command_function_list,
     .syntax = "[LIBRARYNAME pattern] [WITHCODE]", .summary = "Gives an empty list."},
    {"function|help", 2, COMMAND_LOADING | COMMAND_STALE, .handler = command_help, .syntax = "",
     .summary = "Lists the subcommands."},
    {0},
};

static const struct command script_subcommands[] = {
    {"script|exists", -3, COMMAND_NOSCRIPT, .handler = command_script_exists, .syntax = "sha1 ...",
     .summary = "Gives 0 for each digest."},
    {"script|flush", -2, COMMAND_NOSCRIPT | COMMAND_FROM_PRIMARY, .handler = command_script_flush,
     .syntax = "[ASYNC|SYNC]", .summary = "Succeeds: there are no scripts to remove."},
    {"script|help", 2, COMMAND_LOADING | COMMAND_STALE, .handler = command_help, .syntax = "",
     .summary = "Lists the subcommands."},
    {0},
};

static const struct command commands[] = {
    {"function", -2, .syntax = "", .summary = "Answers as a server that holds no functions.",
     .subcommands = function_subcommands},
    {"script", -2, .syntax = "", .summary = "Answers as a server that holds no scripts.",
     .subcommands = script_subcommands},
    {0},
};

const struct command_family scripting_family = {"scripting", commands};
