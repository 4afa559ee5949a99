#include "server/data/stream/stream_alarm.h"

int64_t stream_alarm_time(const struct stream *stream)
{
    (void)stream;
    return NEVER_DUE;
}
