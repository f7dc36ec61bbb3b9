#include "common/options/sources.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/options/job_file.h"
#include "common/options/paddle.h"
#include "common/options/value.h"

enum {
    PREFIX_LENGTH = sizeof VARIABLE_PREFIX - 1
};

static bool is_value(const char *word)
{
    return word && strncmp(word, "--", 2) != 0;
}

/* Paths add up, one to a line. For other options the last flag counts. */
static bool set_flag(struct options *options, const struct option *option, const char *text,
                     struct error *error)
{
    char where[NAME_BYTES + 2];
    text_format(where, sizeof where, "--%s", option->name);
    const char *earlier = options->settings[option - OPTIONS].text;
    if (option == option_named("positive") && earlier && *text && strcmp(earlier, text) != 0 &&
        options->settings[option - OPTIONS].origin == ORIGIN_FLAG) {
        log_warning("--positive is given twice, and only the last counts; for both, put a comma "
                    "between them");
    }
    if (option->type != OPTION_PATHS || !earlier || !*earlier || !*text) {
        return options_set(options, option, text, ORIGIN_FLAG, where, error);
    }
    char *joined;
    if (asprintf(&joined, "%s\n%s", earlier, text) < 0) {
        return FAIL(error, STATUS_FAILED, "out of memory");
    }
    bool ok = options_set(options, option, joined, ORIGIN_FLAG, where, error);
    free(joined);
    return ok;
}

/* Takes the words that belong to a flag off *next. A flag with no value unsets its option. */
static bool take_values(struct options *options, const struct option *option, const char *attached,
                        char *const **next, struct error *error)
{
    const char *text = attached;
    bool ignored;
    if (!text && option->type == OPTION_SWITCH) {
        bool stated = **next && (!***next || value_to_switch(span_of(**next), &ignored));
        text = stated ? *(*next)++ : "true";
    } else if (!text) {
        text = is_value(**next) ? *(*next)++ : "";
    }
    TRY(set_flag(options, option, text, error));
    while (option->type == OPTION_PATHS && is_value(**next)) {
        TRY(set_flag(options, option, *(*next)++, error));
    }
    return true;
}

bool source_flags(struct options *options, char *const *arguments, struct error *error)
{
    char unknown[ERROR_MESSAGE_BYTES] = "";
    while (*arguments) {
        const char *word = strcmp(*arguments, "-h") == 0 ? "--help" : *arguments;
        arguments++;
        if (word[0] != '-' || !word[1]) {
            return FAIL(error, STATUS_INVALID, "%s belongs to no option; --help lists them",
                        span_quote(span_of(word)).text);
        }
        const char *equals = strchr(word, '=');
        struct span name = {word + strspn(word, "-"), 0};
        name.length = strcspn(name.bytes, "=");
        const struct option *option = is_value(word) ? NULL : option_find(name);
        if (option) {
            TRY(take_values(options, option, equals ? equals + 1 : NULL, &arguments, error));
            continue;
        }
        text_append(unknown, sizeof unknown, "%sunknown option %.*s (nearest: --%s)",
                    *unknown ? "; " : "", (int)strcspn(word, "="), word,
                    option_nearest(name)->name);
        while (is_value(*arguments)) {
            arguments++;
        }
    }
    if (*unknown) {
        return FAIL(error, STATUS_INVALID, "%s", unknown);
    }
    return true;
}

static const struct option *find_variable(struct span name)
{
    const struct option *option = option_find(name);
    return option && !option->flag_only ? option : NULL;
}

static bool apply_variable(struct options *options, struct span variable, const char *text,
                           struct error *error)
{
    char where[2 * NAME_BYTES];
    text_format(where, sizeof where, "%.*s", (int)variable.length, variable.bytes);
    if (paddle_knows(variable)) {
        return paddle_set(options, variable, text, ORIGIN_PADDLE_ENVIRONMENT, where, error);
    }
    if (strncmp(where, VARIABLE_PREFIX, PREFIX_LENGTH) != 0) {
        return true;
    }
    struct span name = span_of(where + PREFIX_LENGTH);
    const struct option *option = find_variable(name);
    if (!option) {
        log_warning("ignoring the unknown variable %s (nearest: %s)", where,
                    option_variable(option_nearest(name)).text);
    }
    return !option || options_set(options, option, text, ORIGIN_ENVIRONMENT, where, error);
}

bool source_environment(struct options *options, struct error *error)
{
    for (char **entry = environ; *entry; entry++) {
        struct span text = span_of(*entry);
        struct span variable;
        span_split(&text, '=', &variable);
        if (text.length > 0) {
            TRY(apply_variable(options, variable, text.bytes, error));
        }
    }
    return true;
}

/* Another tool's key is passed over, unless it looks like an option that lost its prefix. */
static bool check_foreign_key(const struct assignment *assignment, const char *where,
                              struct error *error)
{
    const struct option *meant =
        find_variable(span_of(assignment->key + strspn(assignment->key, "-")));
    if (!meant || assignment->referenced) {
        return true;
    }
    if (!meant->warns_bare) {
        return FAIL(error, STATUS_INVALID, "it would have no effect; the option's key is %s",
                    option_variable(meant).text);
    }
    log_warning("%s: it has no effect; the option's key is %s", where, option_variable(meant).text);
    return true;
}

static bool apply_assignment(struct options *options, const struct assignment *assignment,
                             const char *where, struct error *error)
{
    if (paddle_knows(span_of(assignment->key))) {
        if (*assignment->problem) {
            return FAIL(error, STATUS_INVALID, "%s", assignment->problem);
        }
        return paddle_set(options, span_of(assignment->key), assignment->value, ORIGIN_PADDLE_FILE,
                          where, error);
    }
    if (strncasecmp(assignment->key, VARIABLE_PREFIX, PREFIX_LENGTH) != 0) {
        return check_foreign_key(assignment, where, error);
    }
    struct span name = span_of(assignment->key + PREFIX_LENGTH);
    const struct option *option = find_variable(name);
    if (!option) {
        return FAIL(error, STATUS_INVALID, "unknown key (nearest: %s)",
                    option_variable(option_nearest(name)).text);
    }
    if (strcmp(option->name, "config") == 0) {
        return FAIL(error, STATUS_INVALID, "a job file cannot name another");
    }
    if (*assignment->problem && options->settings[option - OPTIONS].origin <= ORIGIN_FILE) {
        return FAIL(error, STATUS_INVALID, "%s", assignment->problem);
    }
    return options_set(options, option, assignment->value, ORIGIN_FILE, where, error);
}

bool source_job_file(struct options *options, const char *path, struct error *error)
{
    struct job_file file;
    bool ok = job_file_read(&file, path, error);
    for (size_t i = 0; ok && i < file.count; i++) {
        char where[PATH_MAX];
        text_format(where, sizeof where, "%s:%u: %s", path, file.items[i].line, file.items[i].key);
        if (!apply_assignment(options, &file.items[i], where, error)) {
            ok = FAIL_WITHIN(error, "%s", where);
        }
    }
    job_file_close(&file);
    return ok;
}
