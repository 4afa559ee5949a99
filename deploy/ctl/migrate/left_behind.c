#include "deploy/ctl/migrate/left_behind.h"

#include <inttypes.h>

#include "deploy/ctl/output.h"
#include "proto/memory.h"
#include "proto/printable.h"

enum {
    MOST_KINDS = 64,
    MOST_EXAMPLES = 3,
};

struct tally {
    struct printable kind;
    int64_t keys;
    cJSON *item;
};

/* The server names the kinds, so one that is newer than this table is still counted. */
static const char *meaning_of(const char *kind)
{
    static const char *const meanings[][2] = {
        {"idmp", "idempotency records and settings: an XADD that is resent is added again"},
        {"released", "entries that XNACK released: they stay pending, but are not marked as such"},
        {"schedules", "schedules: entries that still wait are never added"},
        {"retention", "retention: the stream is no longer trimmed by itself"},
        {"field_expiry", "expiry times of hash fields: the fields stay, and never expire"},
    };
    for (size_t index = 0; index < COUNT_OF(meanings); index++) {
        if (strcmp(kind, meanings[index][0]) == 0) {
            return meanings[index][1];
        }
    }
    return "state that Redis cannot take from Weir";
}

static void count_key(struct tally *tallies, cJSON *list, struct slice kind, int database,
                      struct slice key)
{
    struct printable name = printable(kind);
    struct tally *tally = tallies;
    while (tally < tallies + MOST_KINDS - 1 && tally->keys &&
           strcmp(tally->kind.text, name.text) != 0) {
        tally++;
    }
    if (!tally->keys) {
        *tally = (struct tally){name, 0, json_append(list)};
        json_add_text(tally->item, "kind", kind);
        cJSON_AddStringToObject(tally->item, "meaning", meaning_of(name.text));
        cJSON_AddArrayToObject(tally->item, "examples");
    }
    if (tally->keys++ < MOST_EXAMPLES) {
        cJSON *example = json_append(cJSON_GetObjectItem(tally->item, "examples"));
        json_add_number(example, "database", database);
        json_add_text(example, "key", key);
    }
}

static void show(const struct tally *tally)
{
    const cJSON *example = NULL;
    json_add_number(tally->item, "keys", tally->keys);
    print("Left behind, in %" PRId64 " key%s (%s): %s\n", tally->keys, tally->keys == 1 ? "" : "s",
          tally->kind.text, json_shown(tally->item, "meaning"));
    cJSON_ArrayForEach(example, cJSON_GetObjectItem(tally->item, "examples"))
    {
        print("  db%s %s\n", json_shown(example, "database"), json_shown(example, "key"));
    }
}

void report_left_behind(struct remote *weir, cJSON *report)
{
    struct tally *tallies = memory_zeroed(MOST_KINDS, sizeof *tallies);
    cJSON *list = cJSON_AddArrayToObject(report, "left_behind");
    redisReply *info = remote_call(weir, "INFO keyspace");
    struct slice rest = reply_bytes(info);
    for (int database = 0; info_next_database(&rest, &database);) {
        struct scan scan = {weir, "NOTESCAN %b COUNT 500"};
        reply_free(remote_call(weir, "SELECT %d", database));
        for (struct slice key, kind; scan_next(&scan, &key) && scan_next(&scan, &kind);) {
            count_key(tallies, list, kind, database, key);
        }
        scan_close(&scan);
    }
    for (size_t index = 0; index < MOST_KINDS && tallies[index].keys; index++) {
        show(&tallies[index]);
    }
    if (!tallies->keys && !weir->failed) {
        print("No key holds anything that Redis cannot take\n");
    }
    reply_free(info);
    memory_free(tallies);
}
