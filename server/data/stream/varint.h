/* Numbers in seven bits a byte, lowest first; a set top bit says that more follow. */
#pragma once

#include <stdint.h>

#include "proto/slice.h"

static inline size_t varint_size(uint64_t number)
{
    return number < 0x80 ? 1 : (size_t)(70 - __builtin_clzll(number)) / 7;
}

static inline char *varint_put(char *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7) {
        *out++ = (char)(number | 0x80);
    }
    *out++ = (char)number;
    return out;
}

/* The readers trust their input, and advance `*at` past what they read. */
static inline uint64_t varint_take(const char **at)
{
    const unsigned char *bytes = (const unsigned char *)*at;
    uint64_t number = *bytes & 0x7fU;
    for (unsigned shift = 7; *bytes++ & 0x80; shift += 7) {
        number |= (uint64_t)(*bytes & 0x7fU) << shift;
    }
    *at = (const char *)bytes;
    return number;
}

/* A length, then that many bytes. */
static inline struct slice varint_take_string(const char **at)
{
    size_t length = varint_take(at);
    struct slice string = {*at, length};
    *at += length;
    return string;
}
