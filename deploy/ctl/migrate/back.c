/* weirctl migrate back. A group cannot fail over to an outsider, so its members are first made to
 * refuse writes, by a setting that does not run out as a pause would. */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "deploy/ctl/migrate/left_behind.h"
#include "deploy/ctl/migrate/live_comparison.h"
#include "deploy/ctl/topology.h"
#include "deploy/ctl/waiting.h"
#include "proto/memory.h"
#include "replication/quorum/members.h"

#define UNREACHABLE_REPLICA_COUNT "1000000"

struct move_back {
    struct move move;
    struct party redis;
    struct party nodes[MOST_MEMBERS]; /* Every member, or a plain primary alone. */
    size_t count;
    struct party *primary;
    bool is_past_return;
};

static bool open_nodes(struct move_back *back, const struct target *target)
{
    struct move *move = &back->move;
    struct topology *topology = memory_zeroed(1, sizeof *topology);
    topology_survey(topology, target, ANSWER_TIMEOUT_MS);
    bool is_group = node_member_address(topology->nodes).length != 0;
    move_check(move, &topology->nodes->remote);
    for (const struct node *node = topology->nodes;
         node < topology->nodes + topology->count && back->count < MOST_MEMBERS; node++) {
        /* One that is down could come back, be elected and take writes. */
        if ((is_group || node == topology->primary) && move_check(move, &node->remote)) {
            struct party *party = &back->nodes[back->count++];
            party_open(party, &node->remote.target);
            move_check(move, &party->remote);
            back->primary = node == topology->primary ? party : back->primary;
        }
    }
    topology_free(topology);
    memory_free(topology);
    if (!back->primary || !party_is_weir(back->primary)) {
        return move_stop(move, "%s leads to no Weir primary", target->name);
    }
    if (party_is_weir(&back->redis) && info_field(back->redis.info, "group_name").length) {
        return move_stop(move, "%s is a member of a group", party_name(&back->redis));
    }
    return move_check(move, &back->redis.remote) &&
           (!slice_equal(info_field(back->redis.info, "run_id"),
                         info_field(back->primary->info, "run_id")) ||
            move_stop(move, "both addresses are one server"));
}

/* Running again after a move that got through would replace Redis's data with older data. */
static bool check_not_moved(struct move_back *back)
{
    struct remote *primary = &back->primary->remote;
    redisReply *reply = remote_call(primary, "CONFIG GET min-replicas-to-write");
    bool is_fenced = slice_is(reply_bytes(reply_at(reply, 1)), UNREACHABLE_REPLICA_COUNT);
    reply_free(reply);
    return move_check(&back->move, primary) &&
           (!is_fenced || !party_says(&back->redis, "role", "master") ||
            move_stop(&back->move,
                      "the data seems to have moved back already, so %s may hold newer writes; to "
                      "replace them, first set min-replicas-to-write back on Weir",
                      party_name(&back->redis)));
}

static bool is_confirmed(void)
{
    char answer[16] = {0};
    if (!output_flush() || fputs("Go on? [y/N] ", stderr) < 0 ||
        await_descriptor(STDIN_FILENO, POLLIN, INT64_MAX) != 1 ||
        read(STDIN_FILENO, answer, sizeof answer - 1) < 0) {
        return false;
    }
    struct slice word = {answer, strcspn(answer, "\r\n")};
    if (!isatty(STDIN_FILENO)) {
        (void)fputs("\n", stderr);
    }
    return slice_is(word, "y") || slice_is(word, "yes");
}

static bool follows_already(const struct move_back *back)
{
    return party_has_reached(&back->redis, back->primary, 0);
}

static bool ask(struct move_back *back, const struct invocation *invocation)
{
    report_left_behind(&back->primary->remote, back->move.report);
    if (!move_check(&back->move, &back->primary->remote)) {
        return false;
    }
    if (!follows_already(back)) {
        print("%s does not follow Weir now, so all of its data will be replaced\n",
              party_name(&back->redis));
    }
    if (option_text(invocation, "yes")) {
        return true;
    }
    /* A program that reads JSON cannot be asked. It gets the list, and runs this again. */
    return (!output_is_json() && is_confirmed()) ||
           move_stop(&back->move, "not confirmed, so nothing is changed; --yes confirms");
}

static bool copy_data(struct move_back *back)
{
    const struct target *weir = &back->primary->remote.target;
    if (!follows_already(back)) {
        party_use_credentials(&back->redis, weir);
        reply_free(remote_call(&back->redis.remote, "REPLICAOF %s %d", weir->host, weir->port));
        print("Copying %s to %s\n", weir->name, party_name(&back->redis));
        output_flush();
    }
    return move_check(&back->move, &back->redis.remote) &&
           await_close_following(&back->move, back->primary, &back->redis);
}

static bool fence(struct move_back *back)
{
    struct move *move = &back->move;
    struct remote *primary = &back->primary->remote;
    for (struct party *node = back->nodes; node < back->nodes + back->count; node++) {
        party_refresh(node);
        party_set(node, "min-replicas-max-lag", "10"); /* 0 would turn the next one off. */
        party_set(node, "min-replicas-to-write", UNREACHABLE_REPLICA_COUNT);
        if (!move_check(move, &node->remote)) {
            return false;
        }
    }
    /* A read lets the writes before it be answered. The kill ends those that were admitted earlier
     * and still wait, and has the clients look for a server again. A second read then shows that
     * this is still the primary, and so has every write that was ever answered. */
    reply_free(remote_call(primary, "DBSIZE"));
    reply_free(remote_call(primary, "CLIENT KILL TYPE normal"));
    reply_free(remote_call(primary, "DBSIZE"));
    party_refresh(back->primary);
    return move_check(move, primary) &&
           (party_says(back->primary, "role", "master") ||
            move_stop(move, "%s is no longer the primary", primary->target.name));
}

static void cut_over(struct move_back *back)
{
    struct move *move = &back->move;
    const char *redis = party_name(&back->redis);
    print("Stopping writes\n");
    output_flush();
    int64_t began_ms = monotonic_ms();
    if (!fence(back) || !await_catch_up(move, back->primary, &back->redis, move->timeout_ms)) {
        return;
    }
    redisReply *reply = remote_try(&back->redis.remote, "REPLICAOF NO ONE");
    back->is_past_return =
        reply->type != REDIS_REPLY_ERROR ||
        move_stop(move, "%s refused REPLICAOF NO ONE: %.*s", redis, (int)reply->len, reply->str);
    reply_free(reply);
    if (!move_check(move, &back->redis.remote)) {
        if (back->is_past_return) {
            move_advise(move, "Weir refuses writes, and %s has them all: send it REPLICAOF NO ONE",
                        redis);
        }
        return;
    }
    int64_t pause = monotonic_ms() - began_ms;
    cJSON_AddStringToObject(move->report, "primary", redis);
    json_add_number(move->report, "pause_ms", pause);
    print("%sMoved back%s: the primary is %s, after a pause of %" PRId64 " ms\n", colour_for(true),
          colour_end(), redis, pause);
    party_restore(&back->redis, move);
    move_advise(move, "Point the clients at %s, and remove any replicaof from its settings", redis);
    move_advise(move, "Stop Weir: it refuses writes with NOREPLICAS only until it restarts");
}

static enum outcome run(const struct invocation *invocation)
{
    struct target weir;
    struct target redis;
    struct failure failure;
    struct move move;
    if (!target_parse(invocation->operands[0], &weir, &failure) ||
        !target_parse(invocation->operands[1], &redis, &failure)) {
        return complain("%s", failure.message);
    }
    if (!move_begin(&move, invocation)) {
        return OUTCOME_UNUSABLE;
    }
    struct move_back *back = memory_zeroed(1, sizeof *back);
    back->move = move;
    party_open(&back->redis, &redis);
    bool is_ready = open_nodes(back, &weir) && check_not_moved(back) && ask(back, invocation) &&
                    copy_data(back) && compare_live(&back->move, back->primary, &back->redis) &&
                    await_close_following(&back->move, back->primary, &back->redis);
    hold_interrupts(true);
    if (move_rest(&back->move, 0) && is_ready) {
        cut_over(back);
    }
    forget_interrupt();
    for (size_t index = 0; index < back->count; index++) {
        if (!back->is_past_return) {
            party_restore(&back->nodes[index], &back->move);
        }
        party_close(&back->nodes[index]);
    }
    cJSON_AddBoolToObject(back->move.report, "weir_unchanged", !back->is_past_return);
    enum outcome outcome = move_conclude(&back->move);
    party_close(&back->redis);
    memory_free(back);
    return outcome;
}

const struct subcommand migrate_back_subcommand = {
    "migrate back",
    "WEIR REDIS",
    2,
    2,
    "Moves the data of a group back to a Redis, with a short pause.",
    "WEIR is any member, or a plain node. It first lists what only Weir can hold, and asks. REDIS\n"
    "then becomes a replica, which replaces its data, and is compared. Last, Weir refuses writes,\n"
    "and REDIS catches up and becomes a primary. A failure before that leaves Weir as it was.\n",
    "  weirctl migrate back a:6379 old.example:6379\n"
    "  weirctl migrate back a:6379 old.example:6379 --json   # only lists what would be left\n",
    {{"yes", NULL, "do not ask"},
     {"no-verify", NULL, "do not compare the data first"},
     {"timeout", "MS", "how long REDIS may take to catch up in the pause (default 10000)"},
     {"sync-timeout", "MS", "how long the copy may take (default 3600000)"}},
    run,
};
