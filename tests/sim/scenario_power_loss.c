/* A primary and its replicas, with tiny segments, blocks and caches, whose disks and power fail. */
#include "server/commands/replication/state.h"
#include "tests/sim/node.h"
#include "tests/sim/scenario.h"
#include "tests/sim/tally.h"
#include "tests/sim/workload.h"

enum {
    PRIMARY = 0,
    MOST_REPLICAS = 2,
    /* A replica that could not load a snapshot waits up to 30 seconds. */
    CATCH_UP_WITHIN_US = 90 * SECOND,
};

struct cluster {
    struct node *nodes[1 + MOST_REPLICAS];
    int count;
    int64_t usual_calm_us;
    bool has_errors;
    bool is_healed;
};

static struct trap trap_at_random(const struct cluster *cluster)
{
    static const enum fault faults[] = {FAULT_POWER_CUT, FAULT_POWER_CUT, FAULT_KILL,
                                        FAULT_IO_ERROR, FAULT_NO_SPACE};
    struct trap trap = {faults[below(cluster->has_errors ? 5 : 3)]};
    trap.step = one_in(3) ? NULL : step_at_random();
    trap.skips = below(trap.step ? 2 : 24);
    return trap;
}

static void restart(void *context, uint64_t unused)
{
    (void)unused;
    struct node *node = context;
    const struct cluster *cluster = node->owner;
    if (node->is_up) {
        return;
    }
    if (!cluster->is_healed && one_in(3)) {
        node->disk.trap = trap_at_random(cluster);
    }
    if (!cluster->is_healed && node->host != PRIMARY && one_in(6)) {
        TRACE("%s: WIPED", node->name);
        volume_wipe(&node->disk.volume);
    }
    node_start(node);
    /* A full sync may follow, and is over too soon for chance alone to strike it often. */
    if (!cluster->is_healed && node->host != PRIMARY && one_in(4)) {
        node->disk.trap =
            (struct trap){trap_at_random(cluster).fault, step_of_kind(FILE_UNFINISHED)};
    }
}

static void on_stopped(void *node, uint64_t unused)
{
    world_after(latency(30 * MILLISECOND), NULL, restart, node, unused);
}

static void give_space_back(void *node, uint64_t unused)
{
    (void)unused;
    ((struct node *)node)->disk.capacity = 0;
}

static void fill_disk(struct node *node)
{
    static const uint64_t rooms[] = {1, 8 * 1024, 100 * 1024, 800 * 1024};
    uint64_t room = ANY_OF(rooms);
    TRACE("%s: NEARLY FULL", node->name);
    node->disk.capacity = volume_used(&node->disk.volume) + 1 + below(room);
    world_after(between(1, 400 * MILLISECOND), NULL, give_space_back, node, 0);
}

static void disturb_network(const struct cluster *cluster, struct node *node)
{
    int other = one_in(4) ? CLIENT_HOST : (int)below((uint64_t)cluster->count);
    int64_t duration_us = between(1, 600 * MILLISECOND);
    switch (below(5)) {
    case 0:
        wires_partition(node->host, other, duration_us);
        break;
    case 1:
        wires_partition(other, node->host, duration_us);
        break;
    case 2:
        node_freeze(node, duration_us);
        break;
    default:
        host_reset_any(node->host);
    }
}

static void disturb(void *context, uint64_t unused)
{
    struct cluster *cluster = context;
    if (cluster->is_healed) {
        return;
    }
    struct node *node = cluster->nodes[one_in(4) ? PRIMARY : below((uint64_t)cluster->count)];
    uint64_t roll = below(100);
    if (roll < 50) {
        node->disk.trap = trap_at_random(cluster);
    } else if (roll < 66) {
        node_crash(node, roll < 60 ? FAULT_POWER_CUT : FAULT_KILL);
    } else if (roll < 69) {
        node_terminate(node);
    } else if (roll < 82) {
        disturb_network(cluster, node);
    } else if (roll < 84) {
        node->calendar_bias_us += between(-100, 100) * SECOND;
    } else if (roll < 90 && cluster->has_errors) {
        fill_disk(node);
    } else if (roll < 95 && node->host != PRIMARY) {
        send_and_forget(node->host, node->is_up && node->services.settings->appendonly
                                        ? "CONFIG SET appendonly no"
                                        : "CONFIG SET appendonly yes");
    } else {
        send_and_forget(node->host, "BGREWRITEAOF");
    }
    world_after(between(1, 2 * cluster->usual_calm_us), NULL, disturb, cluster, unused);
}

static void add_node(struct cluster *cluster)
{
    static const int rewrite_sizes[] = {300, 2000, 8000, 40000};
    static const int rewrite_percentages[] = {1, 100, 400};
    static const int cache_sizes[] = {0, 2000, 1000000};
    static const char *const policies[] = {"always", "always", "everysec", "no"};
    int host = cluster->count++;
    struct buffer options = {0};
    buffer_format(&options, "--repl-backlog-size 16384 --repl-timeout 3 --shutdown-timeout 1");
    buffer_format(&options, " --repl-ping-replica-period 1 --databases 2");
    buffer_format(&options, " --auto-aof-rewrite-min-size %d", ANY_OF(rewrite_sizes));
    buffer_format(&options, " --auto-aof-rewrite-percentage %d", ANY_OF(rewrite_percentages));
    buffer_format(&options, " --stream-cache-size %d", ANY_OF(cache_sizes));
    buffer_format(&options, " --stream-node-max-entries %d", (int)between(1, 6));
    if (host != PRIMARY) {
        buffer_format(&options, " --appendfsync %s", ANY_OF(policies));
        buffer_format(&options, " --replicaof " NODE_PREFIX "%d %d", (int)below((uint64_t)host),
                      NODE_PORT);
    }
    struct node *node = cluster->nodes[host] = node_new(host, options.data);
    buffer_free(&options);
    node->owner = cluster;
    node->on_stopped = on_stopped;
    world_after(host == PRIMARY ? 0 : latency(100 * MILLISECOND), NULL, restart, node, 0);
}

static int find_primary(void *context)
{
    (void)context;
    return PRIMARY;
}

static bool have_caught_up(void *context)
{
    const struct cluster *cluster = context;
    const struct replication *primary = cluster->nodes[PRIMARY]->services.replication;
    for (int host = 0; host < cluster->count; host++) {
        const struct replication *own = cluster->nodes[host]->services.replication;
        if (!cluster->nodes[host]->is_up || replication_is_stale(own) ||
            own->applied != primary->applied ||
            strcmp(history_current(&own->log.history)->id.text,
                   history_current(&primary->log.history)->id.text) != 0) {
            return false;
        }
    }
    return true;
}

static void heal(struct cluster *cluster)
{
    TRACE("the faults end");
    cluster->is_healed = true;
    wires_heal();
    for (int host = 0; host < cluster->count; host++) {
        cluster->nodes[host]->disk.trap = (struct trap){0};
        cluster->nodes[host]->disk.capacity = 0;
    }
}

static void check_the_end(struct cluster *cluster, struct workload *workload)
{
    if (!workload_settle(workload)) {
        return;
    }
    /* What an earlier kill left in the cache has not been put to the test yet. */
    for (int host = 0; host < cluster->count; host++) {
        if (one_in(2)) {
            node_crash(cluster->nodes[host], FAULT_POWER_CUT);
        }
    }
    for (int host = 0; host < cluster->count; host++) {
        if (world_await(have_caught_up, cluster, CATCH_UP_WITHIN_US, "the replicas to catch up")) {
            workload_verify(workload, host);
        }
    }
}

static void run(void)
{
    struct cluster cluster = {.has_errors = one_in(2)};
    int64_t duration_us = between(300 * MILLISECOND, 1500 * MILLISECOND);
    cluster.usual_calm_us = duration_us / between(3, 16);
    for (int64_t count = one_in(4) ? between(1, 1 + MOST_REPLICAS) : 2; count > 0; count--) {
        add_node(&cluster);
    }
    struct workload *workload = workload_start((struct workload_options){
        .node_count = cluster.count,
        .find_primary = find_primary,
        .duration_us = duration_us,
        .errands = (size_t)between(40, 240),
        .allows_refusals = cluster.has_errors,
    });
    world_after(between(1, cluster.usual_calm_us), NULL, disturb, &cluster, 0);
    world_run_for(duration_us);
    heal(&cluster);
    check_the_end(&cluster, workload);
    for (int host = 0; host < cluster.count; host++) {
        node_crash(cluster.nodes[host], FAULT_KILL);
    }
}

static void require_coverage(void)
{
    fake_disk_require_coverage();
    tally("ENOSPC", "from a full disk", 0);
    tally("errands", "acknowledged", 0);
    tally("errands", "refused", 0);
    tally("audits", "of a primary", 0);
    tally("audits", "of a replica", 0);
    tally("stops", "after a failed sync", 0);
    tally("stops", "on request", 0);
}

const struct scenario power_loss_scenario = {"power-loss", require_coverage, run};
