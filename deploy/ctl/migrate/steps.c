#include "deploy/ctl/migrate/steps.h"

#include <inttypes.h>
#include <stdio.h>

#include "deploy/ctl/waiting.h"
#include "proto/invariant.h"
#include "proto/printable.h"

enum {
    CLOSE_FOLLOWING_MS = 500,
    SLOW_POLL_MS = 100,
};

bool move_begin(struct move *move, const struct invocation *invocation)
{
    *move = (struct move){.timeout_ms = 10000, .sync_timeout_ms = 3600000};
    move->verifies = !option_text(invocation, "no-verify");
    if (!option_number(invocation, "timeout", 1, INT32_MAX, &move->timeout_ms) ||
        !option_number(invocation, "sync-timeout", 1, INT32_MAX, &move->sync_timeout_ms)) {
        return false;
    }
    move->report = cJSON_CreateObject();
    cJSON_AddArrayToObject(move->report, "next");
    return true;
}

bool move_stop(struct move *move, const char *format, ...)
{
    if (move->outcome == OUTCOME_PASS) {
        va_list arguments;
        va_start(arguments, format);
        (void)vsnprintf(move->trouble.message, sizeof move->trouble.message, format, arguments);
        va_end(arguments);
        move->outcome = OUTCOME_FINDING;
    }
    return false;
}

bool move_give_up(struct move *move, const char *cause)
{
    if (move->outcome == OUTCOME_PASS) {
        move->outcome = OUTCOME_UNUSABLE;
        fail(&move->trouble, "%s", cause);
    }
    return false;
}

bool move_check(struct move *move, const struct remote *remote)
{
    return remote->failed ? move_give_up(move, remote->failure.message)
                          : move->outcome == OUTCOME_PASS;
}

bool move_rest(struct move *move, int64_t span_ms)
{
    return pause_ms(span_ms) || move_give_up(move, "interrupted");
}

void move_advise(struct move *move, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    cJSON_AddItemToArray(cJSON_GetObjectItem(move->report, "next"), cJSON_CreateString(text));
}

enum outcome move_conclude(struct move *move)
{
    const cJSON *advice = NULL;
    struct buffer trouble = make_printable(slice_of(move->trouble.message));
    if (move->outcome != OUTCOME_PASS) {
        print("%sStopped%s: %s\n", colour_for(false), colour_end(), trouble.data);
        cJSON_AddStringToObject(move->report, move->outcome == OUTCOME_FINDING ? "reason" : "error",
                                trouble.data);
    }
    cJSON_ArrayForEach(advice, cJSON_GetObjectItem(move->report, "next"))
    {
        print("Next: %s\n", advice->valuestring);
    }
    cJSON_AddBoolToObject(move->report, "done", move->outcome == OUTCOME_PASS);
    print_json(move->report);
    buffer_free(&trouble);
    return move->outcome;
}

bool party_open(struct party *party, const struct target *target)
{
    *party = (struct party){.remote = {.target = *target, .failed = true}};
    return party_refresh(party);
}

void party_close(struct party *party)
{
    while (party->changed) {
        reply_free(party->before[--party->changed]);
    }
    reply_free(party->info);
    remote_close(&party->remote);
}

bool party_refresh(struct party *party)
{
    if (party->remote.failed) {
        struct target target = party->remote.target;
        remote_close(&party->remote);
        remote_open(&party->remote, &target, ANSWER_TIMEOUT_MS);
    }
    reply_free(party->info);
    party->info = remote_call(&party->remote, "INFO server replication persistence keyspace");
    return !party->remote.failed;
}

bool party_says(const struct party *party, const char *field, const char *value)
{
    return slice_is(info_field(party->info, field), value);
}

int64_t party_number(const struct party *party, const char *field)
{
    return number_or(info_field(party->info, field), -1);
}

bool party_is_weir(const struct party *party)
{
    return info_field(party->info, "weir_version").length != 0;
}

bool party_shares_id(const struct party *party, const struct party *other)
{
    struct slice id = info_field(party->info, "master_replid");
    return id.length && slice_equal(id, info_field(other->info, "master_replid"));
}

bool party_has_reached(const struct party *party, const struct party *primary, int64_t offset)
{
    return party_says(party, "master_link_status", "up") && party_shares_id(party, primary) &&
           party_number(party, "slave_repl_offset") >= offset;
}

bool party_set(struct party *party, const char *name, const char *value)
{
    redisReply *before = remote_call(&party->remote, "CONFIG GET %s", name);
    if (party->remote.failed || slice_equal(reply_bytes(reply_at(before, 1)), slice_of(value))) {
        reply_free(before);
        return !party->remote.failed;
    }
    INVARIANT(party->changed < MOST_CHANGED_SETTINGS);
    party->before[party->changed++] = before;
    reply_free(remote_call(&party->remote, "CONFIG SET %s %s", name, value));
    return !party->remote.failed;
}

bool party_use_credentials(struct party *party, const struct target *of)
{
    return party_set(party, "masteruser", of->user) && party_set(party, "masterauth", of->password);
}

void party_restore(struct party *party, struct move *move)
{
    while (party->changed) {
        redisReply *before = party->before[--party->changed];
        struct slice name = reply_bytes(reply_at(before, 0));
        struct slice value = reply_bytes(reply_at(before, 1));
        /* The first try may only find out that the connection is dead. */
        if (!party_refresh(party)) {
            party_refresh(party);
        }
        reply_free(remote_call(&party->remote, "CONFIG SET %b %b", BYTES(name), BYTES(value)));
        if (party->remote.failed) {
            move_advise(move, "Put the setting %s of %s back: weirctl could not",
                        printable(name).text, party_name(party));
        }
        reply_free(before);
    }
}

static bool give_up_on(struct move *move, const struct party *primary, const struct party *replica)
{
    struct slice error = info_field(replica->info, "master_link_last_error");
    struct buffer cause = make_printable(error.length ? error : SLICE("see its log"));
    move_stop(move, "%s has not caught up with %s: %s", party_name(replica), party_name(primary),
              cause.data);
    buffer_free(&cause);
    return false;
}

/* Trying these again does not help. */
static bool is_hopeless(const struct party *replica)
{
    static const char *const signs[] = {"cannot load", "cannot apply", "WRONGPASS", "NOAUTH",
                                        "NOPERM"};
    struct slice error = info_field(replica->info, "master_link_last_error");
    for (size_t index = 0; index < COUNT_OF(signs); index++) {
        if (memmem(error.data, error.length, signs[index], strlen(signs[index]))) {
            return true;
        }
    }
    return false;
}

bool await_catch_up(struct move *move, struct party *primary, struct party *replica,
                    int64_t timeout_ms)
{
    int64_t began_ms = monotonic_ms();
    party_refresh(primary);
    int64_t offset = party_number(primary, "master_repl_offset");
    while (move_check(move, &primary->remote)) {
        party_refresh(replica);
        if (!move_check(move, &replica->remote)) {
            return false;
        }
        if (party_has_reached(replica, primary, offset)) {
            return true;
        }
        int64_t waited_ms = monotonic_ms() - began_ms;
        if (waited_ms > timeout_ms || is_hopeless(replica)) {
            return give_up_on(move, primary, replica);
        }
        if (waited_ms > CLOSE_FOLLOWING_MS) {
            show_progress("%s is at offset %" PRId64 " of %" PRId64, party_name(replica),
                          party_number(replica, "slave_repl_offset"), offset);
        }
        move_rest(move, waited_ms > CLOSE_FOLLOWING_MS ? SLOW_POLL_MS : 1);
        party_refresh(primary); /* Redis takes a new ID for its first replica. */
    }
    return false;
}

bool await_close_following(struct move *move, struct party *primary, struct party *replica)
{
    int64_t deadline_ms = monotonic_ms() + move->sync_timeout_ms;
    for (int64_t began_ms; (began_ms = monotonic_ms()) <= deadline_ms;) {
        if (!await_catch_up(move, primary, replica, deadline_ms - began_ms)) {
            return false;
        }
        if (monotonic_ms() - began_ms <= CLOSE_FOLLOWING_MS) {
            return true;
        }
    }
    return give_up_on(move, primary, replica);
}
