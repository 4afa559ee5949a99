#include "proto/rdb/crc64.h"

#include <endian.h>

#define REFLECTED_POLYNOMIAL 0x95ac9329ac4bc9b5U

enum {
    STRIDE = 16
};

/* tables[n][byte] is the checksum of that byte followed by n zeros, so the bytes of a stride can be
 * looked up independently of each other. */
static uint64_t tables[STRIDE][256];

/* Runs before main(), so that neither a thread nor a forked child can find the tables half made. */
__attribute__((constructor)) static void fill_tables(void)
{
    for (unsigned byte = 0; byte < 256; byte++) {
        uint64_t crc = byte;
        for (unsigned zeros = 0; zeros < STRIDE; zeros++) {
            for (unsigned bit = 0; bit < 8; bit++) {
                crc = (crc >> 1) ^ (crc & 1 ? REFLECTED_POLYNOMIAL : 0);
            }
            tables[zeros][byte] = crc;
        }
    }
}

static inline uint64_t load_word(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return le64toh(word);
}

/* The checksum of eight bytes followed by `zeros` zeros. */
static inline uint64_t fold(uint64_t word, size_t zeros)
{
    return tables[zeros + 7][word & 255] ^ tables[zeros + 6][word >> 8 & 255] ^
           tables[zeros + 5][word >> 16 & 255] ^ tables[zeros + 4][word >> 24 & 255] ^
           tables[zeros + 3][word >> 32 & 255] ^ tables[zeros + 2][word >> 40 & 255] ^
           tables[zeros + 1][word >> 48 & 255] ^ tables[zeros][word >> 56];
}

uint64_t crc64(uint64_t crc, struct slice bytes)
{
    size_t index = 0;
    for (; bytes.length - index >= STRIDE; index += STRIDE) {
        crc = fold(load_word(bytes.data + index + 8), 0) ^
              fold(load_word(bytes.data + index) ^ crc, 8);
    }
    for (; index < bytes.length; index++) {
        crc = tables[0][(crc ^ (uint8_t)bytes.data[index]) & 255] ^ (crc >> 8);
    }
    return crc;
}
