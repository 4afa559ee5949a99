#include "proto/reply.h"

#include "proto/invariant.h"
#include "proto/resp_encode.h"

static void append_line(struct reply *reply, char type, struct slice text)
{
    buffer_append_byte(reply->out, type);
    buffer_append(reply->out, text);
    buffer_append(reply->out, SLICE("\r\n"));
}

void reply_ok(struct reply *reply)
{
    buffer_append(reply->out, SLICE("+OK\r\n"));
}

void reply_status(struct reply *reply, const char *text)
{
    append_line(reply, '+', slice_of(text));
}

void reply_error(struct reply *reply, const char *format, ...)
{
    struct buffer *out = reply->out;
    buffer_append_byte(out, '-');
    size_t start = out->length;
    va_list arguments;
    va_start(arguments, format);
    buffer_format_list(out, format, arguments);
    va_end(arguments);
    for (size_t index = start; index < out->length; index++) {
        if (out->data[index] == '\r' || out->data[index] == '\n') {
            out->data[index] = ' ';
        }
    }
    buffer_append(out, SLICE("\r\n"));
}

void reply_integer(struct reply *reply, int64_t number)
{
    char digits[NUMBER_TEXT_SIZE];
    append_line(reply, ':', (struct slice){digits, number_format(number, digits)});
}

char *reply_reserve(struct reply *reply, size_t size)
{
    if (reply->limit && reply->out->length + size > reply->limit) {
        reply->overflowed = true;
        return NULL;
    }
    return buffer_reserve(reply->out, size);
}

void reply_advance(struct reply *reply, const char *end)
{
    reply->out->length = (size_t)(end - reply->out->data);
}

void reply_bulk(struct reply *reply, struct slice bytes)
{
    char *out = reply_reserve(reply, bytes.length + RESP_HEADER_SIZE + 2);
    if (out) {
        reply_advance(reply, resp_put_bulk(out, bytes));
    }
}

void reply_text(struct reply *reply, const char *text)
{
    reply_bulk(reply, slice_of(text));
}

void reply_verbatim(struct reply *reply, struct slice text)
{
    if (!reply->resp3) {
        reply_bulk(reply, text);
        return;
    }
    resp_append_header(reply->out, '=', text.length + 4);
    buffer_append(reply->out, SLICE("txt:"));
    buffer_append(reply->out, text);
    buffer_append(reply->out, SLICE("\r\n"));
}

void reply_double(struct reply *reply, struct slice digits)
{
    if (reply->resp3) {
        append_line(reply, ',', digits);
    } else {
        reply_bulk(reply, digits);
    }
}

void reply_null(struct reply *reply)
{
    buffer_append(reply->out, reply->resp3 ? SLICE("_\r\n") : SLICE("$-1\r\n"));
}

void reply_null_array(struct reply *reply)
{
    buffer_append(reply->out, reply->resp3 ? SLICE("_\r\n") : SLICE("*-1\r\n"));
}

void reply_array(struct reply *reply, size_t count)
{
    resp_append_header(reply->out, '*', count);
}

void reply_map(struct reply *reply, size_t pairs)
{
    resp_append_header(reply->out, reply->resp3 ? '%' : '*', reply->resp3 ? pairs : pairs * 2);
}

void reply_set(struct reply *reply, size_t count)
{
    resp_append_header(reply->out, reply->resp3 ? '~' : '*', count);
}

void reply_push(struct reply *reply, size_t count)
{
    resp_append_header(reply->out, reply->resp3 ? '>' : '*', count);
}

size_t reply_position(const struct reply *reply)
{
    return reply->out->length;
}

static void insert_header(struct reply *reply, size_t position, char type, size_t count)
{
    char header[RESP_HEADER_SIZE];
    const char *end = resp_put_header(header, type, count);
    buffer_insert(reply->out, position, (struct slice){header, (size_t)(end - header)});
}

void reply_insert_array(struct reply *reply, size_t position, size_t count)
{
    insert_header(reply, position, '*', count);
}

void reply_insert_map(struct reply *reply, size_t position, size_t pairs)
{
    insert_header(reply, position, reply->resp3 ? '%' : '*', reply->resp3 ? pairs : pairs * 2);
}

void reply_insert_bulk(struct reply *reply, size_t position, struct slice bytes)
{
    struct buffer encoded = {0};
    resp_append_bulk(&encoded, bytes);
    buffer_insert(reply->out, position, buffer_slice(&encoded));
    buffer_free(&encoded);
}

void reply_rewind(struct reply *reply, size_t position)
{
    INVARIANT(position <= reply->out->length);
    reply->out->length = position;
}
