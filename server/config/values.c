#include "server/config/values.h"

#include "proto/invariant.h"
#include "proto/memory.h"

void values_init(struct values *values)
{
    *values = (struct values){.rows = memory_zeroed(setting_count, sizeof *values->rows)};
    values->settings.config_file = memory_copy_text(SLICE(""));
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

bool values_set(struct values *values, const struct setting *setting, struct slice text,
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
