#include "server/commands/queue/dead_letters.h"

#include "proto/memory.h"
#include "proto/number.h"
#include "server/commands/group/group_effects.h"
#include "server/commands/lookup.h"
#include "server/commands/notify.h"
#include "server/commands/parking.h"
#include "server/commands/queue/appending.h"
#include "server/commands/queue/hindrance.h"
#include "server/commands/queue/policies.h"
#include "server/commands/services.h"
#include "server/commands/statistics.h"
#include "server/commands/stream/stream_arguments.h"
#include "server/commands/stream/stream_replies.h"

/* The pairs that end a dead letter. An entry's own fields of the same names come before them. */
enum label {
    LABEL_STREAM,
    LABEL_GROUP,
    LABEL_ID,
    LABEL_DELIVERIES,
    LABEL_COUNT,
};

static const char *const label_names[LABEL_COUNT] = {"_stream", "_group", "_id", "_deliveries"};

enum {
    BATCH_BYTES = 1024 * 1024,
    DEFAULT_REDRIVE_COUNT = 100,
};

static struct slice keep(char **place, struct slice bytes)
{
    struct slice kept = {*place, bytes.length};
    memcpy(*place, bytes.data, bytes.length);
    *place += bytes.length;
    return kept;
}

/* The entry is copied, since an append may evict the block that it lies in. */
static bool append_labelled(struct call *call, struct slice name, struct entry entry,
                            const struct slice labels[LABEL_COUNT], struct failure *failure)
{
    size_t pair_count = entry.pair_count + LABEL_COUNT;
    struct slice *pairs = memory_allocate(2 * pair_count * sizeof *pairs + entry.size);
    char *bytes = (char *)(pairs + 2 * pair_count);
    struct slice *next = pairs;
    for (size_t index = 0; index < entry.pair_count; index++) {
        struct slice field;
        struct slice value;
        entry_next_pair(&entry, &field, &value);
        *next++ = keep(&bytes, field);
        *next++ = keep(&bytes, value);
    }
    for (size_t label = 0; label < LABEL_COUNT; label++) {
        *next++ = slice_of(label_names[label]);
        *next++ = labels[label];
    }
    bool appended = append_own_entry(call, name, pairs, pair_count, failure);
    memory_free(pairs);
    return appended;
}

/* Adds the entry's size to `*bytes`. */
static bool move_entry(struct call *call, const struct target *target, struct stream_id id,
                       int64_t deliveries, size_t *bytes, struct failure *failure)
{
    struct queue_statistics *statistics = &call->services->statistics->queues;
    struct slice name = target->group->policy->dead_letter;
    struct entry entry;
    if (!timers_may_write(call, true, failure)) {
        return false;
    }
    if (!stream_find(target->stream, id, &entry)) {
        statistics->pending_dropped++;
    } else if (slice_equal(name, target->key)) {
        return fail(failure, "the stream is its own dead-letter stream");
    } else {
        char id_text[STREAM_ID_TEXT_SIZE];
        char digits[NUMBER_TEXT_SIZE];
        struct slice labels[LABEL_COUNT] = {target->key,
                                            target->group->name,
                                            stream_id_format(id, id_text),
                                            {digits, number_format(deliveries, digits)}};
        if (!append_labelled(call, name, entry, labels, failure)) {
            return false;
        }
        *bytes += entry.size;
        statistics->dead_lettered++;
    }
    group_acknowledge(target->group, id);
    effect_acknowledged(call, target, &(struct id_list){.ids = &id, .count = 1});
    return true;
}

bool send_dead_letter(struct call *call, const struct target *target, struct stream_id id,
                      int64_t deliveries, struct failure *failure)
{
    return move_entry(call, target, id, deliveries, &(size_t){0}, failure);
}

static void find_spent(const struct call *call, const struct group *group, struct id_list *ids)
{
    struct pending_by_age walk = pending_by_due_time(&group->pending, DUE_SPENT, call->now_ms);
    for (struct pending_entry pending;
         ids->count < POLICY_BATCH && pending_next_by_age(&walk, &pending);) {
        id_list_add(ids, pending.id);
    }
    pending_close_by_age(&walk);
}

void send_due_dead_letters(struct call *call, const struct target *target)
{
    struct hindrance *hindrance = &target->group->policy->dead_lettering;
    struct id_list ids;
    id_list_initialize(&ids);
    find_spent(call, target->group, &ids);
    if (hindrance_clear(hindrance) && hindrance_awaits(call, target, hindrance, &ids)) {
        return;
    }
    size_t bytes = 0;
    for (size_t index = 0; index < ids.count && bytes < BATCH_BYTES; index++) {
        struct pending_entry pending;
        struct failure failure;
        pending_find(&target->group->pending, ids.ids[index], &pending);
        bool readable = entry_is_readable(call, target, pending.id, &failure);
        if (readable &&
            move_entry(call, target, pending.id, delivery_count(&pending), &bytes, &failure)) {
            continue;
        }
        call->services->statistics->queues.dead_letter_failures++;
        hindrance_report(call, target, hindrance, &failure);
        if (readable) {
            break; /* The rest would fare no better. */
        }
    }
}

struct redrive {
    struct slice key; /* Of the dead letters. */
    struct stream *stream;
    struct target target;
    struct walk_range range; /* The dead letters to look at. */
    /* Those that are the group's, and the entry that each stands for. */
    struct id_list letters;
    struct id_list originals;
};

static bool parse_redrive(struct call *call, struct walk_range *out)
{
    *out = (struct walk_range){.high = STREAM_ID_MAX, .most = DEFAULT_REDRIVE_COUNT};
    for (size_t index = 4; index < call->count; index += 2) {
        const struct slice *option = &call->arguments[index];
        bool has_value = index + 1 < call->count;
        if (has_value && slice_is(*option, "COUNT")) {
            int64_t count;
            if (!number_parse(option[1], &count) || count < 1) {
                return call_error(call, "ERR COUNT must be > 0");
            }
            out->most = (uint64_t)count;
        } else if (!has_value || !slice_is(*option, "FROM")) {
            return call_syntax_error(call);
        } else if (!parse_range_start(call, option[1], &out->low)) {
            return false;
        }
    }
    return true;
}

/* False unless the entry is a dead letter of that group. */
static bool read_original_id(struct entry entry, const struct target *target, struct stream_id *out)
{
    if (entry.pair_count < LABEL_COUNT) {
        return false;
    }
    struct slice field;
    struct slice labels[LABEL_COUNT];
    for (size_t index = LABEL_COUNT; index < entry.pair_count; index++) {
        entry_next_pair(&entry, &field, &labels[0]);
    }
    for (size_t label = 0; label < LABEL_COUNT; label++) {
        entry_next_pair(&entry, &field, &labels[label]);
        if (!slice_equal(field, slice_of(label_names[label]))) {
            return false;
        }
    }
    return slice_equal(labels[LABEL_STREAM], target->key) &&
           slice_equal(labels[LABEL_GROUP], target->group->name) &&
           stream_id_parse(labels[LABEL_ID], 0, out);
}

/* Returns where the next call should start: 0-0 at the end of the stream. */
static struct stream_id find_letters(struct redrive *redrive)
{
    struct stream_cursor cursor;
    stream_walk(redrive->stream, redrive->range.low, STREAM_ID_MAX, &cursor);
    uint64_t left = redrive->range.most;
    for (struct entry entry; stream_next(&cursor, &entry); left--) {
        struct stream_id original;
        if (left == 0) {
            return entry.id;
        }
        if (read_original_id(entry, &redrive->target, &original)) {
            id_list_add(&redrive->letters, entry.id);
            id_list_add(&redrive->originals, original);
        }
    }
    return STREAM_ID_ZERO;
}

/* Of the dead letters, and of the originals that are known so far. */
static bool redrive_has_blocks(struct call *call, const struct redrive *redrive)
{
    struct page_needs needs = call_needs(call);
    struct walk_range range = redrive->range;
    range.most++;
    stream_need_range(redrive->stream, range, &needs);
    for (size_t index = 0; index < redrive->originals.count; index++) {
        stream_need_entry(redrive->target.stream, redrive->originals.ids[index], &needs);
    }
    return call_has_blocks(call, &needs);
}

/* The stream may have been made anew, with another entry under the same ID. */
static bool has_original(const struct redrive *redrive, struct stream_id letter_id,
                         struct stream_id original_id)
{
    struct entry letter;
    struct entry original;
    if (!stream_find(redrive->stream, letter_id, &letter) ||
        !stream_find(redrive->target.stream, original_id, &original) ||
        letter.pair_count != original.pair_count + LABEL_COUNT) {
        return false;
    }
    for (size_t index = 0; index < original.pair_count; index++) {
        struct slice kept[2];
        struct slice found[2];
        entry_next_pair(&letter, &kept[0], &kept[1]);
        entry_next_pair(&original, &found[0], &found[1]);
        if (!slice_equal(kept[0], found[0]) || !slice_equal(kept[1], found[1])) {
            return false;
        }
    }
    return true;
}

/* Leaves in the two lists those that were handed back. */
static void hand_back(struct call *call, struct redrive *redrive)
{
    const struct target *target = &redrive->target;
    size_t count = 0;
    for (size_t index = 0; index < redrive->letters.count; index++) {
        struct stream_id letter = redrive->letters.ids[index];
        struct stream_id original = redrive->originals.ids[index];
        if (has_original(redrive, letter, original)) {
            group_release(target->group, original, 0);
            stream_delete(redrive->stream, letter);
            redrive->letters.ids[count] = letter;
            redrive->originals.ids[count++] = original;
        }
    }
    redrive->letters.count = redrive->originals.count = count;
    if (count) {
        effect_released(call, target, &redrive->originals);
        effect_deleted(call, redrive->key, &redrive->letters);
        notify(call, EVENT_STREAM, "xdel", redrive->key);
        key_changed(call, redrive->key);
        key_ready(call, target->key);
        policy_keep_time(call, target);
    }
}

static void reply_redriven(struct reply *reply, struct stream_id next, size_t redriven, size_t left)
{
    reply_array(reply, 3);
    reply_id(reply, next);
    reply_integer(reply, (int64_t)redriven);
    reply_integer(reply, (int64_t)left);
}

static void run_redrive(struct call *call, struct redrive *redrive)
{
    if (!redrive_has_blocks(call, redrive)) {
        return;
    }
    struct stream_id next = find_letters(redrive);
    if (!redrive_has_blocks(call, redrive)) {
        return;
    }
    size_t found = redrive->letters.count;
    hand_back(call, redrive);
    reply_redriven(call->reply, next, redrive->letters.count, found - redrive->letters.count);
}

void command_xredrive(struct call *call)
{
    struct redrive redrive = {.key = call->arguments[1]};
    if (!parse_redrive(call, &redrive.range) ||
        !lookup_stream(call, redrive.key, &redrive.stream) ||
        !require_named_target(call, call->arguments[2], call->arguments[3], &redrive.target)) {
        return;
    }
    if (redrive.stream == redrive.target.stream) {
        call_error(call, "ERR a stream cannot be its own dead-letter stream");
    } else if (!redrive.stream) {
        reply_redriven(call->reply, STREAM_ID_ZERO, 0, 0);
    } else {
        id_list_initialize(&redrive.letters);
        id_list_initialize(&redrive.originals);
        run_redrive(call, &redrive);
        id_list_free(&redrive.letters);
        id_list_free(&redrive.originals);
    }
}
