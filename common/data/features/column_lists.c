#include "common/data/features/column_lists.h"

#include <fnmatch.h>

#include "common/base/log.h"
#include "common/base/unicode.h"
#include "common/data/formats/dialect.h"
#include "common/data/formats/header.h"

enum {
    LISTED_MAX = 12
};

bool column_list_next(struct span *list, struct span *name)
{
    while (span_split(list, ',', name)) {
        *name = span_trim(*name);
        if (name->length > 0) {
            return true;
        }
    }
    return false;
}

struct column *column_find_named(const struct feature_schema *features, struct span name)
{
    struct column *column = feature_schema_find(features, name);
    for (size_t t = 0; !column && name.length < COLUMN_NAME_BYTES && HEADER_TYPE_NAMES[t]; t++) {
        char typed[2 * COLUMN_NAME_BYTES];
        text_format(typed, sizeof typed, "%.*s:%s", (int)name.length, name.bytes,
                    HEADER_TYPE_NAMES[t]);
        column = feature_schema_find(features, span_of(typed));
    }
    return column;
}

bool column_fail_listing(const struct feature_schema *features, const char *fault,
                         struct error *error)
{
    const struct format *format = features->format;
    char list[ERROR_MESSAGE_BYTES / 2] = "";
    for (size_t i = 0; i < MIN(features->columns.count, LISTED_MAX); i++) {
        text_append(list, sizeof list, "%s%s", i ? ", " : "", features->columns.items[i].name);
    }
    return FAIL(error, STATUS_INVALID, "%s; its columns are %s%s%s", fault, list,
                features->columns.count > LISTED_MAX ? ", ..." : "",
                format->is_table && !format->has_types && features->names.count == 0
                    ? " (if it has no header, give --columns)"
                    : "");
}

struct column *column_require(const struct feature_schema *features, const char *option,
                              struct span name, struct error *error)
{
    struct column *column = column_find_named(features, name);
    if (!column) {
        char fault[ERROR_MESSAGE_BYTES / 4];
        text_format(fault, sizeof fault, "it has no column %s for %s", span_quote(name).text,
                    option);
        column_fail_listing(features, fault, error);
    }
    return column;
}

static bool add_matches(const struct feature_schema *features, struct span name,
                        struct indexes *found, struct error *error)
{
    char pattern[COLUMN_NAME_BYTES];
    if (!text_normalize(name, !features->format->keeps_case, pattern, sizeof pattern)) {
        return true;
    }
    for (uint32_t i = 0; i < features->columns.count; i++) {
        const struct column *column = &features->columns.items[i];
        if (column->role != ROLE_LABEL && column->role != ROLE_WEIGHT && !column->needs_name &&
            fnmatch(pattern, column->folded, 0) == 0) {
            TRY(ARRAY_PUSH(found, i, error));
        }
    }
    return true;
}

bool column_select(struct feature_schema *features, const char *option, struct span name,
                   bool may_add, struct indexes *found, struct error *error)
{
    found->count = 0;
    struct column *column = column_find_named(features, name);
    TRY(column || add_matches(features, name, found, error));
    if (found->count > 0) {
        return true;
    }
    may_add &= span_count(name, '*') + span_count(name, '?') == 0;
    if (!column && may_add) {
        log_warning("%s names %s, which is not in the first lines", option, span_quote(name).text);
    }
    if (!column) {
        column = may_add ? feature_schema_add(features, name, error)
                         : column_require(features, option, name, error);
        TRY(column);
    }
    return ARRAY_PUSH(found, (uint32_t)(column - features->columns.items), error);
}
