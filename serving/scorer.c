/* libsounder-score. A call borrows the current edition of the model, and one of its desks to work
 * at. A swap waits until the old edition has all its desks back, so no scoring thread ever unmaps a
 * file. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/api/call.h"
#include "common/base/thread.h"
#include "common/data/dedup.h"
#include "common/data/formats/format.h"
#include "common/data/io/files.h"
#include "common/data/io/lines.h"
#include "common/model/backend/logistic.h"
#include "common/model/pass.h"
#include "common/model/pulls.h"
#include "serving/mapped_model.h"

enum {
    BATCH_LINES = 256
};

/* One call's memory, kept for the next. */
struct desk {
    struct desk *next;
    char *header; /* that the dialect is of, or NULL */
    struct dialect dialect;
    struct example example;
    struct dedup dedup;
    struct batch batch;
    struct exchange exchange;
    struct pass pass;
};

struct edition {
    struct saved_model saved;
    struct mapped_model mapped;
    size_t calls;
    struct desk *idle;
    char path[];
};

struct sounder_scorer {
    struct monitor monitor; /* guards `current`, and every edition's calls and idle desks */
    struct edition *current;
};

static void edition_destroy(struct edition *edition)
{
    for (struct desk *desk; (desk = edition->idle); free(desk)) {
        edition->idle = desk->next;
        free(desk->header);
        dialect_close(&desk->dialect);
        example_close(&desk->example);
        dedup_close(&desk->dedup);
        batch_close(&desk->batch);
        free(desk->exchange.pulls.items);
        pass_close(&desk->pass);
    }
    mapped_model_close(&edition->mapped);
    saved_model_close(&edition->saved);
    free(edition);
}

static struct edition *edition_create(const char *path, struct error *error)
{
    path = path ? path : "";
    struct edition *edition = allocate(1, sizeof *edition + strlen(path) + 1, error);
    if (!edition) {
        return NULL;
    }
    struct saved_model *saved = &edition->saved;
    if (!saved_model_open(saved, memcpy(edition->path, path, strlen(path) + 1), error) ||
        !saved_model_check_runnable(saved, error) ||
        !(!saved->is_checkpoint ||
          FAIL(error, STATUS_INVALID, "%s is a checkpoint; score with its sounder export", path)) ||
        !mapped_model_open(&edition->mapped, saved, error)) {
        edition_destroy(edition);
        return NULL;
    }
    /* No line may change how another is read, so nothing is guessed from them. */
    saved->layout.quoting = QUOTING_STANDARD;
    return edition;
}

static bool measure(const char *text, struct span *span, struct error *error)
{
    *span = (struct span){text, text ? strnlen(text, LINE_BYTES_MAX + 1) : 0};
    return span->length > LINE_BYTES_MAX
               ? FAIL(error, STATUS_TOO_LARGE, "it is past the limit of %d bytes", LINE_BYTES_MAX)
               : span->length > 0 || FAIL(error, STATUS_INVALID, "it is empty");
}

/* Reads the text as `sounder predict` would a file, which must have one line. */
static bool read_line(const char *text, const struct dialect *dialect, struct span *line,
                      struct error *error)
{
    if (!measure(text, line, error)) {
        return false;
    }
    struct lines lines = lines_of_text(*line, dialect_quoting(dialect));
    lines.keeps_empty_rows = dialect_keeps_empty_rows(dialect);
    lines.terminator = '\n';
    struct span next;
    return (lines_next_in_text(&lines, line) ||
            FAIL(error, STATUS_INVALID, "it is blank, or a quote is not closed")) &&
           (!lines_next_in_text(&lines, &next) ||
            FAIL(error, STATUS_INVALID, "it holds more than one line"));
}

/* With no header, the first line shows whether they have labels. */
static bool learn_dialect(struct desk *desk, const struct layout *layout, const char *header,
                          const char *first, struct error *error)
{
    header = layout->format->is_table ? header : NULL;
    if (header && desk->header && strcmp(header, desk->header) == 0) {
        return true;
    }
    if (!header && layout->format == &FORMAT_CSV) {
        return FAIL(error, STATUS_INVALID,
                    "this model's lines need a header that names their cells");
    }
    free(desk->header);
    desk->header = NULL;
    dialect_close(&desk->dialect);
    desk->dialect = (struct dialect){STANDARD_INPUT, layout, .purpose = FOR_PREDICTION};
    struct span head;
    if (!measure(header ? header : first, &head, error) ||
        !format_learn_dialect(head, &desk->dialect, error)) {
        return FAIL_WITHIN(error, header ? "the header" : "line 1");
    }
    if (desk->dialect.has_header != (header != NULL)) {
        return FAIL(error, STATUS_INVALID,
                    header ? "the header does not name the model's columns" : "line 1 is a header");
    }
    desk->dialect.decimal = layout->usual_decimal;
    desk->header = header ? strdup(header) : NULL;
    return true;
}

static bool score_batch(struct edition *edition, struct desk *desk, double *probabilities,
                        struct error *error)
{
    const struct model *model = &edition->saved.model;
    struct batch *batch = &desk->batch;
    const float *logits;
    desk->exchange.pulls.count = 0;
    if (!dedup_batch(&desk->dedup, batch, model->layout->slots, error) ||
        !pulls_add_batch(&desk->exchange.pulls, model, batch, error) ||
        !client_exchange(&edition->mapped.client, &desk->exchange, error) ||
        !pulls_settle_batch(model, batch, error) ||
        !pass_predict(&desk->pass, batch, edition->mapped.dense, &logits, error)) {
        return false;
    }
    for (size_t e = 0; e < batch->examples; e++) {
        if (!isfinite(logits[e])) {
            return FAIL(error, STATUS_INVALID, "a prediction is not finite");
        }
        probabilities[e] = logistic(logits[e], 0).probability;
    }
    return true;
}

static bool score_lines(struct edition *edition, struct desk *desk, const char *const *lines,
                        size_t count, double *probabilities, struct error *error)
{
    for (size_t done = 0; done < count; done += BATCH_LINES) {
        batch_clear(&desk->batch);
        for (size_t i = done; i < MIN(done + BATCH_LINES, count); i++) {
            struct span line;
            if (!read_line(lines[i], &desk->dialect, &line, error) ||
                !format_read_line(line, &desk->dialect, &desk->example, &desk->batch, error)) {
                return FAIL_WITHIN(error, "line %zu", i + 1);
            }
        }
        if (!score_batch(edition, desk, probabilities + done, error)) {
            return false;
        }
    }
    return true;
}

bool sounder_score(struct sounder_scorer *scorer, const char *header, const char *const *lines,
                   size_t count, double *probabilities, struct sounder_error *error)
{
    struct call call;
    call_begin(&call);
    if (!call_has(&call, scorer, "the scorer") ||
        (count > 0 && !call_has(&call, lines && probabilities, "an array"))) {
        return call_end(&call, false, error);
    }
    monitor_enter(&scorer->monitor);
    struct edition *edition = scorer->current;
    struct desk *desk = edition->idle;
    edition->idle = desk ? desk->next : NULL;
    edition->calls++;
    monitor_leave(&scorer->monitor);

    if (!desk && (desk = allocate(1, sizeof *desk, &call.error))) {
        pass_init(&desk->pass, &edition->saved.model, &BACKEND_CPU);
    }
    bool ok = desk &&
              (count == 0 ||
               learn_dialect(desk, &edition->saved.layout, header, lines[0], &call.error)) &&
              score_lines(edition, desk, lines, count, probabilities, &call.error);

    monitor_enter(&scorer->monitor);
    if (desk) {
        desk->next = edition->idle;
        edition->idle = desk;
    }
    edition->calls--;
    monitor_notify_and_leave(&scorer->monitor);
    return call_end(&call, ok, error);
}

struct sounder_scorer *sounder_scorer_open(const char *path, struct sounder_error *error)
{
    struct call call;
    call_begin(&call);
    struct sounder_scorer *scorer = allocate(1, sizeof *scorer, &call.error);
    if (scorer) {
        *scorer = (struct sounder_scorer){MONITOR_INIT, edition_create(path, &call.error)};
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
    struct edition *edition =
        call_has(&call, scorer, "the scorer") ? edition_create(path, &call.error) : NULL;
    if (!edition) {
        return call_end(&call, false, error);
    }
    monitor_enter(&scorer->monitor);
    SWAP(struct edition *, edition, scorer->current);
    while (edition->calls > 0) {
        monitor_wait(&scorer->monitor);
    }
    monitor_leave(&scorer->monitor);
    edition_destroy(edition);
    return call_end(&call, true, error);
}

void sounder_scorer_close(struct sounder_scorer *scorer)
{
    if (scorer) {
        edition_destroy(scorer->current);
        free(scorer);
    }
}
