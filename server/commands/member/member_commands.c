/* QUORUM, and FAILOVER. */
#include "server/commands/call.h"
#include "server/commands/families.h"
#include "server/commands/member/peers.h"
#include "server/commands/member/state.h"
#include "server/commands/pubsub/pubsub.h"

static struct member *member_of(struct call *call)
{
    if (!call->services->member) {
        call_error(call, "ERR This node is not a member of a group: it has no members setting");
    }
    return call->services->member;
}

static void command_hello(struct call *call)
{
    struct member *member = member_of(call);
    struct failure refusal;
    if (!member) {
        return;
    }
    if (!peers_accept(member->peers, call->client, call->arguments[2], &refusal)) {
        call_error(call, "%s", refusal.message);
        return;
    }
    pubsub_forget(call->services->pubsub, call->client);
    call->client->kind = CLIENT_MEMBER;
    reply_ok(call->reply);
}

static void command_takeover(struct call *call)
{
    struct member *member = member_of(call);
    if (!member) {
        return;
    }
    struct group_view view = member_view(member);
    if (call->count > 3 ||
        (call->count == 3 && !slice_is(call->arguments[2], "accept-data-loss"))) {
        call_syntax_error(call);
    } else if (view.primary != NOBODY || view.has_majority) {
        call_error(call, "ERR The group has a %s, so nothing needs taking over",
                   view.primary != NOBODY ? "primary" : "majority");
    } else if (call->count == 2) {
        call_error(
            call,
            "ERR This member's log ends at offset %llu. Any write that only the other members "
            "held would be lost, acknowledged or not; later writes would be on this member "
            "alone until a majority is back; and the others could return only with empty "
            "directories. Make sure that they are stopped for good, then send QUORUM TAKEOVER "
            "ACCEPT-DATA-LOSS",
            (unsigned long long)view.nodes[view.self].offset);
    } else if (!member_facts(member).can_lead) {
        call_error(call,
                   "ERR This member cannot lead now: it is loading, stopping or out of space");
    } else {
        member->wants_takeover = true;
        reply_ok(call->reply);
    }
}

struct failover {
    struct slice host; /* NULL data unless TO was given. */
    int64_t port;
    int64_t timeout_ms;
    bool force;
    bool abort;
};

static bool parse_failover(struct call *call, struct failover *out)
{
    const struct slice *arguments = call->arguments;
    if (call->count == 2 && slice_is(arguments[1], "abort")) {
        out->abort = true;
        return true;
    }
    for (size_t index = 1; index < call->count; index++) {
        size_t left = call->count - index - 1;
        if (slice_is(arguments[index], "timeout") && left >= 1 && !out->timeout_ms) {
            if (!call_integer(call, arguments[++index], NULL, &out->timeout_ms)) {
                return false;
            }
            if (out->timeout_ms <= 0) {
                return call_error(call, "ERR FAILOVER timeout must be greater than 0");
            }
        } else if (slice_is(arguments[index], "to") && left >= 2 && !out->host.data) {
            out->host = arguments[++index];
            if (!call_integer(call, arguments[++index], NULL, &out->port)) {
                return false;
            }
        } else if (slice_is(arguments[index], "force") && !out->force) {
            out->force = true;
        } else {
            return call_syntax_error(call);
        }
    }
    return true;
}

static bool can_succeed(const struct group_view *view, int index)
{
    return index != view->self && view->nodes[index].reachable && view->nodes[index].votes;
}

static bool choose_target(struct call *call, const struct failover *failover, int *target)
{
    struct group_view view = member_view(call->services->member);
    bool any = false;
    for (int index = 0; index < view.members->count; index++) {
        any |= can_succeed(&view, index);
    }
    if (!any) {
        return call_error(call, "ERR FAILOVER requires connected replicas.");
    }
    if (failover->force && (!failover->timeout_ms || !failover->host.data)) {
        return call_error(call, "ERR FAILOVER with force option requires both a timeout and target "
                                "HOST and IP.");
    }
    if (!failover->host.data) {
        return true;
    }
    *target = members_find(view.members, failover->host, failover->port);
    if (*target == NOBODY || *target == view.self) {
        return call_error(call, "ERR FAILOVER target HOST and PORT is not a replica.");
    }
    return can_succeed(&view, *target) ||
           call_error(call, "ERR FAILOVER target replica is not online.");
}

static void fail_over_in_group(struct call *call, struct member *member,
                               const struct failover *failover)
{
    bool running = member->quorum.handover != HANDOVER_NONE || member->wants_handover;
    int target = NOBODY;
    if (failover->abort && running) {
        member->wants_to_keep = true;
        reply_ok(call->reply);
    } else if (failover->abort) {
        call_error(call, "ERR No failover in progress.");
    } else if (running) {
        call_error(call, "ERR FAILOVER already in progress.");
    } else if (!member->leads) {
        call_error(call, "ERR FAILOVER is not valid when server is a replica.");
    } else if (choose_target(call, failover, &target)) {
        int64_t wait_ms = failover->timeout_ms ? failover->timeout_ms : USUAL_HANDOVER_WAIT_MS;
        member_ask_for_handover(member, target, wait_ms < INT32_MAX ? wait_ms : INT32_MAX);
        reply_ok(call->reply);
    }
}

static void command_failover(struct call *call)
{
    struct failover failover = {0};
    struct member *member = parse_failover(call, &failover) ? member_of(call) : NULL;
    if (member) {
        fail_over_in_group(call, member, &failover);
    }
}

enum {
    ADMIN = COMMAND_ADMIN | COMMAND_NOSCRIPT | COMMAND_STALE
};

static const struct command subcommands[] = {
    {"quorum|hello", 3, ADMIN | COMMAND_LOADING | COMMAND_NO_MULTI, .handler = command_hello,
     .syntax = "greeting", .summary = "Turns the connection into one between members."},
    {"quorum|takeover", -2, ADMIN | COMMAND_LOADING, .handler = command_takeover,
     .syntax = "[ACCEPT-DATA-LOSS]",
     .summary = "Makes this member the primary when a majority is gone for good."},
    {"quorum|help", 2, COMMAND_LOADING | COMMAND_STALE, .handler = command_help, .syntax = "",
     .summary = "Lists the subcommands of QUORUM."},
    {0},
};

static const struct command commands[] = {
    {"quorum", -2, .syntax = "", .summary = "Runs a group.", .subcommands = subcommands},
    {"failover", -1, ADMIN, .handler = command_failover,
     .syntax = "[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]",
     .summary = "Hands the primary's role to a replica that has caught up."},
    {0},
};

const struct command_family member_family = {"server", commands};
