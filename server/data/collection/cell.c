#include "server/data/collection/cell.h"

#include "server/data/collection/item.h"

enum {
    MEDIUM_LIMIT = 1 << 12
};

static size_t pack_integer(char *out, int64_t number)
{
    if (number >= 0 && number <= UINT8_MAX - CELL_SMALL_INTEGER) {
        out[0] = (char)(CELL_SMALL_INTEGER + number);
        return 1;
    }
    if (number >= 0 && number < MEDIUM_LIMIT) {
        out[0] = out[2] = (char)(CELL_MEDIUM_INTEGER + (number >> 8));
        out[1] = (char)number;
        return 3;
    }
    size_t width = integer_bytes(number);
    out[0] = out[1 + width] = (char)(CELL_WIDE_INTEGER + width - 1);
    store_little_endian(out + 1, width, (uint64_t)number);
    return 2 + width;
}

static size_t pack_length(char *out, size_t length)
{
    if (length < CELL_MEDIUM_TEXT) {
        out[0] = (char)length;
        return 1;
    }
    if (length < MEDIUM_LIMIT) {
        out[0] = (char)(CELL_MEDIUM_TEXT + (length >> 8));
        out[1] = (char)length;
        return 2;
    }
    out[0] = (char)CELL_LONG_TEXT;
    store_little_endian(out + 1, 5, length);
    return 6;
}

void cell_pack(struct cell *cell, struct slice text)
{
    int64_t number = 0;
    if (text.length && text.data[0] <= '9' && number_parse(text, &number)) {
        cell->text = SLICE("");
        cell->size = cell->head_size = pack_integer(cell->head, number);
    } else {
        cell->text = text;
        cell->head_size = pack_length(cell->head, text.length);
        cell->size = 2 * cell->head_size + text.length;
    }
}

void cell_write(const struct cell *cell, char *out)
{
    out[0] = out[cell->size - 1] = cell->head[0];
    if (cell->head_size > 1) {
        memcpy(out + 1, cell->head + 1, cell->head_size - 1);
    }
    if (cell->text.length) {
        memcpy(out + cell->head_size, cell->text.data, cell->text.length);
        if (cell->head_size > 1) {
            memcpy(out + cell->size - cell->head_size, cell->head + 1, cell->head_size - 1);
        }
    }
}
