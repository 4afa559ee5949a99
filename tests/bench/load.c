/* weir-load: sends a workload to a server on this machine, checks every reply, and prints the time
 * taken and the latency of a batch as JSON.
 *
 * With a RATE of 0 each connection sends a batch once the last is answered. Otherwise batches leave
 * on a schedule, and latency counts from it, so a server cannot hide a stall by slowing the load.
 */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "tests/bench/workloads.h"

enum {
    MOST_CONNECTIONS = 20000,
    MOST_PIPELINE = 1000,
    LEAST_PREPARED = 1 << 16, /* Far more than any server compresses together. */
    MOST_EVENTS = 256,
    PATIENCE_SECONDS = 60,
    SECOND_NS = 1000000000,
};

struct load {
    const struct workload *workload;
    size_t pipeline;
    size_t rate;       /* Requests a second. */
    struct bytes wait; /* What ends each batch, if anything does. */
    struct bytes prepared;
    size_t *starts; /* Of each prepared request, and then of their end. */
    size_t prepared_count;
    size_t batch_count;
    size_t sent;
    size_t answered;
    int64_t *latencies_ns;
    int64_t began_ns;
    /* What was answered when the last batch left. The rest meet an ever lighter load. */
    int64_t last_sent_ns;
    size_t measured;
    int poller;
    struct client *clients;
    size_t client_count;
};

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory) {
        die("out of memory");
    }
    return memory;
}

static int64_t now_ns(void)
{
    struct timespec time;
    if (clock_gettime(CLOCK_MONOTONIC, &time) != 0) {
        die("cannot read the clock: %s", strerror(errno));
    }
    return time.tv_sec * (int64_t)SECOND_NS + time.tv_nsec;
}

static size_t parse_count(const char *text, const char *name, size_t least, size_t most)
{
    char *end = NULL;
    unsigned long long count = strtoull(text, &end, 10);
    if (end == text || *end != '\0' || count < least || count > most) {
        die("%s must be from %zu to %zu, not '%s'", name, least, most, text);
    }
    return count;
}

static void check_wait(const struct element *element)
{
    expect(element, element->depth ? REDIS_REPLY_INTEGER : REDIS_REPLY_ARRAY, -1);
    if (element->number < 1) {
        die("WAITAOF says that the write is not synced");
    }
}

/* hiredis takes the result for the object that was made, and only needs it not to be NULL. */
static void *visit(const redisReadTask *task, const char *text, long long number)
{
    struct client *client = task->privdata;
    struct element element = {task->type, 0, task->idx, text, number};
    if (task->type == REDIS_REPLY_ERROR) {
        die("the server answered: %.*s", (int)number, text);
    }
    for (; task->parent; task = task->parent) {
        element.depth++;
    }
    if (client->answered == client->load->pipeline) {
        check_wait(&element);
    } else {
        client->load->workload->check(client, &element);
    }
    return client;
}

static void *on_string(const redisReadTask *task, char *text, size_t length) /* NOLINT: hiredis's */
{
    return visit(task, text, (long long)length);
}

#if HIREDIS_MAJOR == 0
typedef int array_size;
#else
typedef size_t array_size;
#endif

static void *on_array(const redisReadTask *task, array_size size)
{
    return visit(task, NULL, (long long)size);
}

static void *on_integer(const redisReadTask *task, long long number)
{
    return visit(task, NULL, number);
}

static void *on_nil(const redisReadTask *task)
{
    (void)task;
    die("a reply is nil");
}

static void connect_clients(struct load *load, int port)
{
    static redisReplyObjectFunctions visitors = {.createString = on_string,
                                                 .createArray = on_array,
                                                 .createInteger = on_integer,
                                                 .createNil = on_nil};
    load->clients = allocate(load->client_count, sizeof *load->clients);
    load->poller = epoll_create1(0);
    for (unsigned number = 0; number < load->client_count; number++) {
        redisContext *connection = redisConnect("127.0.0.1", port);
        if (connection == NULL || connection->err != 0) {
            die("cannot connect: %s", connection != NULL ? connection->errstr : "out of memory");
        }
        struct client *client = &load->clients[number];
        *client = (struct client){load, connection, number};
        connection->reader->fn = &visitors;
        connection->reader->privdata = client;
        connection->reader->maxbuf = 0;
        if (epoll_ctl(load->poller, EPOLL_CTL_ADD, connection->fd,
                      &(struct epoll_event){EPOLLIN, {client}}) != 0) {
            die("cannot watch a connection: %s", strerror(errno));
        }
    }
}

/* A whole number of requests for each key. */
static void prepare(struct load *load, size_t keys)
{
    uint64_t random = 0;
    load->prepared_count = (LEAST_PREPARED + keys - 1) / keys * keys;
    load->starts = allocate(load->prepared_count + 1, sizeof *load->starts);
    for (size_t index = 0; index < load->prepared_count; index++) {
        load->workload->prepare(&load->prepared, &random, (unsigned)(index % keys));
        load->starts[index + 1] = load->prepared.length;
    }
}

static void send_all(const struct client *client, struct bytes *bytes)
{
    for (size_t done = 0; done < bytes->length;) {
        ssize_t count = write(client->connection->fd, bytes->data + done, bytes->length - done);
        if (count < 0) {
            die("cannot send: %s", strerror(errno));
        }
        done += (size_t)count;
    }
    bytes->length = 0;
}

/* A replica of Redis reports a sync only when it is next asked, or a second later. So with no other
 * connection to ask, WAITAOF must not reach it together with the write. */
static bool waits_apart(const struct load *load)
{
    return load->client_count == 1;
}

static void send_batch(struct load *load, struct client *client)
{
    for (size_t place = 0; place < load->pipeline; place++) {
        if (load->prepared_count) {
            const size_t *start =
                &load->starts[(load->sent * load->pipeline + place) % load->prepared_count];
            bytes_add(&client->output, load->prepared.data + start[0], start[1] - start[0]);
        } else {
            load->workload->request(client);
        }
    }
    if (load->wait.length && !waits_apart(load)) {
        bytes_add(&client->output, load->wait.data, load->wait.length);
    }
    load->sent++;
    client->awaited += load->pipeline + (load->wait.length != 0);
    client->sent_ns = now_ns();
    load->last_sent_ns = client->sent_ns;
    load->measured = load->answered;
    send_all(client, &client->output);
}

/* The connections take the scheduled batches in turn. */
static int64_t due_ns(const struct load *load, size_t batch)
{
    return load->began_ns + (int64_t)((double)(batch * load->pipeline) * 1e9 / (double)load->rate);
}

static void end_reply(struct load *load, struct client *client)
{
    client->is_following_up = client->follow_up.length != 0;
    if (client->is_following_up) {
        send_all(client, &client->follow_up);
        return;
    }
    if (client->awaited-- == 0) {
        die("a reply came for no request");
    }
    if (++client->answered < load->pipeline + (load->wait.length != 0)) {
        if (client->answered == load->pipeline && waits_apart(load)) {
            bytes_add(&client->output, load->wait.data, load->wait.length);
            send_all(client, &client->output);
        }
        return;
    }
    size_t batch = client->batches++ * load->client_count + client->number;
    client->answered = 0;
    load->latencies_ns[load->answered++] =
        now_ns() - (load->rate ? due_ns(load, batch) : client->sent_ns);
    if (!load->rate && load->sent < load->batch_count) {
        send_batch(load, client);
    }
}

static void read_replies(struct load *load, struct client *client)
{
    static char bytes[64 * 1024];
    redisReader *reader = client->connection->reader;
    ssize_t count = read(client->connection->fd, bytes, sizeof bytes);
    if (count <= 0) {
        die("cannot read: %s", count ? strerror(errno) : "the server closed the connection");
    }
    void *reply = NULL;
    int status = redisReaderFeed(reader, bytes, (size_t)count);
    while (status == REDIS_OK && (status = redisReaderGetReply(reader, &reply)) == REDIS_OK &&
           reply) {
        end_reply(load, client);
    }
    if (status != REDIS_OK) {
        die("bad reply: %s", reader->errstr);
    }
}

/* Sends what is due, and waits for a reply or the next batch, whichever comes first. */
static void keep_schedule(struct load *load)
{
    int64_t wait_ns = due_ns(load, load->sent) - now_ns();
    if (wait_ns <= 0) {
        send_batch(load, &load->clients[load->sent % load->client_count]);
    } else if (ppoll(&(struct pollfd){load->poller, POLLIN}, 1,
                     &(struct timespec){wait_ns / SECOND_NS, wait_ns % SECOND_NS}, NULL) < 0) {
        die("cannot wait: %s", strerror(errno));
    }
}

static void run(struct load *load)
{
    load->began_ns = now_ns();
    while (!load->rate && load->sent < load->client_count && load->sent < load->batch_count) {
        send_batch(load, &load->clients[load->sent]);
    }
    while (load->answered < load->batch_count) {
        bool is_scheduling = load->rate && load->sent < load->batch_count;
        if (is_scheduling) {
            keep_schedule(load);
        }
        struct epoll_event events[MOST_EVENTS];
        int ready = epoll_wait(load->poller, events, MOST_EVENTS,
                               is_scheduling ? 0 : PATIENCE_SECONDS * 1000);
        if (ready < 0 || (ready == 0 && !is_scheduling)) {
            die("no reply: %s", ready == 0 ? "timed out" : strerror(errno));
        }
        for (int index = 0; index < ready; index++) {
            read_replies(load, events[index].data.ptr);
        }
    }
}

static int ascending(const void *left, const void *right)
{
    return (*(const int64_t *)left > *(const int64_t *)right) -
           (*(const int64_t *)left < *(const int64_t *)right);
}

static void report(struct load *load)
{
    size_t count = load->measured ? load->measured : load->answered;
    int64_t spent_ns = (load->measured ? load->last_sent_ns : now_ns()) - load->began_ns;
    double seconds = (double)spent_ns / 1e9 * (double)load->answered / (double)count;
    const int64_t *sorted = load->latencies_ns;
    qsort(load->latencies_ns, count, sizeof *sorted, ascending);
    printf("{\"seconds\": %f, \"p50_ns\": %lld, \"p99_ns\": %lld, \"p999_ns\": %lld}\n", seconds,
           (long long)sorted[count / 2], (long long)sorted[count * 99 / 100],
           (long long)sorted[count * 999 / 1000]);
}

int main(int count, char **arguments)
{
    static struct load load;
    if (count != 9) {
        die("usage: weir-load PORT WORKLOAD OPERATIONS CONNECTIONS PIPELINE KEYS RATE WAITAOF");
    }
    load.workload = workload_find(arguments[2]);
    if (load.workload == NULL) {
        die("there is no workload '%s'", arguments[2]);
    }
    load.client_count = parse_count(arguments[4], "CONNECTIONS", 1, MOST_CONNECTIONS);
    load.pipeline = parse_count(arguments[5], "PIPELINE", 1, MOST_PIPELINE);
    load.rate = parse_count(arguments[7], "RATE", 0, SECOND_NS);
    size_t operations = parse_count(arguments[3], "OPERATIONS", 1, UINT32_MAX);
    size_t in_batch = load.pipeline * load.workload->operations;
    if (operations % in_batch != 0) {
        die("OPERATIONS must be a multiple of %zu", in_batch);
    }
    load.batch_count = operations / in_batch;
    load.latencies_ns = allocate(load.batch_count, sizeof *load.latencies_ns);
    if (parse_count(arguments[8], "WAITAOF", 0, 1)) {
        add_command(&load.wait, (const char *[]){"WAITAOF", "1", "1", "0"}, 4);
    }
    if (load.workload->prepare) {
        prepare(&load, parse_count(arguments[6], "KEYS", 1, UINT32_MAX));
    }
    if (prctl(PR_SET_TIMERSLACK, 1) != 0) {
        die("cannot ask for exact timers: %s", strerror(errno));
    }
    connect_clients(&load, (int)parse_count(arguments[1], "PORT", 1, UINT16_MAX));
    run(&load);
    report(&load);
    return EXIT_SUCCESS;
}
