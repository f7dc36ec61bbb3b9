#include "common/checkpoint/export_facts.h"

#include "common/base/intern.h"
#include "common/base/version.h"

static struct span text_in(const json_t *metadata, const char *key)
{
    const char *text = json_string_value(json_object_get(metadata, key));
    return span_of(text ? text : "");
}

bool export_describe(const json_t *metadata, struct export_facts *facts, struct error *error)
{
    uint64_t format = 0;
    if (span_to_unsigned(text_in(metadata, "sounder_export"), &format) && format > EXPORT_FORMAT) {
        return FAIL(error, STATUS_REFUSED,
                    "it is from a newer Sounder; this one reads up to export format %d",
                    EXPORT_FORMAT);
    }
    span_to_unsigned(text_in(metadata, "steps"), &facts->steps);
    const char *columns = text_in(metadata, "columns").bytes;
    facts->features = columns[0] == '{' ? intern(columns) : NULL;
    json_t *options = json_loads(text_in(metadata, "options").bytes, 0, NULL);
    double log_decay;
    bool ok = format >= 1 && signature_from_json(&facts->signature, options) &&
              span_to_double(text_in(metadata, "log_decay"), &log_decay);
    json_decref(options);
    if (!ok) {
        return FAIL(error, STATUS_INVALID,
                    "it does not describe a model, as the files of sounder export do");
    }
    return true;
}

bool export_find_log_decay(const json_t *metadata, const char *table, double *log_decay,
                           struct error *error)
{
    char own[2 * NAME_BYTES];
    text_format(own, sizeof own, "log_decay.%s", table);
    const char *key = json_object_get(metadata, own) ? own : "log_decay";
    if (!span_to_double(text_in(metadata, key), log_decay)) {
        return FAIL(error, STATUS_INVALID, "its %s is not a number", key);
    }
    return true;
}
