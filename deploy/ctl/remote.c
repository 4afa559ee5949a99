#include "deploy/ctl/remote.h"

#include <errno.h>

#include "deploy/ctl/waiting.h"
#include "proto/number.h"
#include "proto/printable.h"

static redisReply nothing = {.type = REDIS_REPLY_NIL};

static bool give_up(struct remote *remote, const char *cause)
{
    if (!remote->failed) {
        remote->failed = true;
        fail(&remote->failure, "%s: %s", remote->target.name,
             was_interrupted() ? "interrupted" : cause);
    }
    return false;
}

bool remote_open(struct remote *remote, const struct target *target, int64_t timeout_ms)
{
    struct timeval timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000};
    *remote =
        (struct remote){*target, redisConnectWithTimeout(target->host, target->port, timeout)};
    redisContext *context = remote->context;
    if (!context || context->err || redisSetTimeout(context, timeout) != REDIS_OK) {
        return give_up(remote, context ? context->errstr : "out of memory");
    }
    struct failure cause;
    remote->wire = (struct wire){context->fd, timeout_ms};
    if (target->tls && !wire_secure(&remote->wire, target->host, &cause)) {
        return give_up(remote, cause.message);
    }
    if (target->password[0]) {
        reply_free(target->user[0]
                       ? remote_call(remote, "AUTH %s %s", target->user, target->password)
                       : remote_call(remote, "AUTH %s", target->password));
    }
    return !remote->failed;
}

void remote_close(struct remote *remote)
{
    wire_free(&remote->wire);
    redisFree(remote->context);
    remote->context = NULL;
}

struct wire remote_take_wire(struct remote *remote)
{
    struct wire wire = remote->wire;
    remote->wire = (struct wire){.descriptor = -1};
    return wire;
}

static redisReply *exchange_over_tls(struct remote *remote, const char *format, va_list arguments)
{
    redisReader *reader = remote->context->reader;
    struct failure cause;
    void *reply = NULL;
    bool sound = wire_send_command_list(&remote->wire, &cause, format, arguments);
    while (sound && !reply) {
        struct slice bytes;
        sound = wire_some(&remote->wire, SIZE_MAX, &bytes, &cause) &&
                ((redisReaderFeed(reader, bytes.data, bytes.length) == REDIS_OK &&
                  redisReaderGetReply(reader, &reply) == REDIS_OK) ||
                 fail(&cause, "%s", reader->errstr));
    }
    if (!sound) {
        give_up(remote, remote->wire.timed_out ? "it does not answer" : cause.message);
    }
    return reply ? reply : &nothing;
}

bool remote_forgive(struct remote *remote)
{
    if (remote->was_refused) {
        remote->failed = remote->was_refused = false;
    }
    return !remote->failed;
}

static redisReply *exchange(struct remote *remote, const char *format, va_list arguments)
{
    if (remote->failed || was_interrupted()) {
        give_up(remote, "");
        return &nothing;
    }
    if (remote->target.tls) {
        return exchange_over_tls(remote, format, arguments);
    }
    redisReply *reply = redisvCommand(remote->context, format, arguments);
    if (!reply) {
        bool late = remote->context->err == REDIS_ERR_IO && errno == EAGAIN;
        give_up(remote, late ? "it does not answer" : remote->context->errstr);
    }
    return reply ? reply : &nothing;
}

redisReply *remote_try(struct remote *remote, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    redisReply *reply = exchange(remote, format, arguments);
    va_end(arguments);
    return reply;
}

redisReply *remote_call(struct remote *remote, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    redisReply *reply = exchange(remote, format, arguments);
    va_end(arguments);
    if (reply->type != REDIS_REPLY_ERROR) {
        return reply;
    }
    struct failure cause;
    bool locked = slice_starts_with(reply_bytes(reply), SLICE("NOAUTH"));
    fail(&cause, "%.*s was refused: %s%s", (int)strcspn(format, " "), format,
         printable(reply_bytes(reply)).text,
         locked ? " Give a password in a redis:// URL or in WEIR_PASSWORD." : "");
    give_up(remote, cause.message);
    remote->was_refused = true;
    reply_free(reply);
    return &nothing;
}

void reply_free(redisReply *reply)
{
    if (reply != &nothing) {
        freeReplyObject(reply);
    }
}

size_t reply_count(const redisReply *reply)
{
    return reply->type == REDIS_REPLY_ARRAY ? reply->elements : 0;
}

const redisReply *reply_at(const redisReply *reply, size_t index)
{
    return index < reply_count(reply) ? reply->element[index] : &nothing;
}

const redisReply *reply_field(const redisReply *pairs, const char *name)
{
    for (size_t index = 0; index < reply_count(pairs); index += 2) {
        if (slice_is(reply_bytes(reply_at(pairs, index)), name)) {
            return reply_at(pairs, index + 1);
        }
    }
    return &nothing;
}

struct slice reply_bytes(const redisReply *reply)
{
    return reply->str ? (struct slice){reply->str, reply->len} : SLICE("");
}

/* NOLINTNEXTLINE(misc-no-recursion): hiredis bounds the depth of a reply. */
bool replies_are_equal(const redisReply *left, const redisReply *right)
{
    bool equal = left->type == right->type && left->integer == right->integer &&
                 slice_equal(reply_bytes(left), reply_bytes(right)) &&
                 reply_count(left) == reply_count(right);
    for (size_t index = 0; equal && index < reply_count(left); index++) {
        equal = replies_are_equal(left->element[index], right->element[index]);
    }
    return equal;
}

struct slice take_until(struct slice *rest, char separator)
{
    const char *end = rest->length ? memchr(rest->data, separator, rest->length) : NULL;
    struct slice taken = {rest->data, end ? (size_t)(end - rest->data) : rest->length};
    *rest = slice_after(*rest, taken.length + (end != NULL));
    return taken;
}

static struct slice find_value(struct slice rest, char between_items, char after_name,
                               const char *name)
{
    while (rest.length) {
        struct slice item = take_until(&rest, between_items);
        if (slice_is(take_until(&item, after_name), name)) {
            return take_until(&item, '\r');
        }
    }
    return SLICE("");
}

struct slice info_field(const redisReply *info, const char *name)
{
    return find_value(reply_bytes(info), '\n', ':', name);
}

struct slice info_part(struct slice field, const char *name)
{
    return find_value(field, ',', '=', name);
}

int64_t number_or(struct slice text, int64_t otherwise)
{
    int64_t number = 0;
    return number_parse(text, &number) ? number : otherwise;
}

bool info_next_database(struct slice *rest, int *database)
{
    while (rest->length) {
        struct slice line = take_until(rest, '\n');
        struct slice name = take_until(&line, ':');
        int64_t number =
            slice_starts_with(name, SLICE("db")) ? number_or(slice_after(name, 2), -1) : -1;
        if (number >= 0 && number <= INT32_MAX) {
            *database = (int)number;
            return true;
        }
    }
    return false;
}

bool scan_next(struct scan *scan, struct slice *item)
{
    while (!scan->page || scan->position == reply_count(reply_at(scan->page, 1))) {
        struct slice cursor = scan->page ? reply_bytes(reply_at(scan->page, 0)) : SLICE("0");
        if (scan->page && (!cursor.length || slice_is(cursor, "0"))) {
            return false;
        }
        redisReply *page = scan->key.data ? remote_call(scan->remote, scan->format,
                                                        BYTES(scan->key), BYTES(cursor))
                                          : remote_call(scan->remote, scan->format, BYTES(cursor));
        scan_close(scan);
        scan->page = page;
        scan->position = 0;
    }
    *item = reply_bytes(reply_at(reply_at(scan->page, 1), scan->position++));
    return true;
}

void scan_close(struct scan *scan)
{
    if (scan->page) {
        reply_free(scan->page);
        scan->page = NULL;
    }
}
