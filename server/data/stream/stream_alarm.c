#include "server/data/stream/stream_alarm.h"

#include "server/data/group/policy.h"
#include "server/data/stream/stream_queue.h"

static int64_t earlier(int64_t left, int64_t right)
{
    return left < right ? left : right;
}

static int64_t schedules_time(const struct stream_queue *queue)
{
    if (!queue || !queue->schedules.count) {
        return NEVER_DUE;
    }
    int64_t due_ms = schedules_first_due(&queue->schedules);
    return due_ms > queue->fire_from_ms ? due_ms : queue->fire_from_ms;
}

static int64_t retention_time(const struct stream_queue *queue)
{
    return queue && retention_has_limit(&queue->retention) ? queue->trim_at_ms : NEVER_DUE;
}

int64_t stream_alarm_time(const struct stream *stream)
{
    const struct stream_queue *queue = stream_queue(stream);
    return earlier(earlier(schedules_time(queue), retention_time(queue)),
                   groups_alarm_time(stream_groups(stream)));
}
