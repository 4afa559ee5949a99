#include "deploy/ctl/migrate/survey.h"

#include <inttypes.h>

#include "deploy/ctl/migrate/vocabulary.h"
#include "deploy/ctl/output.h"
#include "proto/printable.h"
#include "server/commands/lacking.h"

enum {
    MOST_FOREIGN_TYPES = 32
};

struct redis_survey {
    struct remote *redis;
    struct survey_limits limits;
    redisReply *info;
    cJSON *obstacles;
    cJSON *by_hand;
    int64_t keys_seen;
    struct printable types[MOST_FOREIGN_TYPES];
    size_t type_count;
};

/* `subject` is a server's bytes, and `advice` is printable. */
static void record(struct redis_survey *survey, cJSON *list, const char *kind, struct slice subject,
                   const char *advice)
{
    cJSON *item = json_append(list);
    bool blocks = list == survey->obstacles;
    cJSON_AddStringToObject(item, "kind", kind);
    json_add_text(item, "subject", subject);
    cJSON_AddStringToObject(item, "advice", advice);
    print("%s%-8s%s  %s %s: %s\n", blocks ? colour_for(false) : "", blocks ? "Obstacle" : "By hand",
          blocks ? colour_end() : "", kind, json_shown(item, "subject"), advice);
}

static void record_count(struct redis_survey *survey, cJSON *list, const char *field,
                         const char *kind, const char *advice)
{
    struct slice count = info_field(survey->info, field);
    if (number_or(count, 0) > 0) {
        record(survey, list, kind, count, advice);
    }
}

static void survey_settings(struct redis_survey *survey)
{
    struct slice policy = info_field(survey->info, "maxmemory_policy");
    if (policy.length && !slice_is(policy, "noeviction")) {
        record(survey, survey->obstacles, "eviction", policy,
               "Weir never evicts, and at maxmemory refuses writes that add data");
    }
    if (slice_is(info_field(survey->info, "cluster_enabled"), "1")) {
        record(survey, survey->obstacles, "cluster", SLICE("enabled"), "Weir has no cluster mode");
    }
    record_count(survey, survey->obstacles, "number_of_libraries", "functions",
                 "Weir has no functions; use EVAL, and FUNCTION FLUSH before the move");
    record_count(survey, survey->by_hand, "number_of_cached_scripts", "scripts",
                 "scripts do not replicate; clients must load them again on NOSCRIPT");
}

/* It may be refused to this user, so an error is no finding. */
static void survey_access(struct redis_survey *survey)
{
    redisReply *users = remote_try(survey->redis, "ACL USERS");
    for (size_t index = 0; index < reply_count(users); index++) {
        struct slice name = reply_bytes(reply_at(users, index));
        if (!slice_is(name, "default")) {
            record(survey, survey->by_hand, "user", name,
                   "ACL users do not replicate; define it on every member");
        }
    }
    if (users->type == REDIS_REPLY_ERROR) {
        record(survey, survey->by_hand, "user", SLICE("unknown"),
               "ACL USERS was refused; define any users on every member");
    }
    reply_free(users);
    redisReply *events = remote_try(survey->redis, "CONFIG GET notify-keyspace-events");
    if (reply_bytes(reply_at(events, 1)).length) {
        record(survey, survey->by_hand, "setting", reply_bytes(reply_at(events, 0)),
               "settings do not replicate; set it on every member");
    }
    reply_free(events);
    redisReply *hello = remote_try(survey->redis, "PUBSUB NUMSUB __sentinel__:hello");
    if (reply_at(hello, 1)->integer > 0) {
        record(survey, survey->obstacles, "sentinel", SLICE("connected"),
               "Sentinels would undo the move; send each SENTINEL REMOVE first");
    }
    reply_free(hello);
}

static void survey_module(struct redis_survey *survey, struct slice line)
{
    struct slice name = info_part(line, "name");
    /* These come with the server. Their use shows among the types and the commands. */
    if (!slice_is(name, "vectorset") && !slice_is(name, "lua")) {
        record(survey, survey->obstacles, "module", name, "Weir has no modules");
    }
}

static bool is_among(struct slice name, const char *const *list)
{
    while (*list && !slice_is(name, *list)) {
        list++;
    }
    return *list != NULL;
}

static void survey_command(struct redis_survey *survey, struct slice name, struct slice counters)
{
    struct slice rest = name;
    int64_t calls = number_or(info_part(counters, "calls"), 0);
    if (!calls || is_among(name, weir_commands)) {
        return;
    }
    struct failure advice;
    const char *feature = lacking_feature(take_until(&rest, '|'));
    fail(&advice, "called %" PRId64 " time%s, and Weir has no %s", calls, calls == 1 ? "" : "s",
         feature ? feature : "such command");
    record(survey, survey->obstacles, "command", name, advice.message);
}

static void survey_lines(struct redis_survey *survey)
{
    for (struct slice rest = reply_bytes(survey->info); rest.length;) {
        struct slice line = take_until(&rest, '\n');
        struct slice name = take_until(&line, ':');
        if (slice_is(name, "module")) {
            survey_module(survey, line);
        } else if (slice_starts_with(name, SLICE("cmdstat_"))) {
            survey_command(survey, slice_after(name, strlen("cmdstat_")), line);
        }
    }
}

static bool is_new_foreign_type(const struct redis_survey *survey, struct slice type)
{
    bool known = !type.length || slice_is(type, "none") || is_among(type, weir_types);
    for (size_t index = 0; index < survey->type_count; index++) {
        known |= strcmp(printable(type).text, survey->types[index].text) == 0;
    }
    return !known && survey->type_count < MOST_FOREIGN_TYPES;
}

static void survey_database(struct redis_survey *survey, int database)
{
    struct scan scan = {survey->redis, "SCAN %b COUNT 500"};
    struct failure text;
    struct slice key;
    int64_t seen = 0;
    fail(&text, "%d", database);
    if (database >= survey->limits.databases) {
        record(survey, survey->obstacles, "database", slice_of(text.message),
               "it holds keys, so start Weir with a higher \"databases\"");
    }
    reply_free(remote_call(survey->redis, "SELECT %d", database));
    for (; seen < survey->limits.keys && scan_next(&scan, &key); seen++) {
        redisReply *type = remote_call(survey->redis, "TYPE %b", BYTES(key));
        if (is_new_foreign_type(survey, reply_bytes(type))) {
            survey->types[survey->type_count++] = printable(reply_bytes(type));
            fail(&text, "Weir has no such type; one key is %s in db%d", printable(key).text,
                 database);
            record(survey, survey->obstacles, "type", reply_bytes(type), text.message);
        }
        reply_free(type);
    }
    if (scan_next(&scan, &key)) {
        print("Looked at only %" PRId64 " keys of db%d\n", seen, database);
    }
    scan_close(&scan);
    survey->keys_seen += seen;
}

int survey_redis(struct remote *redis, struct survey_limits limits, cJSON *report)
{
    struct redis_survey survey = {redis, limits, remote_call(redis, "INFO everything")};
    survey.obstacles = cJSON_AddArrayToObject(report, "obstacles");
    survey.by_hand = cJSON_AddArrayToObject(report, "by_hand");
    survey_settings(&survey);
    survey_lines(&survey);
    struct slice rest = reply_bytes(survey.info);
    for (int database = 0; info_next_database(&rest, &database);) {
        survey_database(&survey, database);
    }
    survey_access(&survey);
    json_add_number(report, "keys_seen", survey.keys_seen);
    reply_free(survey.info);
    return cJSON_GetArraySize(survey.obstacles);
}
