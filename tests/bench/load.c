/* weir-load: sends a workload to a server on this machine, and checks every reply. Each connection
 * sends a batch of requests, and the next batch once all their replies are in. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "tests/bench/workloads.h"

enum {
    MOST_CONNECTIONS = 1000,
    MOST_PIPELINE = 1000,
    PATIENCE_MS = 60000,
};

struct load {
    const struct workload *workload;
    size_t pipeline;
    size_t unsent; /* Requests. */
    size_t client_count;
    struct client clients[MOST_CONNECTIONS];
    struct pollfd sockets[MOST_CONNECTIONS];
};

static size_t parse_count(const char *text, const char *name, size_t most)
{
    char *end = NULL;
    unsigned long long count = strtoull(text, &end, 10);
    if (*end != '\0' || count == 0 || count > most) {
        die("%s must be from 1 to %zu, not '%s'", name, most, text);
    }
    return count;
}

static void connect_clients(struct load *load, int port)
{
    for (unsigned number = 0; number < load->client_count; number++) {
        redisContext *connection = redisConnect("127.0.0.1", port);
        if (connection == NULL || connection->err != 0) {
            die("cannot connect: %s", connection != NULL ? connection->errstr : "out of memory");
        }
        load->clients[number] = (struct client){
            .connection = connection, .number = number, .random = (uint64_t)number << 40};
        load->sockets[number] = (struct pollfd){.fd = connection->fd, .events = POLLIN};
    }
}

/* Starts the next batch if the last one is done. False once the client has nothing to wait for. */
static bool send_requests(struct load *load, struct client *client)
{
    if (client->awaited == 0) {
        for (size_t sent = 0; sent < load->pipeline && load->unsent > 0; sent++, load->unsent--) {
            load->workload->request(client);
        }
    }
    for (int done = 0; !done;) {
        if (redisBufferWrite(client->connection, &done) != REDIS_OK) {
            die("cannot send: %s", client->connection->errstr);
        }
    }
    return client->awaited > 0;
}

static void read_replies(const struct load *load, struct client *client)
{
    if (redisBufferRead(client->connection) != REDIS_OK) {
        die("cannot read: %s", client->connection->errstr);
    }
    for (;;) {
        void *reply = NULL;
        if (redisGetReplyFromReader(client->connection, &reply) != REDIS_OK) {
            die("bad reply: %s", client->connection->errstr);
        }
        if (reply == NULL) {
            return;
        }
        if (client->awaited == 0) {
            die("a reply came for no request");
        }
        client->awaited--;
        load->workload->check(client, reply);
        freeReplyObject(reply);
    }
}

static void run(struct load *load)
{
    size_t busy = 0;
    for (size_t index = 0; index < load->client_count; index++) {
        busy += send_requests(load, &load->clients[index]);
    }
    while (busy > 0) {
        int ready = poll(load->sockets, load->client_count, PATIENCE_MS);
        if (ready <= 0) {
            die("no reply: %s", ready == 0 ? "timed out" : strerror(errno));
        }
        for (size_t index = 0; index < load->client_count; index++) {
            if (load->sockets[index].revents != 0) {
                read_replies(load, &load->clients[index]);
                busy -= !send_requests(load, &load->clients[index]);
            }
        }
    }
}

int main(int count, char **arguments)
{
    if (count != 6) {
        die("usage: weir-load PORT WORKLOAD OPERATIONS CONNECTIONS PIPELINE");
    }
    struct load load = {
        .workload = workload_find(arguments[2]),
        .client_count = parse_count(arguments[4], "CONNECTIONS", MOST_CONNECTIONS),
        .pipeline = parse_count(arguments[5], "PIPELINE", MOST_PIPELINE),
    };
    if (load.workload == NULL) {
        die("there is no workload '%s'", arguments[2]);
    }
    size_t operations = parse_count(arguments[3], "OPERATIONS", UINT32_MAX);
    if (operations % load.workload->operations != 0) {
        die("OPERATIONS must be a multiple of %u", load.workload->operations);
    }
    load.unsent = operations / load.workload->operations;

    connect_clients(&load, (int)parse_count(arguments[1], "PORT", UINT16_MAX));
    run(&load);
    for (size_t index = 0; index < load.client_count; index++) {
        redisFree(load.clients[index].connection);
    }
    return EXIT_SUCCESS;
}
