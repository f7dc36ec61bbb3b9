#include "common/options/terms.h"

#include <string.h>

#include "common/options/value.h"

void terms_of_job(struct terms *terms, const struct job *job)
{
    terms->count = 0;
    for (const struct option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        if (option->agreed) {
            char flag[NAME_BYTES];
            text_format(flag, sizeof flag, "--%s", option->name);
            terms_add(terms, flag, value_format(option, job).text);
        }
    }
}

void terms_add(struct terms *terms, const char *name, const char *value)
{
    if (terms->count < TERMS_MAX) {
        struct term *term = &terms->items[terms->count++];
        text_format(term->name, sizeof term->name, "%s", name);
        text_format(term->value, sizeof term->value, "%s", value);
    }
}

const char *terms_find(const struct terms *terms, const char *name)
{
    for (size_t i = 0; i < terms->count; i++) {
        if (strcmp(terms->items[i].name, name) == 0) {
            return terms->items[i].value;
        }
    }
    return NULL;
}

bool terms_match(const struct terms *saved, const struct terms *own, const char *const *names,
                 struct error *error)
{
    for (; *names; names++) {
        const char *there = terms_find(saved, *names);
        const char *here = terms_find(own, *names);
        if (there && strcmp(there, here) != 0) {
            return FAIL(error, STATUS_REFUSED, "%s is \"%s\" there, and \"%s\" here", *names, there,
                        here);
        }
    }
    return true;
}

bool terms_to_options(const struct terms *terms, struct options *options, struct error *error)
{
    struct strings flags = {0};
    *options = (struct options){0};
    bool ok = true;
    for (size_t i = 0; ok && i < terms->count; i++) {
        const struct term *term = &terms->items[i];
        const struct option *option = option_find(span_of(term->name + strspn(term->name, "-")));
        ok = !option || !option->agreed ||
             strings_format(&flags, error, "--%s=%s", option->name, term->value);
    }
    ok = ok && ARRAY_PUSH(&flags, NULL, error) && options_load_flags(options, flags.items, error);
    strings_close(&flags);
    return ok;
}
