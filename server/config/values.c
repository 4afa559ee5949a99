#include "server/config/values.h"

#include "proto/invariant.h"
#include "proto/memory.h"

void values_init(struct values *values)
{
    *values = (struct values){.rows = memory_zeroed(setting_count, sizeof *values->rows)};
    values->settings.config_file = memory_copy_text(SLICE(""));
    values->settings.users = memory_copy_text(SLICE(""));
    for (size_t index = 0; index < setting_count; index++) {
        const struct setting *setting = &setting_table[index];
        struct failure failure;
        bool valid = values_set(values, setting, slice_of(setting->initial), &failure);
        INVARIANT(valid);
        values->rows[index].given = false;
    }
}

void values_free(struct values *values)
{
    for (size_t index = 0; index < setting_count; index++) {
        memory_free(values->rows[index].text);
    }
    memory_free(values->rows);
    settings_free(&values->settings);
}

static void remember(struct values *values, const struct setting *setting, struct slice text)
{
    struct value *value = value_of(values, setting);
    memory_free(value->text);
    *value = (struct value){memory_copy_text(text), true};
}

static bool set_alone(struct values *values, const struct setting *setting, struct slice text,
                      struct failure *failure)
{
    struct buffer canonical = {0};
    bool valid = setting_parse(setting, text, &values->settings, &canonical, failure);
    if (valid) {
        remember(values, setting, buffer_slice(&canonical));
    }
    buffer_free(&canonical);
    return valid;
}

/* The backlog's default suits a disk, and is too much to keep in RAM. */
static void fit_backlog(struct values *values)
{
    const struct setting *backlog = setting_find(SLICE("repl-backlog-size"));
    struct value *value = value_of(values, backlog);
    if (value->text && !value->given) {
        struct failure failure;
        const char *size = values->settings.appendonly ? backlog->initial : "16mb";
        bool valid = set_alone(values, backlog, slice_of(size), &failure);
        INVARIANT(valid);
        value->given = false;
    }
}

bool values_set(struct values *values, const struct setting *setting, struct slice text,
                struct failure *failure)
{
    bool valid = set_alone(values, setting, text, failure);
    if (setting->field == offsetof(struct settings, appendonly)) {
        fit_backlog(values);
    }
    return valid;
}

void values_restore(struct values *values, const struct setting *setting, struct value before)
{
    struct failure failure;
    bool valid = set_alone(values, setting, slice_of(before.text), &failure);
    INVARIANT(valid);
    value_of(values, setting)->given = before.given;
    fit_backlog(values);
}

void values_set_primary(struct values *values, struct slice host, int port)
{
    struct settings *settings = &values->settings;
    char *copy = memory_copy_text(host); /* `host` may be the string that it replaces. */
    memory_free(settings->replicaof_host);
    settings->replicaof_host = copy;
    settings->replicaof_port = *copy ? port : 0;

    struct buffer text = {0};
    if (*copy) {
        buffer_format(&text, "%s %d", copy, port);
    }
    remember(values, setting_find(SLICE("replicaof")), buffer_slice(&text));
    buffer_free(&text);
}

const char *values_shown(const struct values *values, const struct setting *setting)
{
    return setting->flags & SETTING_READS_DEFAULT ? setting->initial
                                                  : value_of(values, setting)->text;
}

void values_name_ignored(const struct values *values, const struct setting *setting,
                         struct buffer *out)
{
    buffer_append(out, slice_of(setting->name));
    const char *shown = values_shown(values, setting);
    if (strcmp(shown, value_of(values, setting)->text) != 0) {
        buffer_format(out, " (stays \"%s\")", shown);
    }
}
