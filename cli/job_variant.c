#include "cli/job_variant.h"

#include <string.h>

#include "common/base/output_file.h"
#include "common/options/print.h"

static const char *const SEARCH_OPTIONS[] = {"auto",    "grid",     "grid-bsz", "grid-epoch",
                                             "grid-lr", "grid-dir", "config",   NULL};
static const char *const OUTPUT_OPTIONS[] = {
    "checkpoints", "summary", "loss-log",       "log-dir",      "report",  "curves",
    "tensorboard", "export",  "bad-lines-file", "keep-serving", "publish", NULL};

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(name, *names) != 0) {
        names++;
    }
    return *names != NULL;
}

bool job_variant_drops(const struct option *option)
{
    return is_among(option->name, SEARCH_OPTIONS) || is_among(option->name, OUTPUT_OPTIONS);
}

/* Paths add up, so the option is emptied first. */
bool job_variant_change(struct strings *changes, const char *name, const char *value,
                        struct error *error)
{
    TRY(strings_format(changes, error, "--%s=", name));
    return !*value || strings_format(changes, error, "--%s=%s", name, value);
}

static bool unset_all(struct strings *flags, const char *const *names, struct error *error)
{
    for (; *names; names++) {
        TRY(job_variant_change(flags, *names, "", error));
    }
    return true;
}

bool job_variant_load(struct options *variant, const struct options *base,
                      enum variant_outputs outputs, const struct strings *changes,
                      struct error *error)
{
    *variant = (struct options){0};
    struct strings flags = {0};
    bool ok = options_list_flags(base, &flags, error) && unset_all(&flags, SEARCH_OPTIONS, error) &&
              (outputs == WITH_OUTPUTS || unset_all(&flags, OUTPUT_OPTIONS, error)) &&
              strings_extend(&flags, changes->items, changes->count, error) &&
              ARRAY_PUSH(&flags, NULL, error) && options_load_flags(variant, flags.items, error);
    strings_close(&flags);
    return ok;
}

void job_variant_print(const struct options *variant, FILE *stream)
{
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        if (!OPTIONS[i].flag_only && options_given(variant, OPTIONS[i].name)) {
            print_assignment(stream, &OPTIONS[i], variant->settings[i].text);
            fputc('\n', stream);
        }
    }
}

bool job_variant_write(const struct options *variant, const char *path, struct error *error)
{
    struct deadline deadline = {.timeout_ms = cluster_timeout_ms(&variant->job.cluster)};
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (stream) {
        job_variant_print(variant, stream);
    }
    bool ok = stream && fclose(stream) == 0
                  ? output_replace(path, (struct span){text, length}, &deadline, error)
                  : FAIL(error, STATUS_FAILED, "out of memory");
    free(text);
    return ok;
}
