#include "server/data/stream/stream_id.h"

enum {
    LONGEST_TEXT = 127
};

/* Redis reads each half much as strtoull() does, so blanks and a sign may lead. It refuses a minus
 * sign only where the text is a canonical negative integer, and we refuse every one but zero's. */
static bool parse_half(struct slice text, uint64_t *out)
{
    while (text.length && (*text.data == ' ' || (*text.data >= '\t' && *text.data <= '\r'))) {
        text = slice_after(text, 1);
    }
    bool negative = text.length && *text.data == '-';
    if (negative || (text.length && *text.data == '+')) {
        text = slice_after(text, 1);
    }
    return number_parse_unsigned(text, out) && !(negative && *out);
}

bool stream_id_parse(struct slice text, uint64_t missing_sequence, struct stream_id *out)
{
    if (text.length == 0 || text.length > LONGEST_TEXT) {
        return false;
    }
    const char *dash = memchr(text.data, '-', text.length);
    size_t ms_length = dash ? (size_t)(dash - text.data) : text.length;
    struct stream_id id = {0, missing_sequence};
    if (!parse_half((struct slice){text.data, ms_length}, &id.ms) ||
        (dash && !parse_half(slice_after(text, ms_length + 1), &id.sequence))) {
        return false;
    }
    *out = id;
    return true;
}
