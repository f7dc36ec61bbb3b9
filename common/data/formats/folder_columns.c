#include "common/data/formats/folder_columns.h"

#include <ctype.h>
#include <limits.h>

#include "common/base/unicode.h"

struct folder {
    char name[NAME_MAX + 1];
    char value[NAME_MAX + 1];
    size_t end; /* in the path */
};

/* Writers escape a byte as in a URL. */
static void unescape(struct span text, char to[NAME_MAX + 1])
{
    size_t length = 0;
    for (size_t i = 0; i < text.length && length < NAME_MAX; i++) {
        const char *at = text.bytes + i;
        bool is_escape = *at == '%' && i + 2 < text.length && isxdigit((unsigned char)at[1]) &&
                         isxdigit((unsigned char)at[2]);
        to[length++] = (char)(is_escape ? strtol((char[]){at[1], at[2], '\0'}, NULL, 16) : *at);
        i += is_escape ? 2 : 0;
    }
    to[length] = '\0';
}

/* Takes the innermost NAME=VALUE folder off a path that ends in a file's name, or in one such. */
static bool next_folder(struct span *path, struct folder *folder)
{
    for (const char *slash; (slash = memrchr(path->bytes, '/', path->length));) {
        path->length = (size_t)(slash - path->bytes);
        const char *before = memrchr(path->bytes, '/', path->length);
        const char *start = before ? before + 1 : path->bytes;
        struct span value = {start, (size_t)(slash - start)};
        struct span name;
        char folded[COLUMN_NAME_BYTES];
        if (!span_split(&value, '=', &name) || !value.bytes) {
            continue;
        }
        unescape(name, folder->name);
        unescape(span_is(value, "__HIVE_DEFAULT_PARTITION__") ? span_of("") : value, folder->value);
        folder->end = path->length;
        if (*folder->name && text_normalize(span_of(folder->name), true, folded, sizeof folded)) {
            return true;
        }
    }
    return false;
}

bool folder_columns_discover(const char *path, size_t written_bytes, bool uses_found,
                             struct feature_schema *features, struct error *error)
{
    struct span rest = span_of(path);
    for (struct folder folder; next_folder(&rest, &folder);) {
        if (!feature_schema_find(features, span_of(folder.name))) {
            struct column *column = feature_schema_add(features, span_of(folder.name), error);
            TRY(column);
            column->is_folder = true;
            column->needs_name = !uses_found || folder.end <= written_bytes;
            column->role = column->needs_name ? ROLE_IGNORED : ROLE_CATEGORY;
        }
    }
    return true;
}

bool folder_columns_learn(struct dialect *dialect, bool *there, struct error *error)
{
    const struct feature_schema *features = dialect->features;
    struct span rest = span_of(dialect->path ? dialect->path : "");
    for (struct folder folder; next_folder(&rest, &folder);) {
        const struct column *column = feature_schema_find(features, span_of(folder.name));
        if (!dialect_reads(dialect, column) || there[column - features->columns.items]) {
            continue;
        }
        there[column - features->columns.items] = true;
        TRY(ARRAY_RESERVE(&dialect->folder_cells, dialect->folder_cells.count + 1, error));
        char *value = strdup(folder.value);
        if (!value) {
            return FAIL(error, STATUS_FAILED, "out of memory");
        }
        dialect->folder_cells.items[dialect->folder_cells.count++] =
            (struct folder_cell){column, value};
    }
    return true;
}

bool folder_columns_read(const struct dialect *dialect, struct example *example,
                         struct error *error)
{
    for (size_t i = 0; i < dialect->folder_cells.count; i++) {
        const struct folder_cell *folder = &dialect->folder_cells.items[i];
        struct cell cell = {span_trim(span_of(folder->value)), .decimal = '.'};
        if (!dialect_add_cell(dialect, example, folder->column, 0, cell, error)) {
            return FAIL_WITHIN(error, "column %s, from the folder's name", folder->column->name);
        }
    }
    return true;
}
