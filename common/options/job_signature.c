#include "common/options/job_signature.h"

#include "common/options/value.h"

void signature_of_job(struct config_signature *signature, const struct job *job)
{
    signature->count = 0;
    for (const struct option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        if (option->agreed) {
            char flag[NAME_BYTES];
            text_format(flag, sizeof flag, "--%s", option->name);
            struct value_text value = value_format(option, job);
            bool is_path = option->takes_path && model_is_file(&job->model);
            signature_add(signature, flag, is_path ? ANY_MODEL_FILE : value.text);
        }
    }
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
        if (option && option->agreed) {
            ok = strings_format(&flags, error, "--%s=%s", option->name, entry->value);
        }
    }
    ok = ok && ARRAY_PUSH(&flags, NULL, error) && options_load_flags(options, flags.items, error);
    strings_close(&flags);
    return ok;
}
