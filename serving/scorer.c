/* libsounder-score. A call borrows the current version of the model and one of its workspaces, so
 * all the lines of a call get one model, and the lock is never held while scoring. A swap waits
 * until the old version's calls have ended, so no scoring thread ever unmaps a file. */
#include <assert.h>
#include <string.h>

#include "common/api/call.h"
#include "common/base/thread.h"
#include "common/data/formats/format.h"
#include "common/data/formats/json_lines.h"
#include "common/data/io/lines.h"
#include "serving/arrow_scorer.h"

enum {
    BATCH_LINES = 256
};

/* What a call asks for. */
struct request {
    const char *header;
    const char *const *lines;
    size_t count;
    const char *const *heads; /* NULL for the first */
    size_t head_count;
    const struct sounder_arrow *table; /* in place of lines */
    struct sounder_warning *warning;
};

/* One call's memory, kept for the next. */
struct workspace {
    struct workspace *next;
    char *header; /* that the dialect is of, or NULL */
    struct dialect dialect;
    struct example example;
    struct batch_scorer scorer;
    struct outputs outputs; /* of the heads that it asks for */
};

struct model_version {
    struct saved_model saved;
    struct weights weights;
    struct outputs outputs; /* of each head */
    size_t calls;
    struct workspace *idle;
    char path[];
};

struct sounder_scorer {
    struct monitor monitor; /* guards `current`, and every version's `calls` and `idle` */
    struct model_version *current;
};

static void model_version_destroy(struct model_version *version)
{
    assert(version->calls == 0);
    for (struct workspace *workspace; (workspace = version->idle); free(workspace)) {
        version->idle = workspace->next;
        free(workspace->header);
        dialect_close(&workspace->dialect);
        example_close(&workspace->example);
        batch_scorer_close(&workspace->scorer);
        free(workspace->outputs.items);
    }
    free(version->outputs.items);
    weights_close(&version->weights);
    saved_model_close(&version->saved);
    free(version);
}

static bool model_version_open(struct model_version *version, struct error *error)
{
    struct saved_model *saved = &version->saved;
    TRY(saved_model_open(saved, version->path, error));
    TRY(saved_model_check_runnable(saved, error));
    if (saved->is_checkpoint) {
        return FAIL(error, STATUS_INVALID, "%s is a checkpoint; score with its sounder export",
                    saved->path);
    }
    /* No line may change how another is read, so nothing is guessed from them. */
    saved->features.quoting = QUOTING_STANDARD;
    TRY(outputs_choose(&version->outputs, &saved->model, &saved->features.inputs,
                       &(struct strings){0}, error));
    return weights_open(&version->weights, saved, error);
}

static struct model_version *model_version_create(const char *path, struct error *error)
{
    path = path ? path : "";
    struct model_version *version = allocate(1, sizeof *version + strlen(path) + 1, error);
    if (!version) {
        return NULL;
    }
    memcpy(version->path, path, strlen(path) + 1);
    if (!model_version_open(version, error)) {
        model_version_destroy(version);
        return NULL;
    }
    return version;
}

static bool measure(const char *text, struct span *span, struct error *error)
{
    *span = (struct span){text, text ? strnlen(text, LINE_BYTES_MAX + 1) : 0};
    if (span->length > LINE_BYTES_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "it is past the limit of %d bytes", LINE_BYTES_MAX);
    }
    return span->length > 0 ? true : FAIL(error, STATUS_INVALID, "it is empty");
}

/* Reads the text as `sounder predict` would a file, which must have one line. */
static bool read_line(const char *text, const struct dialect *dialect, struct span *line,
                      struct error *error)
{
    TRY(measure(text, line, error));
    struct lines lines = lines_of_text(*line, dialect_quoting(dialect));
    lines.keeps_empty_rows = dialect_keeps_empty_rows(dialect);
    lines.terminator = '\n';
    struct span next;
    if (!lines_next_in_text(&lines, line)) {
        return FAIL(error, STATUS_INVALID, "it is blank, or a quote is not closed");
    }
    if (lines_next_in_text(&lines, &next)) {
        return FAIL(error, STATUS_INVALID, "it holds more than one line");
    }
    return true;
}

/* With no header, the first line shows whether they have labels. */
static bool learn_dialect(struct workspace *workspace, const struct feature_schema *features,
                          const char *header, const char *first, struct error *error)
{
    header = features->format->is_table ? header : NULL;
    if (header && workspace->header && strcmp(header, workspace->header) == 0) {
        return true;
    }
    bool is_json =
        !header && first && features->format->is_table &&
        json_lines_resemble((struct span){first, strnlen(first, LINE_BYTES_MAX)}, features);
    if (!header && !is_json && (features->format == &FORMAT_CSV || features->format->has_types)) {
        return FAIL(error, STATUS_INVALID,
                    "this model's lines need a header that names their cells");
    }
    free(workspace->header);
    workspace->header = NULL;
    dialect_close(&workspace->dialect);
    workspace->dialect = dialect_of(STANDARD_INPUT, features, FOR_PREDICTION);
    struct span head;
    if (!measure(header ? header : first, &head, error) ||
        !format_learn_dialect(head, &workspace->dialect, error)) {
        return FAIL_WITHIN(error, header ? "the header" : "line 1");
    }
    if (workspace->dialect.has_header != (header != NULL)) {
        return FAIL(error, STATUS_INVALID,
                    header ? "the header does not name the model's columns" : "line 1 is a header");
    }
    workspace->dialect.decimal = features->usual_decimal;
    workspace->header = header ? strdup(header) : NULL;
    return true;
}

static bool find_outputs(const struct model_version *version, const struct request *request,
                         struct outputs *outputs, struct error *error)
{
    const struct heads *heads = &version->saved.model.heads;
    TRY(ARRAY_RESIZE(outputs, request->head_count, error));
    for (size_t i = 0; i < request->head_count; i++) {
        const char *name = request->heads ? request->heads[i] : heads->items[0].name;
        size_t h = 0;
        while (h < heads->count && !(name && strcmp(heads->items[h].name, name) == 0)) {
            h++;
        }
        if (h == heads->count) {
            return FAIL(error, STATUS_INVALID, "the model has no head %s",
                        span_quote(span_of(name ? name : "")).text);
        }
        outputs->items[i] = version->outputs.items[h];
    }
    return true;
}

static bool score_lines(struct model_version *version, struct workspace *workspace,
                        const struct request *request, double *values, struct error *error)
{
    const char *const *lines = request->lines;
    size_t count = request->count;
    if (count > 0) {
        TRY(learn_dialect(workspace, &version->saved.features, request->header, lines[0], error));
    }
    for (size_t done = 0; done < count; done += BATCH_LINES) {
        TRY(feature_schema_begin_batch(&version->saved.features, &workspace->scorer.batch, error));
        for (size_t i = done; i < MIN(done + BATCH_LINES, count); i++) {
            struct span line;
            if (!read_line(lines[i], &workspace->dialect, &line, error) ||
                !format_read_line(line, &workspace->dialect, &workspace->example,
                                  &workspace->scorer.batch, error)) {
                return FAIL_WITHIN(error, "line %zu", i + 1);
            }
        }
        TRY(batch_scorer_run(&workspace->scorer, &version->weights, &workspace->outputs,
                             values + done * request->head_count, error));
    }
    return true;
}

static bool score_request(struct model_version *version, struct workspace *workspace,
                          const struct request *request, double *values, struct error *error)
{
    TRY(find_outputs(version, request, &workspace->outputs, error));
    if (request->table) {
        return arrow_score(&workspace->scorer, &version->weights, &workspace->outputs,
                           request->table, values, request->warning, error);
    }
    return score_lines(version, workspace, request, values, error);
}

static bool score(struct sounder_scorer *scorer, struct request request, bool has_arrays,
                  double *values, struct sounder_error *error)
{
    struct call call;
    call_begin(&call);
    if (!call_has(&call, scorer, "the scorer") ||
        !call_has(&call, has_arrays && (request.count == 0 || (request.lines && values)),
                  "an array")) {
        return call_end(&call, false, error);
    }
    monitor_enter(&scorer->monitor);
    struct model_version *version = scorer->current;
    struct workspace *workspace = version->idle;
    version->idle = workspace ? workspace->next : NULL;
    version->calls++;
    monitor_leave(&scorer->monitor);

    if (!workspace && (workspace = allocate(1, sizeof *workspace, &call.error))) {
        batch_scorer_init(&workspace->scorer, &version->saved.model);
    }
    bool ok = workspace && score_request(version, workspace, &request, values, &call.error);

    monitor_enter(&scorer->monitor);
    if (workspace) {
        workspace->next = version->idle;
        version->idle = workspace;
    }
    version->calls--;
    monitor_notify_and_leave(&scorer->monitor);
    return call_end(&call, ok, error);
}

bool sounder_score(struct sounder_scorer *scorer, const char *header, const char *const *lines,
                   size_t count, double *probabilities, struct sounder_error *error)
{
    return score(scorer, (struct request){header, lines, count, .head_count = 1}, true,
                 probabilities, error);
}

bool sounder_score_heads(struct sounder_scorer *scorer, const char *header,
                         const char *const *lines, size_t count, const char *const *heads,
                         size_t head_count, double *values, struct sounder_error *error)
{
    return score(scorer, (struct request){header, lines, count, heads, .head_count = head_count},
                 heads != NULL, values, error);
}

bool sounder_score_arrow(struct sounder_scorer *scorer, const struct sounder_arrow *table,
                         const char *const *heads, size_t head_count, double *values,
                         struct sounder_warning *warning, struct sounder_error *error)
{
    struct request request = {
        .heads = heads, .head_count = head_count, .table = table, .warning = warning};
    bool has_arrays = table && table->schema && table->batch && heads && values;
    return score(scorer, request, has_arrays, values, error);
}

size_t sounder_scorer_heads(struct sounder_scorer *scorer, struct sounder_head *heads,
                            size_t capacity)
{
    static const enum sounder_head_type TYPES[] = {[HEAD_BINARY] = SOUNDER_HEAD_BINARY,
                                                   [HEAD_REGRESSION] = SOUNDER_HEAD_REGRESSION,
                                                   [HEAD_RETRIEVAL] = SOUNDER_HEAD_RETRIEVAL};
    if (!scorer) {
        return 0;
    }
    monitor_enter(&scorer->monitor);
    struct heads own = scorer->current->saved.model.heads;
    for (size_t h = 0; heads && h < MIN(own.count, capacity); h++) {
        text_format(heads[h].name, sizeof heads[h].name, "%s", own.items[h].name);
        heads[h].type = TYPES[own.items[h].type];
    }
    monitor_leave(&scorer->monitor);
    return own.count;
}

struct sounder_scorer *sounder_scorer_open(const char *path, struct sounder_error *error)
{
    struct call call;
    call_begin(&call);
    struct sounder_scorer *scorer = allocate(1, sizeof *scorer, &call.error);
    if (scorer) {
        *scorer = (struct sounder_scorer){MONITOR_INIT, model_version_create(path, &call.error)};
    }
    if (!call_end(&call, scorer && scorer->current, error)) {
        free(scorer);
        return NULL;
    }
    return scorer;
}

bool sounder_scorer_swap(struct sounder_scorer *scorer, const char *path,
                         struct sounder_error *error)
{
    struct call call;
    call_begin(&call);
    struct model_version *version =
        call_has(&call, scorer, "the scorer") ? model_version_create(path, &call.error) : NULL;
    if (!version) {
        return call_end(&call, false, error);
    }
    monitor_enter(&scorer->monitor);
    SWAP(struct model_version *, version, scorer->current);
    while (version->calls > 0) {
        monitor_wait(&scorer->monitor);
    }
    monitor_leave(&scorer->monitor);
    model_version_destroy(version);
    return call_end(&call, true, error);
}

void sounder_scorer_close(struct sounder_scorer *scorer)
{
    if (scorer) {
        model_version_destroy(scorer->current);
        free(scorer);
    }
}
