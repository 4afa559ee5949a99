#include "server/commands/replication/replicas.h"

#include <inttypes.h>

#include "proto/invariant.h"
#include "proto/logger.h"
#include "proto/memory.h"
#include "proto/number.h"
#include "replication/link/downstream.h"
#include "server/commands/member/member.h"
#include "server/commands/pubsub/pubsub.h"
#include "server/commands/replication/snapshot.h"
#include "server/commands/replication/state.h"
#include "server/commands/replication/wait.h"
#include "server/commands/statistics.h"
#include "server/net/connection.h"

enum {
    SNAPSHOT_PIECE_SIZE = 64 * 1024,
    MOST_BYTES_A_TURN = 4 * 1024 * 1024, /* For one replica, so that it stalls no client. */
    KEEP_ALIVE_MS = 1000,
    LAG_BEYOND_BACKLOG = 256 * 1024 * 1024,
};

struct replica {
    struct replicas *replicas;
    struct client *client;
    struct list link; /* From its PSYNC until it is dropped. */
    struct downstream said;
    enum {
        REPLICA_AWAITS_SNAPSHOT,
        REPLICA_TAKES_SNAPSHOT,
        REPLICA_ONLINE,
    } state;
    struct buffer preface; /* Goes before anything else. */
    struct snapshot *snapshot;
    uint64_t snapshot_sent;
    uint64_t snapshot_size;
    uint64_t offset; /* Of the next byte to send. */
    struct log_cursor cursor;
    bool searching; /* Its cursor has not found `offset` yet. */
    int64_t acknowledged_ms;
    int64_t snapshot_moved_ms;
    int64_t over_soft_limit_since_ms;
};

struct replicas {
    struct replication *replication;
    struct services *services;
    struct list all;
    size_t count;
};

static struct replica *replica_at(struct list *item)
{
    return CONTAINER_OF(item, struct replica, link);
}

struct replicas *replicas_new(struct replication *replication)
{
    struct replicas *replicas = memory_zeroed(1, sizeof *replicas);
    replicas->replication = replication;
    replicas->services = replication->services;
    list_initialize(&replicas->all);
    return replicas;
}

void replicas_free(struct replicas *replicas)
{
    INVARIANT(replicas->count == 0);
    memory_free(replicas);
}

static const char *host_of(const struct replica *replica)
{
    return replica->said.announced_host[0] ? replica->said.announced_host
                                           : connection_peer(replica->client->connection)->host;
}

static bool is_member(const struct replica *replica)
{
    return replica->said.member.epoch != 0;
}

static bool is_listed(const struct replica *replica)
{
    return is_member(replica) || !replica->replicas->services->member;
}

static bool counts(const struct replica *replica)
{
    return replica->state == REPLICA_ONLINE && is_listed(replica);
}

/* Anyone but a member gets only what is committed. */
static uint64_t sendable_end(const struct replica *replica)
{
    const struct replication *replication = replica->replicas->replication;
    uint64_t written = byte_log_written(&replication->log);
    uint64_t settled = replication_settled(replication);
    return is_member(replica) || written < settled ? written : settled;
}

static void release_snapshot(struct replica *replica)
{
    if (replica->snapshot) {
        snapshot_release(replica->snapshot);
        replica->snapshot = NULL;
    }
}

static void detach(struct replica *replica, const char *reason)
{
    if (list_is_linked(&replica->link)) {
        log_notice("Replica %s:%" PRId64 " is gone: %s", host_of(replica),
                   replica->said.announced_port, reason);
        list_remove(&replica->link);
        replica->replicas->count--;
        log_cursor_close(&replica->cursor);
        release_snapshot(replica);
    }
}

static void drop(struct replica *replica, const char *reason)
{
    detach(replica, reason);
    client_close(replica->client);
}

void replica_forget(struct replica *replica, const char *reason)
{
    detach(replica, reason ? reason : "its link was closed here");
    buffer_free(&replica->preface);
    memory_free(replica);
}

void replicas_drop_all(struct replicas *replicas, const char *reason)
{
    LIST_FOR_EACH (item, &replicas->all) {
        drop(replica_at(item), reason);
    }
}

static struct replica *replica_of(struct client *client)
{
    if (!client->replica) {
        client->replica = memory_zeroed(1, sizeof *client->replica);
        client->replica->replicas = client->services->replication->replicas;
        client->replica->client = client;
    }
    return client->replica;
}

void command_replconf(struct call *call)
{
    struct replica *replica = replica_of(call->client);
    struct failure failure;
    if (call->in_transaction && call->count > 1) {
        /* Some options get no reply, which would leave a hole in that of EXEC. */
        call_error(call, "ERR Command not allowed inside a transaction");
        return;
    }
    if (call->client->kind == CLIENT_REPLICA &&
        (call->count < 3 || call->count % 2 == 0 || !slice_is(call->arguments[1], "ack"))) {
        return; /* The terms of a link are settled, and a reply would land in the log's bytes. */
    }
    switch (downstream_configure(&replica->said, call->arguments + 1, call->count - 1,
                                 replica->offset, &failure)) {
    case REPLCONF_ACCEPTED:
        reply_ok(call->reply);
        break;
    case REPLCONF_ACKNOWLEDGED:
        replica->acknowledged_ms = replication_now_ms(call->services->replication);
        if (list_is_linked(&replica->link) && is_member(replica) && replica->said.member.counts &&
            replica->state == REPLICA_ONLINE) {
            member_synced(call->services->member, (int)replica->said.member.index,
                          replica->said.synced);
        }
        wait_review(call->services->replication);
        break;
    case REPLCONF_IGNORED:
        break;
    case REPLCONF_REFUSED:
        call_error(call, "%s", failure.message);
        break;
    }
}

/* One that is still being written serves any number, if the log reaches back to its offset. Not a
 * member, though: it may have acknowledged more than that, and must not lose it. */
static struct snapshot *find_snapshot(const struct replica *replica, struct failure *failure)
{
    struct replicas *replicas = replica->replicas;
    bool has_keys = !replica->said.wants_no_keys;
    LIST_FOR_EACH (item, &replicas->all) {
        struct snapshot *snapshot = replica_at(item)->snapshot;
        if (snapshot && snapshot->state == SNAPSHOT_BEING_WRITTEN && !is_member(replica) &&
            snapshot->has_keys == has_keys &&
            snapshot->position.offset >= byte_log_start(&replicas->replication->log)) {
            return snapshot_share(snapshot);
        }
    }
    replicas->replication->must_select = true;
    return snapshot_start(replicas->services, has_keys, failure);
}

static bool begin_full_sync(struct replica *replica, const char *cause, struct failure *failure)
{
    struct replicas *replicas = replica->replicas;
    replica->snapshot = find_snapshot(replica, failure);
    if (!replica->snapshot) {
        return false;
    }
    log_notice("Replica %s:%" PRId64 " gets a full sync: %s", host_of(replica),
               replica->said.announced_port, cause);
    replicas->services->statistics->full_syncs++;
    replica->state = REPLICA_AWAITS_SNAPSHOT;
    replica->offset = replica->snapshot->position.offset;
    downstream_announce_snapshot(&replica->said,
                                 &history_current(&replicas->replication->log.history)->id,
                                 replica->offset, &replica->preface);
    return true;
}

static bool try_to_continue(struct replica *replica, struct slice id, int64_t next,
                            struct failure *failure)
{
    struct replication *replication = replica->replicas->replication;
    struct statistics *statistics = replication->services->statistics;
    struct log_extent log = {&replication->log.history, byte_log_start(&replication->log),
                             byte_log_end(&replication->log)};
    if (!downstream_continue(&replica->said, log, id, next, &replica->preface, failure)) {
        statistics->partial_syncs_refused += !slice_is(id, "?");
        return false;
    }
    statistics->partial_syncs++;
    replica->state = REPLICA_ONLINE;
    replica->offset = (uint64_t)next - 1;
    log_notice("Replica %s:%" PRId64 " continues from offset %" PRIu64, host_of(replica),
               replica->said.announced_port, replica->offset);
    return true;
}

/* An ID that is not committed could vanish, and cost a follower that took it a full sync. */
static bool group_allows_sync(struct call *call)
{
    const struct replication *replication = call->services->replication;
    const struct member *member = call->services->member;
    const struct member_link *terms = &replica_of(call->client)->said.member;
    if (terms->epoch) {
        return (member && member_accepts_link(member, (uint64_t)terms->epoch, terms->index)) ||
               call_error(call, "NOMASTERLINK This is not the primary of that epoch");
    }
    const struct era *era = history_current(&replication->log.history);
    return !member || (era->epoch && replication->settled > era->start) ||
           call_error(call, "NOMASTERLINK The group has yet to commit in this epoch");
}

static void drop_earlier_link(const struct replica *replica)
{
    LIST_FOR_EACH (item, &replica->replicas->all) {
        struct replica *other = replica_at(item);
        if (is_member(replica) && is_member(other) &&
            other->said.member.index == replica->said.member.index) {
            drop(other, "it has made another link");
        }
    }
}

static bool asks_for_promotion(const struct call *call)
{
    return call->count > 3 && slice_is(call->arguments[3], "failover");
}

static bool may_be_promoted(struct call *call)
{
    const struct replication *replication = call->services->replication;
    if (!replication->follower) {
        return call_error(call, "ERR PSYNC FAILOVER can't be sent to a master.");
    }
    if (call->services->member) {
        return call_error(call, "ERR A member of a group leads only when the group elects it");
    }
    return slice_is(call->arguments[1], history_current(&replication->log.history)->id.text) ||
           call_error(call, "ERR PSYNC FAILOVER replid must match my replid.");
}

static bool may_sync(struct call *call, int64_t *next)
{
    if (asks_for_promotion(call) && !may_be_promoted(call)) {
        return false;
    }
    if (call->services->replication->failover.state != FAILOVER_NONE) {
        return call_error(call, "NOMASTERLINK Can't SYNC while failing over");
    }
    if (!asks_for_promotion(call) && replication_is_stale(call->services->replication)) {
        return call_error(call, "NOMASTERLINK Can't SYNC while not connected with my master");
    }
    if (outbox_unsent(connection_outbox(call->client->connection))) {
        return call_error(call, "ERR SYNC and PSYNC are invalid with pending output");
    }
    return call->count == 1 || call_integer(call, call->arguments[2], NULL, next);
}

void command_psync(struct call *call)
{
    int64_t next = 0;
    if (!may_sync(call, &next) || !group_allows_sync(call)) {
        return;
    }
    if (asks_for_promotion(call)) {
        replication_ask_for_role(call->services->replication, SLICE(""), 0);
        replication_settle_role(call->services->replication);
    }
    struct replica *replica = replica_of(call->client);
    struct failure cause = {"it asked for one"};
    struct failure failure;
    drop_earlier_link(replica);
    replica->said.uses_sync = call->count == 1;
    if ((replica->said.uses_sync || !try_to_continue(replica, call->arguments[1], next, &cause)) &&
        !begin_full_sync(replica, cause.message, &failure)) {
        log_warning("Cannot begin a full sync: %s", failure.message);
        call_error(call, "ERR %s", failure.message);
        /* Or the replica would fall back to SYNC, and never acknowledge anything. */
        client_finish(call->client);
        return;
    }
    pubsub_forget(call->services->pubsub, call->client);
    call->client->kind = CLIENT_REPLICA;
    replica->acknowledged_ms = replica->snapshot_moved_ms =
        replication_now_ms(call->services->replication);
    list_append(&replica->replicas->all, &replica->link);
    replica->replicas->count++;
}

static size_t transmit(struct replica *replica, struct slice bytes)
{
    size_t taken = connection_send(replica->client->connection, bytes);
    replica->replicas->services->statistics->replication_bytes_out += taken;
    return taken;
}

static void finish_snapshot(struct replica *replica)
{
    release_snapshot(replica);
    if (replica->said.wants_snapshot_only) {
        detach(replica, "it wanted only the snapshot");
        client_finish(replica->client);
    } else {
        replica->state = REPLICA_ONLINE;
        replica->acknowledged_ms = replication_now_ms(replica->replicas->replication);
    }
}

static size_t send_snapshot(struct replica *replica)
{
    char piece[SNAPSHOT_PIECE_SIZE];
    struct failure failure;
    size_t size =
        snapshot_read(replica->snapshot, replica->snapshot_sent, piece, sizeof piece, &failure);
    if (!size) {
        drop(replica, failure.message);
        return 0;
    }
    size_t taken = transmit(replica, (struct slice){piece, size});
    replica->snapshot_moved_ms = replication_now_ms(replica->replicas->replication);
    replica->snapshot_sent += taken;
    if (replica->snapshot_sent == replica->snapshot->size) {
        finish_snapshot(replica);
    }
    return taken;
}

static size_t send_log(struct replica *replica)
{
    const struct byte_log *log = &replica->replicas->replication->log;
    uint64_t limit = sendable_end(replica);
    struct slice bytes;
    struct failure failure;
    if (replica->offset >= limit) {
        return 0;
    }
    if (replica->offset < byte_log_start(log)) {
        drop(replica, "the log no longer reaches back to its offset");
        return 0;
    }
    if (!byte_log_read(log, &replica->cursor, replica->offset, &bytes, &failure)) {
        log_warning("%s. A replica that needs it gets a full sync", failure.message);
        if (failure.code == FAILURE_DAMAGE) {
            segments_distrust(log->segments, replica->offset);
        }
        drop(replica, "the log could not be read");
        return 0;
    }
    replica->searching = !bytes.length;
    bytes.length = bytes.length < limit - replica->offset ? bytes.length : limit - replica->offset;
    size_t taken = transmit(replica, bytes);
    replica->offset += taken;
    return taken;
}

/* Returns how much went out. */
static size_t send_some(struct replica *replica)
{
    if (replica->state == REPLICA_AWAITS_SNAPSHOT && replica->snapshot->state == SNAPSHOT_FAILED) {
        drop(replica, "its snapshot could not be written");
        return 0;
    }
    if (replica->state == REPLICA_AWAITS_SNAPSHOT && replica->snapshot->state == SNAPSHOT_READY &&
        replica->offset <= sendable_end(replica)) {
        buffer_format(&replica->preface, "$%" PRIu64 "\r\n", replica->snapshot->size);
        replica->state = REPLICA_TAKES_SNAPSHOT;
        replica->snapshot_size = replica->snapshot->size;
    }
    size_t taken = 0;
    if (replica->preface.length) {
        taken = transmit(replica, buffer_slice(&replica->preface));
        buffer_drop_front(&replica->preface, taken);
    } else if (replica->state == REPLICA_TAKES_SNAPSHOT) {
        taken = send_snapshot(replica);
    } else if (replica->state == REPLICA_ONLINE) {
        taken = send_log(replica);
    }
    return taken;
}

/* Segments are kept for a replica that lags, until catching up would cost more than its full sync
 * did. */
static void check_lag_on_disk(struct replica *replica)
{
    struct replication *replication = replica->replicas->replication;
    uint64_t allowed = (uint64_t)replication->services->settings->repl_backlog_size +
                       LAG_BEYOND_BACKLOG + replica->snapshot_size;
    if (replica->state != REPLICA_AWAITS_SNAPSHOT &&
        replication_offset(replication) - replica->offset > allowed) {
        drop(replica, "its lag passed repl-backlog-size");
    }
}

/* The log is kept for a replica that lags, so the lag is what its output limit bounds. */
static void check_lag_in_memory(struct replica *replica)
{
    struct replication *replication = replica->replicas->replication;
    const struct settings *settings = replication->services->settings;
    const struct output_limit *limit = &settings->client_output_buffer_limit[CLIENT_CLASS_REPLICA];
    int64_t lag = (int64_t)(replication_offset(replication) - replica->offset);
    int64_t now_ms = replication_now_ms(replication);
    bool over_soft = limit->soft_bytes && lag > limit->soft_bytes;
    if (!over_soft || !replica->over_soft_limit_since_ms) {
        replica->over_soft_limit_since_ms = over_soft ? now_ms : 0;
    }
    if (lag > settings->repl_backlog_size &&
        ((limit->hard_bytes && lag > limit->hard_bytes) ||
         (over_soft &&
          (now_ms - replica->over_soft_limit_since_ms) / 1000 > limit->soft_seconds))) {
        replication->services->statistics->output_limit_disconnections++;
        drop(replica, "its lag passed client-output-buffer-limit");
    }
}

bool replicas_send(struct replicas *replicas)
{
    bool more = false;
    LIST_FOR_EACH (item, &replicas->all) {
        struct replica *replica = replica_at(item);
        size_t total = 0;
        size_t taken = 1;
        while (taken && total < MOST_BYTES_A_TURN && list_is_linked(&replica->link) &&
               connection_can_send(replica->client->connection)) {
            taken = send_some(replica);
            total += taken;
        }
        more |= total >= MOST_BYTES_A_TURN || replica->searching;
        if (list_is_linked(&replica->link) && !replica->said.wants_snapshot_only) {
            (replicas->replication->log.segments ? check_lag_on_disk
                                                 : check_lag_in_memory)(replica);
        }
    }
    return more;
}

void replicas_tick(struct replicas *replicas)
{
    int64_t now_ms = replication_now_ms(replicas->replication);
    int64_t timeout_ms = replicas->services->settings->repl_timeout * 1000;
    LIST_FOR_EACH (item, &replicas->all) {
        struct replica *replica = replica_at(item);
        int64_t still_ms = now_ms - replica->snapshot_moved_ms;
        int64_t heard_ms = replica->client->active_ms > replica->acknowledged_ms
                               ? replica->client->active_ms
                               : replica->acknowledged_ms;
        if (replica->state == REPLICA_AWAITS_SNAPSHOT && still_ms >= KEEP_ALIVE_MS &&
            !replica->preface.length) {
            buffer_append_byte(&replica->preface, '\n');
            replica->snapshot_moved_ms = now_ms;
        } else if (replica->state == REPLICA_ONLINE
                       ? !replica->said.uses_sync && now_ms - heard_ms > timeout_ms
                       : still_ms > timeout_ms + KEEP_ALIVE_MS) {
            drop(replica, "it has been silent for repl-timeout");
        }
    }
}

size_t replicas_count(const struct replicas *replicas)
{
    return replicas->count;
}

size_t replicas_count_listed(const struct replicas *replicas)
{
    size_t count = 0;
    LIST_FOR_EACH (item, &replicas->all) {
        count += is_listed(replica_at(item));
    }
    return count;
}

/* Until its first acknowledgement, a member may still be loading what it was sent. */
bool replicas_member_is_syncing(const struct replicas *replicas)
{
    LIST_FOR_EACH (item, &replicas->all) {
        if (is_member(replica_at(item)) && !replica_at(item)->said.reports_syncs) {
            return true;
        }
    }
    return false;
}

static int64_t seconds_since_acknowledgement(const struct replica *replica)
{
    return (replication_now_ms(replica->replicas->replication) - replica->acknowledged_ms) / 1000;
}

size_t replicas_count_good(const struct replicas *replicas)
{
    size_t count = 0;
    LIST_FOR_EACH (item, &replicas->all) {
        const struct replica *replica = replica_at(item);
        count += counts(replica) && seconds_since_acknowledgement(replica) <=
                                        replicas->services->settings->min_replicas_max_lag;
    }
    return count;
}

size_t replicas_count_at(const struct replicas *replicas, uint64_t offset)
{
    size_t count = 0;
    LIST_FOR_EACH (item, &replicas->all) {
        const struct replica *replica = replica_at(item);
        count += counts(replica) && replica->said.acknowledged >= offset;
    }
    return count;
}

size_t replicas_count_synced(const struct replicas *replicas, uint64_t offset)
{
    size_t count = 0;
    LIST_FOR_EACH (item, &replicas->all) {
        const struct replica *replica = replica_at(item);
        count += counts(replica) && replica->said.reports_syncs && replica->said.synced >= offset;
    }
    return count;
}

bool replicas_lack(const struct replicas *replicas, uint64_t offset)
{
    LIST_FOR_EACH (item, &replicas->all) {
        const struct replica *replica = replica_at(item);
        uint64_t reached = replica->said.uses_sync ? replica->offset : replica->said.acknowledged;
        if (replica->state == REPLICA_ONLINE && reached < offset) {
            return true;
        }
    }
    return false;
}

static bool is_at(const struct replica *replica, struct slice host, int64_t port)
{
    return port && replica->said.announced_port == port && slice_is(host, host_of(replica));
}

bool replicas_have(const struct replicas *replicas, struct slice host, int64_t port, bool *online)
{
    bool found = false;
    *online = false;
    LIST_FOR_EACH (item, &replicas->all) {
        if (is_at(replica_at(item), host, port)) {
            found = true;
            *online |= counts(replica_at(item));
        }
    }
    return found;
}

bool replicas_find_at(const struct replicas *replicas, uint64_t offset,
                      struct member_address *address)
{
    LIST_FOR_EACH (item, &replicas->all) {
        const struct replica *replica = replica_at(item);
        bool wanted = address->host[0] ? is_at(replica, slice_of(address->host), address->port)
                                       : replica->said.announced_port != 0;
        if (wanted && counts(replica) && replica->said.acknowledged >= offset) {
            *address = (struct member_address){.port = (int)replica->said.announced_port};
            memcpy(address->host, host_of(replica), strlen(host_of(replica)));
            return true;
        }
    }
    return false;
}

uint64_t replicas_oldest_offset(const struct replicas *replicas)
{
    uint64_t oldest = UINT64_MAX;
    LIST_FOR_EACH (item, &replicas->all) {
        const struct replica *replica = replica_at(item);
        if (!replica->said.wants_snapshot_only && replica->offset < oldest) {
            oldest = replica->offset;
        }
    }
    return oldest;
}

void replicas_describe(const struct replicas *replicas, struct buffer *out)
{
    static const char *const states[] = {"wait_bgsave", "send_bulk", "online"};
    size_t index = 0;
    LIST_FOR_EACH (item, &replicas->all) {
        const struct replica *replica = replica_at(item);
        if (!is_listed(replica)) {
            continue;
        }
        buffer_format(
            out, "slave%zu:ip=%s,port=%" PRId64 ",state=%s,offset=%" PRIu64 ",lag=%" PRId64 "\r\n",
            index++, host_of(replica), replica->said.announced_port, states[replica->state],
            replica->said.acknowledged,
            replica->state == REPLICA_ONLINE ? seconds_since_acknowledgement(replica) : 0);
    }
}

void replicas_reply(const struct replicas *replicas, struct reply *reply)
{
    reply_array(reply, replicas_count_at(replicas, 0));
    LIST_FOR_EACH (item, &replicas->all) {
        const struct replica *replica = replica_at(item);
        char digits[NUMBER_TEXT_SIZE];
        if (counts(replica)) {
            reply_array(reply, 3);
            reply_text(reply, host_of(replica));
            reply_bulk(reply,
                       (struct slice){digits, number_format(replica->said.announced_port, digits)});
            reply_bulk(reply, (struct slice){digits, number_format_unsigned(
                                                         replica->said.acknowledged, digits)});
        }
    }
}
