#include "common/options/signature.h"

#include <string.h>

#include "common/options/value.h"

void signature_of_job(struct config_signature *signature, const struct job *job)
{
    signature->count = 0;
    for (const struct option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        if (option->agreed) {
            char flag[NAME_BYTES];
            text_format(flag, sizeof flag, "--%s", option->name);
            signature_add(signature, flag, value_format(option, job).text);
        }
    }
}

void signature_add(struct config_signature *signature, const char *name, const char *value)
{
    if (signature->count < SIGNATURE_ENTRIES_MAX) {
        struct signature_entry *entry = &signature->items[signature->count++];
        text_format(entry->name, sizeof entry->name, "%s", name);
        text_format(entry->value, sizeof entry->value, "%s", value);
    }
}

const char *signature_find(const struct config_signature *signature, const char *name)
{
    for (size_t i = 0; i < signature->count; i++) {
        if (strcmp(signature->items[i].name, name) == 0) {
            return signature->items[i].value;
        }
    }
    return NULL;
}

bool signature_match(const struct config_signature *saved, const struct config_signature *own,
                     const char *const *names, struct error *error)
{
    for (; *names; names++) {
        const char *there = signature_find(saved, *names);
        const char *here = signature_find(own, *names);
        if (there && strcmp(there, here) != 0) {
            return FAIL(error, STATUS_REFUSED, "%s is \"%s\" there, and \"%s\" here", *names, there,
                        here);
        }
    }
    return true;
}

bool signature_to_options(const struct config_signature *signature, struct options *options,
                          struct error *error)
{
    struct strings flags = {0};
    *options = (struct options){0};
    bool ok = true;
    for (size_t i = 0; ok && i < signature->count; i++) {
        const struct signature_entry *entry = &signature->items[i];
        const struct option *option = option_find(span_of(entry->name + strspn(entry->name, "-")));
        ok = !option || !option->agreed ||
             strings_format(&flags, error, "--%s=%s", option->name, entry->value);
    }
    ok = ok && ARRAY_PUSH(&flags, NULL, error) && options_load_flags(options, flags.items, error);
    strings_close(&flags);
    return ok;
}
