/* The input's columns are listed in a feature schema of their own, which is never finished and so
 * stays in the file's order. */
#include "cli/kept_columns.h"

#include "common/data/features/column_lists.h"
#include "common/data/formats/column_names.h"
#include "common/data/formats/folder_columns.h"
#include "common/data/formats/header.h"
#include "common/data/formats/scanner.h"

static bool list_header(struct span head, const struct feature_schema *features,
                        struct feature_schema *found, struct error *error)
{
    struct header header = header_find(head, features, NULL);
    for (struct cell cell; cells_next(&header.line, header.punctuation, &cell);) {
        TRY(column_name_is_blank(cell.text) || feature_schema_add(found, cell.text, error));
    }
    return true;
}

/* Inference passes over a line with words for values, and a request's id may be one. */
static bool list_slots(struct span head, struct feature_schema *found, struct error *error)
{
    struct lines lines = lines_of_text(head, NO_CELLS);
    for (struct span line; lines_next_in_text(&lines, &line);) {
        for (struct span word, name; span_next_word(&line, &word);) {
            bool is_item = span_split(&word, ':', &name) && word.bytes && name.length > 0;
            TRY(!is_item || feature_schema_add(found, name, error) ||
                error->status != STATUS_FAILED);
        }
    }
    return true;
}

static bool list_text(const char *path, struct span head, const struct feature_schema *features,
                      struct feature_schema *found, struct error *error)
{
    struct dialect dialect = dialect_of(path, features, FOR_PREDICTION);
    bool ok = format_learn_dialect(head, &dialect, error);
    dialect_close(&dialect);
    TRY(ok);
    found->format = dialect.format;
    if (dialect.format == &FORMAT_SLOT) {
        return list_slots(head, found, error);
    }
    if (dialect.has_header) {
        return list_header(head, features, found, error);
    }
    if (features->names.count > 0 && dialect.format != &FORMAT_JSON_LINES) {
        return column_names_add(&features->names, found, error);
    }
    return format_discover(head, NULL, found, error);
}

static bool list_file(const struct data_files *input, size_t file, bool fills,
                      const struct feature_schema *features, const struct deadline *deadline,
                      struct feature_schema *found, bool *has_examples, struct error *error)
{
    const char *path = input->paths.items[file];
    if (input->stamps.items[file].is_parquet) {
        found->format = &FORMAT_PARQUET;
        return parquet_discover(input, file, false, found, has_examples, error) ||
               FAIL_WITHIN(error, "%s", path);
    }
    struct source *source = files_open(input, file, deadline, error);
    TRY(source);
    struct span head;
    bool ok = scanner_peek(source, fills, &head, error);
    *has_examples = ok && lines_any_in_text(head);
    if (*has_examples && !list_text(path, head, features, found, error)) {
        ok = FAIL_WITHIN(error, "%s", files_display_name(path));
    }
    files_put_back(input, file, source);
    return ok;
}

/* Where each line names its own columns, one may first appear late. */
static bool select_names(struct feature_schema *found, const char *option, const char *given,
                         struct strings *names, struct error *error)
{
    bool may_be_late = found->format == &FORMAT_JSON_LINES || found->format == &FORMAT_SLOT;
    struct indexes chosen = {0};
    bool ok = true;
    for (struct span list = span_of(given), name; ok && column_list_next(&list, &name);) {
        ok = column_select(found, option, name, may_be_late, &chosen, error);
        for (size_t i = 0; ok && i < chosen.count; i++) {
            const char *written = found->columns.items[chosen.items[i]].name;
            ok = strings_add(names, written, strlen(written), error);
        }
    }
    free(chosen.items);
    return ok;
}

static bool find_names(const struct feature_schema *features, const char *option, const char *list,
                       const struct data_files *input, const struct deadline *deadline,
                       struct feature_schema *found, struct strings *names, struct error *error)
{
    /* What a pattern means must not depend on when a pipe pauses. */
    bool fills = strpbrk(list, "*?[") != NULL || features->format == &FORMAT_CSV ||
                 features->format == &FORMAT_PARQUET;
    TRY(strings_extend(&found->names, features->names.items, features->names.count, error));
    for (size_t file = 0; file < input->paths.count; file++) {
        const char *path = input->paths.items[file];
        bool has_examples = false;
        TRY(list_file(input, file, fills, features, deadline, found, &has_examples, error));
        if (has_examples) {
            TRY(!found->format->is_table ||
                folder_columns_discover(path, input->stamps.items[file].written_bytes, true, found,
                                        error));
            return select_names(found, option, list, names, error) ||
                   FAIL_WITHIN(error, "%s", files_display_name(path));
        }
    }
    return true;
}

bool kept_columns_choose(struct feature_schema *features, const char *option, const char *list,
                         const struct data_files *input, const struct deadline *deadline,
                         struct error *error)
{
    if (!list) {
        return true;
    }
    if (!features->format->names_label) {
        return FAIL(error, STATUS_INVALID,
                    "%s needs the named columns of a table or of Paddle's slots, and the %s "
                    "format has none",
                    option, features->format->name);
    }
    struct feature_schema found = {features->format, .separator = features->separator};
    struct strings names = {0};
    bool ok = find_names(features, option, list, input, deadline, &found, &names, error) &&
              feature_schema_keep(features, &names, error);
    feature_schema_close(&found);
    strings_close(&names);
    return ok;
}
