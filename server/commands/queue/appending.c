#include "server/commands/queue/appending.h"

#include "proto/printable.h"
#include "server/commands/effects.h"
#include "server/commands/expiry.h"
#include "server/commands/lookup.h"
#include "server/commands/notify.h"
#include "server/commands/queue/retention.h"
#include "server/commands/stream/stream_replies.h"

bool append_own_entry(struct call *call, struct slice name, const struct slice *pairs,
                      size_t pair_count, struct failure *failure)
{
    struct key *key = keyspace_find(call->keyspace, call->database, name);
    if (key && key_is_expired(call, key)) {
        expiry_delete(call->services, call->database, key);
        key = NULL;
    }
    if (key && key_type(key) != KEY_STREAM) {
        return fail(failure, "the key '%s' holds a %s, not a stream", printable(name).text,
                    key_type_name(key_type(key)));
    }
    struct stream_id next = key ? stream_last_id(key_stream(key)) : STREAM_ID_ZERO;
    if (!stream_id_increment(&next)) {
        return fail(failure, "the stream '%s' has exhausted the last possible ID",
                    printable(name).text);
    }
    if (!stream_entry_fits(pairs, pair_count)) {
        return fail(failure, "the entry is too large to be stored");
    }
    if (!key) {
        key = key_new_stream(name, stream_new());
        notify_new(call, name);
        keyspace_insert(call->keyspace, call->database, key, NO_EXPIRY);
    }
    struct stream_id now = {(uint64_t)call->now_ms, 0};
    struct stream_id id = stream_id_less(now, next) ? next : now;
    struct block_limits limits = {(uint64_t)call->settings->stream_node_max_entries,
                                  (uint64_t)call->settings->stream_node_max_bytes};
    stream_append(key_stream(key), id, pairs, pair_count, limits);

    effect_begin(call, 3 + 2 * pair_count);
    effect_argument(call, SLICE("XADD"));
    effect_argument(call, name);
    effect_id(call, id);
    for (size_t index = 0; index < 2 * pair_count; index++) {
        effect_argument(call, pairs[index]);
    }
    notify(call, EVENT_STREAM, "xadd", name);
    key_changed(call, name);
    retention_stir(call, name, key_stream(key));
    return true;
}
