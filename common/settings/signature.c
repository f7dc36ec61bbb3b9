#include "common/settings/signature.h"

#include <string.h>

#include "common/base/text.h"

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
