#include "proto/rdb/ziplist.h"

#include "proto/rdb/bytes.h"

enum {
    HEADER_SIZE = 10, /* The size, the offset of the last element, and the count. */
    END_MARK = 0xff,
    LONG_PREVIOUS = 0xfe, /* An element starts with the size of the one before it. */
    FIRST_INTEGER = 0xc0,
    FIRST_IMMEDIATE = 0xf1,
    LAST_IMMEDIATE = 0xfd,
};

bool ziplist_open(struct listpack_reader *reader, struct slice bytes)
{
    if (bytes.length <= HEADER_SIZE || load_little_endian(bytes.data, 4) != bytes.length ||
        (uint8_t)bytes.data[bytes.length - 1] != END_MARK) {
        return false;
    }
    *reader = (struct listpack_reader){
        .rest = {bytes.data + HEADER_SIZE, bytes.length - HEADER_SIZE - 1},
        .stated_count = load_little_endian(bytes.data + 8, 2),
    };
    return true;
}

static size_t integer_width(uint8_t encoding)
{
    switch (encoding) {
    case 0xfe:
        return 1;
    case 0xc0:
        return 2;
    case 0xf0:
        return 3;
    case 0xd0:
        return 4;
    case 0xe0:
        return 8;
    default:
        return 0;
    }
}

/* The size of the element's encoding and content, or 0 if it is malformed. */
static size_t decode(struct slice rest, struct listpack_element *out)
{
    uint8_t encoding = (uint8_t)rest.data[0];
    if (encoding >= FIRST_IMMEDIATE && encoding <= LAST_IMMEDIATE) {
        *out = (struct listpack_element){.integer = encoding - FIRST_IMMEDIATE};
        return 1;
    }
    if (encoding >= FIRST_INTEGER) {
        size_t width = integer_width(encoding);
        if (!width || width >= rest.length) {
            return 0;
        }
        *out = (struct listpack_element){
            .integer = extend_sign(load_little_endian(rest.data + 1, width), 8 * width)};
        return 1 + width;
    }
    static const size_t prefixes[] = {1, 2, 5};
    size_t prefix = prefixes[encoding >> 6];
    if (prefix > rest.length) {
        return 0;
    }
    uint64_t length = prefix == 5 ? load_big_endian(rest.data + 1, 4)
                                  : load_big_endian(rest.data, prefix) & 0x3fffU;
    *out = (struct listpack_element){.string = {rest.data + prefix, length}};
    return length <= rest.length - prefix ? prefix + length : 0;
}

bool ziplist_next(struct listpack_reader *reader, struct listpack_element *out)
{
    size_t previous = reader->rest.length && (uint8_t)*reader->rest.data == LONG_PREVIOUS ? 5 : 1;
    size_t size =
        reader->rest.length > previous ? decode(slice_after(reader->rest, previous), out) : 0;
    if (size) {
        reader->rest = slice_after(reader->rest, previous + size);
        reader->count++;
    }
    return size != 0;
}
