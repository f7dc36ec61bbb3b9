/* The schema depends only on the options and the first INFERENCE_BYTES of the first file with a
 * line in it, however a pipe delivers them. Nothing is consumed: a pipe's head is kept and read
 * again by training. */
#include "common/data/features/inference.h"

#include "common/data/features/data_checks.h"
#include "common/data/features/roles.h"
#include "common/data/features/vector_widths.h"
#include "common/data/formats/criteo.h"
#include "common/data/formats/folder_columns.h"
#include "common/data/formats/header.h"
#include "common/data/formats/json_lines.h"

enum {
    COMPARED_ROWS = 10
};

/* A name that the header should have, or NULL. */
static const char *expected_name(const struct feature_schema *features,
                                 const struct column_settings *settings)
{
    for (size_t i = 0; i < features->inputs.list.count; i++) {
        const struct input *input = &features->inputs.list.items[i];
        if (!input->unused && input->columns.count > 0) {
            return input->columns.items[0];
        }
    }
    return settings->label;
}

/* Whether the text starts with that line, and the next ones have as many cells. A table's rows may
 * resemble another format, as "1,2026-12-01 09:30:00" does libffm, but its header does not. */
static bool heads_rows(struct header header, struct span head)
{
    struct lines lines = lines_of_text(head, header.punctuation);
    struct span line;
    TRY(lines_next_in_text(&lines, &line) && lines.number == header.number &&
        !header_is_remark(line));
    for (size_t row = 0; row < COMPARED_ROWS && lines_next_in_text(&lines, &line); row++) {
        size_t cells = 0;
        while (cells_next(&line, header.punctuation, &(struct cell){0})) {
            cells++;
        }
        TRY(cells == header.cells);
    }
    return true;
}

/* `hints` has no columns yet. */
static const struct format *detect(const struct column_settings *settings, struct span head,
                                   const struct feature_schema *hints)
{
    if (settings->format || settings->for_ctr_model) {
        return format_find(settings->format ? settings->format : "ctr");
    }
    if (json_lines_resemble(head, hints)) {
        return &FORMAT_JSON_LINES;
    }
    if (!settings->names && criteo_resembles(head, hints)) {
        return &FORMAT_CRITEO;
    }
    struct header header = header_find(head, hints, expected_name(hints, settings));
    /* Lines of words are a table only if the job says that spaces separate its cells. */
    const struct format *resembled =
        *hints->separator.text == ' ' && header.cells > 1 ? NULL : format_resembled(head);
    if (resembled && (header.cells < 2 || resembled->resembles(header.line) ||
                      (header.known == 0 && !heads_rows(header, head)))) {
        return resembled;
    }
    return header.cells > 1 ? &FORMAT_CSV : NULL;
}

static bool choose_format(struct feature_schema *features, const struct column_settings *settings,
                          struct span head, struct error *error)
{
    features->format = &FORMAT_CSV;
    features->reading = features->reading ? features->reading : READING_2;
    TRY(feature_schema_take_hints(features, settings, error));
    TRY(feature_schema_take_missing(features, settings, error));
    features->format = detect(settings, head, features);
    features->groups_apart = settings->for_ctr_model;
    features->negative_share = 1;
    if (!features->format) {
        return FAIL(
            error, STATUS_INVALID,
            "its first lines are in no format that Sounder knows; see --format and --pipe-command");
    }
    if (features->groups_apart && features->format != &FORMAT_CTR) {
        return FAIL(error, STATUS_INVALID, "--model ctr reads --format ctr, not %s",
                    features->format->name);
    }
    if (feature_schema_has_inputs(features) && !features->format->names_label) {
        return FAIL(error, STATUS_INVALID,
                    "a model file reads named columns, of a table or of Paddle's slots, and the %s "
                    "format has none",
                    features->format->name);
    }
    return true;
}

static bool give_roles(struct feature_schema *features, const struct column_settings *settings,
                       bool needs_label, struct error *error)
{
    TRY(!features->format->has_types || criteo_take_roles(features, error));
    TRY(roles_assign(features, settings, needs_label, error));
    return feature_schema_finish(features, error);
}

static bool list_columns(struct feature_schema *features, const struct column_settings *settings,
                         struct span head, bool needs_label, struct error *error)
{
    TRY(format_discover(head, expected_name(features, settings), features, error));
    return give_roles(features, settings, needs_label, error);
}

bool infer_schema_from_text(struct feature_schema *features, const struct column_settings *settings,
                            struct span head, bool needs_label, struct error *error)
{
    TRY(choose_format(features, settings, head, error));
    return list_columns(features, settings, head, needs_label, error);
}

static bool add_named_columns(struct feature_schema *features,
                              const struct column_settings *settings, struct error *error)
{
    for (size_t i = 0; i < features->inputs.list.count; i++) {
        const struct strings *names = &features->inputs.list.items[i].columns;
        for (size_t c = 0; c < names->count; c++) {
            TRY(feature_schema_add(features, span_of(names->items[c]), error));
        }
    }
    const char *weight = settings->trials ? settings->trials : settings->weight;
    return !weight || feature_schema_add(features, span_trim(span_of(weight)), error);
}

bool infer_default_schema(struct feature_schema *features, const struct column_settings *settings,
                          struct error *error)
{
    if (feature_schema_has_inputs(features)) {
        struct column_settings table = *settings;
        table.format = settings->format ? settings->format : "csv";
        TRY(choose_format(features, &table, span_of(""), error));
        TRY(add_named_columns(features, settings, error));
        return list_columns(features, &table, span_of(""), true, error);
    }
    struct column_settings plain = {.for_ctr_model = settings->for_ctr_model,
                                    .format = settings->for_ctr_model ? "ctr" : "criteo",
                                    .pooling = "sum"};
    return infer_schema_from_text(features, &plain, span_of(""), true, error);
}

static bool note_decimal(void *features, struct span line, struct record record,
                         struct error *error)
{
    (void)line;
    (void)error;
    ((struct feature_schema *)features)->usual_decimal = record.dialect->decimal;
    return true;
}

/* Takes a schema that has the file's own columns. Parquet has no `head`. */
static bool settle_columns(struct feature_schema *features, const struct column_settings *settings,
                           struct scanner like, size_t file, struct span head, struct error *error)
{
    const char *path = like.files->paths.items[file];
    if ((features->format->is_table &&
         !folder_columns_discover(path, like.files->stamps.items[file].written_bytes,
                                  features->format->has_types, features, error)) ||
        !give_roles(features, settings, like.purpose != FOR_PREDICTION, error)) {
        return FAIL_WITHIN(error, "%s", files_display_name(path));
    }
    like.tolerant = true;
    TRY(vector_widths_discover(features, like, file, head, error));
    TRY(scanner_visit_head(like, file, head, 1, note_decimal, features, error));
    return settings->skips_checks || data_checks_warn(like, file, head, error);
}

/* The first line tells a format whose columns are fixed. Any other needs a long look, and the same
 * one however a pipe pauses. */
static bool infer_from_source(struct feature_schema *features,
                              const struct column_settings *settings, struct scanner like,
                              size_t file, struct source *source, struct span head,
                              struct error *error)
{
    bool fixed = choose_format(features, settings, head, error) &&
                 (features->format == &FORMAT_CRITEO || features->format == &FORMAT_CTR);
    if (!fixed) {
        TRY(source_peek(source, INFERENCE_BYTES, true, &head, error));
    }
    if (features->format == &FORMAT_PARQUET) {
        return FAIL(error, STATUS_INVALID, "%s: it does not start as a Parquet file does",
                    source_name(source));
    }
    if ((!fixed && !choose_format(features, settings, head, error)) ||
        !format_discover(head, expected_name(features, settings), features, error)) {
        return FAIL_WITHIN(error, "%s", source_name(source));
    }
    return settle_columns(features, settings, like, file, head, error);
}

static bool infer_from_text(struct feature_schema *features, const struct column_settings *settings,
                            struct scanner like, size_t file, bool *has_examples,
                            struct error *error)
{
    struct source *source = files_open(like.files, file, like.deadline, error);
    TRY(source);
    struct span head = {0};
    bool ok = scanner_peek(source, false, &head, error);
    *has_examples = ok && lines_any_in_text(head);
    if (*has_examples) {
        ok = infer_from_source(features, settings, like, file, source, head, error);
    }
    files_put_back(like.files, file, source);
    return ok;
}

static bool infer_from_parquet(struct feature_schema *features,
                               const struct column_settings *settings, struct scanner like,
                               size_t file, bool *has_examples, struct error *error)
{
    const char *path = like.files->paths.items[file];
    const char *named = settings->for_ctr_model ? "ctr" : settings->format;
    if (named && !format_find(named)->is_table) {
        return FAIL(error, STATUS_INVALID, "%s: it is a Parquet file, not in the %s format", path,
                    named);
    }
    struct column_settings parquet = *settings;
    parquet.format = FORMAT_PARQUET.name;
    if (!choose_format(features, &parquet, span_of(""), error) ||
        !parquet_discover(like.files, file, settings->dense_floats, features, has_examples,
                          error)) {
        return FAIL_WITHIN(error, "%s", path);
    }
    return !*has_examples || settle_columns(features, settings, like, file, span_of(""), error);
}

bool infer_schema(struct feature_schema *features, const struct column_settings *settings,
                  const struct data_files *files, enum purpose purpose,
                  const struct deadline *deadline, size_t *file, struct error *error)
{
    struct scanner like = {files, features, deadline, .purpose = purpose};
    const struct format *named = settings->format ? format_find(settings->format) : NULL;
    bool has_fixed_columns = settings->for_ctr_model || named == &FORMAT_CTR ||
                             (named == &FORMAT_CRITEO && !expected_name(features, settings));
    if (has_fixed_columns && files->pipe && files->pipe == files->paths.items[0]) {
        *file = 0; /* so the job can start before the pipe speaks */
        return infer_schema_from_text(features, settings, span_of(""), true, error);
    }
    for (*file = 0; *file < files->paths.count; ++*file) {
        bool has_examples = false;
        TRY((files->stamps.items[*file].is_parquet ? infer_from_parquet : infer_from_text)(
            features, settings, like, *file, &has_examples, error));
        if (has_examples) {
            return true;
        }
    }
    return infer_default_schema(features, settings, error);
}
