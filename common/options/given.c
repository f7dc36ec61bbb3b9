#include "common/options/given.h"

#include "common/options/value.h"

static void setting_close(struct setting *setting)
{
    free(setting->text);
    free(setting->where);
}

bool setting_set(struct setting *setting, const char *text, enum origin origin, const char *where,
                 struct error *error)
{
    if (setting->origin > origin) {
        return true;
    }
    struct setting old = *setting;
    *setting = (struct setting){strdup(text), origin, strdup(where)};
    setting_close(&old);
    if (!setting->text || !setting->where) {
        return FAIL(error, STATUS_FAILED, "out of memory");
    }
    return true;
}

bool options_set(struct options *options, const struct option *option, const char *text,
                 enum origin origin, const char *where, struct error *error)
{
    return setting_set(&options->settings[option - OPTIONS], text, origin, where, error);
}

const char *options_given_text(const struct options *options, const struct option *option)
{
    const char *text = options->settings[option - OPTIONS].text;
    return text && *text ? text : NULL;
}

bool options_given(const struct options *options, const char *name)
{
    return options_given_text(options, option_named(name)) != NULL;
}

const char *options_text(const struct options *options, const struct option *option,
                         struct value_text *scratch)
{
    const char *given = options_given_text(options, option);
    *scratch = value_format(option, &options->job);
    return given ? given : scratch->text;
}

bool options_list_flags(const struct options *options, struct strings *flags, struct error *error)
{
    for (const struct option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        const char *given =
            strcmp(option->name, "config") ? options_given_text(options, option) : NULL;
        /* Paths go one to a flag, since the kernel limits the length of a single argument. */
        char separator = option->type == OPTION_PATHS ? '\n' : '\0';
        struct span rest = span_of(given ? given : "");
        for (struct span item; span_split(&rest, separator, &item);) {
            if (item.length > 0) {
                TRY(strings_format(flags, error, "--%s=%.*s", option->name, (int)item.length,
                                   item.bytes));
            }
        }
    }
    return true;
}

void options_close(struct options *options)
{
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        value_close(&OPTIONS[i], &options->job);
        setting_close(&options->settings[i]);
    }
    for (size_t i = 0; i < PADDLE_VARIABLES; i++) {
        setting_close(&options->paddle[i]);
    }
    *options = (struct options){0};
}
