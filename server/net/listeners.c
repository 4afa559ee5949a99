#include "server/net/listeners.h"

#include "proto/logger.h"
#include "proto/memory.h"
#include "proto/number.h"
#include "server/net/socket.h"

enum {
    MOST_ACCEPTED_AT_ONCE = 64
};

struct listeners {
    struct network *network;
    connection_acceptor *accept;
    void *context;
    bool tls;
    size_t count;
    uv_tcp_t *sockets[];
};

static void welcome(struct listeners *listeners, struct connection *connection)
{
    if (connection && listeners->tls) {
        connection_accept_tls(connection);
    }
    if (connection) {
        listeners->accept(listeners->context, connection);
    }
}

static void on_connection(uv_stream_t *stream, int status)
{
    struct listeners *listeners = stream->data;
    if (status < 0) {
        log_warning("Cannot accept a connection: %s", uv_strerror(status));
        return;
    }
    welcome(listeners, connection_accept(listeners->network, stream));
}

void listeners_accept_now(struct listeners *listeners)
{
    for (size_t index = 0; listeners && index < listeners->count; index++) {
        uv_os_fd_t listening = -1;
        if (uv_fileno((uv_handle_t *)listeners->sockets[index], &listening) < 0) {
            continue;
        }
        for (int taken = 0; taken < MOST_ACCEPTED_AT_ONCE; taken++) {
            int descriptor = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
            if (descriptor < 0) {
                break; /* The loop will meet, and report, any error that lasts. */
            }
            welcome(listeners, connection_adopt(listeners->network, descriptor));
        }
    }
}

static int listen_at(struct listeners *listeners, uv_loop_t *loop, const struct addrinfo *address,
                     int backlog)
{
    int status = 0;
    uv_tcp_t *socket = socket_new(loop, &status);
    if (!socket) {
        return status;
    }
    socket->data = listeners;
    status =
        uv_tcp_bind(socket, address->ai_addr, address->ai_family == AF_INET6 ? UV_TCP_IPV6ONLY : 0);
    if (status == 0) {
        status = uv_listen((uv_stream_t *)socket, backlog, on_connection);
    }
    if (status == 0) {
        listeners->sockets[listeners->count++] = socket;
    } else {
        socket_close(socket);
    }
    return status;
}

static int listen_on(struct listeners *listeners, uv_loop_t *loop, const char *name,
                     const struct listen_options *options)
{
    const char *host = name;
    if (strcmp(name, "*") == 0) {
        host = "0.0.0.0";
    } else if (strcmp(name, "::*") == 0) {
        host = "::";
    }
    char service[NUMBER_TEXT_SIZE + 1] = {0};
    number_format(options->port, service);
    struct addrinfo hints = {.ai_family = strchr(host, ':') ? AF_INET6 : AF_INET,
                             .ai_socktype = SOCK_STREAM,
                             .ai_flags = AI_NUMERICSERV};
    uv_getaddrinfo_t lookup;
    int status = uv_getaddrinfo(loop, &lookup, NULL, host, service, &hints);
    if (status == 0) {
        status = listen_at(listeners, loop, lookup.addrinfo, options->backlog);
        uv_freeaddrinfo(lookup.addrinfo);
    }
    return status;
}

static bool is_missing_here(int status)
{
    return status == UV_EADDRNOTAVAIL || status == UV_EAFNOSUPPORT ||
           status == UV_EPROTONOSUPPORT || status == UV_EAI_ADDRFAMILY;
}

static bool listen_on_all(struct listeners *listeners, uv_loop_t *loop,
                          const struct listen_options *options, struct failure *failure)
{
    for (size_t index = 0; index < options->address_count; index++) {
        bool optional = options->addresses[index][0] == '-';
        const char *name = options->addresses[index] + optional;
        int status = listen_on(listeners, loop, name, options);
        if (status < 0 && !(optional && is_missing_here(status))) {
            return fail(failure, "cannot listen on %s port %d: %s (choose another with %s)", name,
                        options->port, uv_strerror(status),
                        status == UV_EADDRINUSE || status == UV_EACCES ? options->port_flag
                                                                       : "--bind");
        }
    }
    return listeners->count || fail(failure, "this machine has none of the addresses in `bind`");
}

struct listeners *listeners_open(struct uv_loop_s *loop, struct network *network,
                                 const struct listen_options *options, connection_acceptor *accept,
                                 void *context, struct failure *failure)
{
    struct listeners *listeners =
        memory_allocate(sizeof *listeners + options->address_count * sizeof(uv_tcp_t *));
    *listeners = (struct listeners){network, accept, context, options->tls};
    if (!listen_on_all(listeners, loop, options, failure)) {
        listeners_close(listeners);
        return NULL;
    }
    return listeners;
}

void listeners_close(struct listeners *listeners)
{
    for (size_t index = 0; listeners && index < listeners->count; index++) {
        socket_close(listeners->sockets[index]);
    }
    memory_free(listeners);
}
