/* Unsigned integers of one to eight bytes, in either byte order. */
#pragma once

#include <stddef.h>
#include <stdint.h>

static inline uint64_t load_little_endian(const char *bytes, size_t size)
{
    uint64_t number = 0;
    for (size_t index = 0; index < size; index++) {
        number |= (uint64_t)(uint8_t)bytes[index] << (8 * index);
    }
    return number;
}

static inline uint64_t load_big_endian(const char *bytes, size_t size)
{
    uint64_t number = 0;
    for (size_t index = 0; index < size; index++) {
        number = number << 8 | (uint8_t)bytes[index];
    }
    return number;
}

static inline void store_little_endian(char *bytes, size_t size, uint64_t number)
{
    for (size_t index = 0; index < size; index++) {
        bytes[index] = (char)(number >> (8 * index));
    }
}

static inline void store_big_endian(char *bytes, size_t size, uint64_t number)
{
    for (size_t index = 0; index < size; index++) {
        bytes[size - 1 - index] = (char)(number >> (8 * index));
    }
}

/* The value of a two's complement number that is `bits` wide. */
static inline int64_t extend_sign(uint64_t number, size_t bits)
{
    uint64_t sign = (uint64_t)1 << (bits - 1) % 64;
    return (int64_t)((number ^ sign) - sign);
}
