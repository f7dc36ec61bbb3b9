#include "trainer/report/training_log.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/gauges.h"
#include "common/base/log.h"
#include "common/base/output_file.h"
#include "common/base/watch.h"
#include "trainer/report/events.h"

enum {
    BAR_CELLS = 20,
    LINE_BYTES = 256
};

static const double BAR_GAP_S = 0.1;
static const double LOG_GAP_S = 5;
static const double FLUSH_GAP_S = 0.25;
static const double PROGRESSIVE_GAP_S = 1;

static bool cannot_write(const struct training_log *log, struct error *error)
{
    return FAIL(error, STATUS_FAILED, "cannot write %s: %s", log->config.reporting->loss_log,
                strerror(errno));
}

/* Opens an ordinary file to write after its first `steps` lines, and sets *last to the step of the
 * last one kept. NULL if there is no such file. */
static FILE *reopen_log(const char *path, uint64_t steps, uint64_t *last)
{
    struct stat status;
    FILE *stream = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "r+e") : NULL;
    if (!stream) {
        return NULL;
    }
    long kept = 0;
    char line[LINE_BYTES];
    for (uint64_t step = 0;
         step < steps && fgets(line, sizeof line, stream) && strchr(line, '\n');) {
        step = strtoull(line, NULL, 10);
        if (step <= steps) {
            kept = ftell(stream);
            *last = step;
        }
        watch_note_progress();
    }
    if (fseek(stream, kept, SEEK_SET) != 0 || ftruncate(fileno(stream), kept) != 0) {
        fclose(stream);
        return NULL;
    }
    return stream;
}

static bool add_loss_line(struct training_log *log, uint64_t step, double loss, struct error *error)
{
    struct watch watch;
    watch_begin(&watch, WATCH_LOG, log->config.reporting->loss_log);
    bool ok = fprintf(log->loss_log, "%" PRIu64 "\t%.17g\n", step, loss) >= 0;
    watch_end(&watch);
    return ok || cannot_write(log, error);
}

/* Writes the lines after step `last` that the chief before this one did not. */
static bool fill_loss_log(struct training_log *log, uint64_t last, struct error *error)
{
    uint64_t steps = log->position.steps;
    for (uint64_t step = MAX(last, steps - log->known_losses) + 1; step <= steps; step++) {
        TRY(add_loss_line(log, step, log->last_losses[step % LAST_LOSSES], error));
    }
    return training_log_flush(log, error);
}

/* Outside sync mode only the chief hears of the job's steps; the progress tracker counts batches.
 */
static void measure(const struct training_log *log)
{
    const struct position *position = &log->position;
    if (log->config.is_sync) {
        gauge_set(GAUGE_STEP, (double)position->steps);
    }
    if (log->config.is_sync || log->config.is_chief) {
        gauge_set(GAUGE_EXAMPLES, (double)position->examples);
        gauge_set(GAUGE_LOSS, position->examples ? position->loss : NAN);
    }
}

bool training_log_init(struct training_log *log, struct training_log_config config,
                       const struct manifest *start, const struct deadline *deadline,
                       struct error *error)
{
    double now_s = clock_seconds();
    *log = (struct training_log){.config = config,
                                 .progressive_s = now_s,
                                 .on_terminal = log_terminal_columns() > 0,
                                 .start_s = now_s - start->position.seconds,
                                 .position = start->position,

                                 .epoch_examples = start->epoch_examples,
                                 .curve = start->curve,

                                 .reported_s = now_s};
    if (config.previous && config.previous->position.steps == start->position.steps) {
        log->curve = config.previous->curve;
        log->epoch_examples = config.previous->epoch_examples;
        log->known_losses = config.previous->known_losses;
        memcpy(log->last_losses, config.previous->last_losses, sizeof log->last_losses);
    }
    measure(log);
    if (!config.is_chief) {
        return true;
    }
    struct watch watch;
    if (config.reporting->tensorboard) {
        watch_begin(&watch, WATCH_ACCESS, config.reporting->tensorboard);
        log->events = events_open(config.reporting->tensorboard, start->position.steps + 1, error);
        watch_end(&watch);
        TRY(log->events);
    }
    if (!config.reporting->loss_log) {
        return true;
    }
    uint64_t last = 0;
    if (start->position.steps > 0) {
        watch_begin(&watch, WATCH_READ, config.reporting->loss_log);
        log->loss_log = reopen_log(config.reporting->loss_log, start->position.steps, &last);
        watch_end(&watch);
    }
    if (!log->loss_log) {
        log->loss_log = output_open(config.reporting->loss_log, deadline, error);
    }
    TRY(log->loss_log);
    return fill_loss_log(log, last, error);
}

/* Calls fflush() or fclose(). */
static bool write_out(int (*call)(FILE *stream), FILE *stream, const char *path)
{
    struct watch watch;
    watch_begin(&watch, WATCH_LOG, path);
    bool ok = call(stream) == 0;
    watch_end(&watch);
    return ok;
}

bool training_log_flush(struct training_log *log, struct error *error)
{
    if (log->events && !write_out(fflush, log->events, log->config.reporting->tensorboard)) {
        return FAIL(error, STATUS_FAILED, "cannot write in %s: %s",
                    log->config.reporting->tensorboard, strerror(errno));
    }
    return !log->loss_log || write_out(fflush, log->loss_log, log->config.reporting->loss_log) ||
           cannot_write(log, error);
}

bool training_log_sync(struct training_log *log, struct error *error)
{
    return training_log_flush(log, error) && training_log_sync_flushed(log, error);
}

bool training_log_sync_flushed(const struct training_log *log, struct error *error)
{
    FILE *loss_log = log->loss_log;
    if (!loss_log) {
        return true;
    }
    struct watch watch;
    watch_begin(&watch, WATCH_SYNC, log->config.reporting->loss_log);
    bool ok = fdatasync(fileno(loss_log)) == 0 || errno == EINVAL;
    watch_end(&watch);
    return ok || cannot_write(log, error);
}

void training_log_close(struct training_log *log)
{
    if (log->loss_log) {
        write_out(fclose, log->loss_log, log->config.reporting->loss_log);
    }
    if (log->events) {
        write_out(fclose, log->events, log->config.reporting->tensorboard);
    }
}

/* 0 if it is unknown. */
static double share_done(const struct training_log *log)
{
    const struct training_settings *training = log->config.training;
    double of_data = ((double)log->place.epoch + log->place.progress) / (double)training->epochs;
    double of_steps =
        training->steps == UNSET ? 0 : (double)log->position.steps / (double)training->steps;
    return MIN(MAX(of_data, of_steps), 1);
}

static void draw_bar(const char *figures, double share, const char *left, unsigned columns)
{
    char line[2 * LINE_BYTES] = "";
    if (share > 0) {
        char cells[BAR_CELLS + 1] = "";
        memset(cells, '-', BAR_CELLS);
        memset(cells, '#', (size_t)(share * BAR_CELLS));
        text_format(line, sizeof line, "[%s] %3.0f%% %s%s", cells, 100 * share, left,
                    *left ? ", " : "");
    }
    text_append(line, MIN(sizeof line, MAX(columns, strlen(line) + 1)), "%s", figures);
    line[MIN(columns, sizeof line) - 1] = '\0';
    log_draw(line);
}

static void report(struct training_log *log, double now_s, unsigned bar_columns)
{
    double share = share_done(log);
    char figures[LINE_BYTES];
    text_format(figures, sizeof figures, "step %" PRIu64 ", loss %.4f, %.0f examples/s",
                log->position.steps, log->recent_loss / (double)log->recent_examples,
                (double)log->position.examples / log->position.seconds);
    const struct head_quality *latest = &log->progressive.main;
    if (log->progressive.examples > 0 && latest->lead == METRIC_AUC) {
        text_append(figures, sizeof figures, ", progressive auc %.4f logloss %.4f",
                    latest->figures.auc, latest->figures.logloss);
    } else if (log->progressive.examples > 0) {
        text_append(figures, sizeof figures, ", progressive rmse %.4f", latest->figures.rmse);
    }
    if (log->config.training->epochs > 1) {
        text_append(figures, sizeof figures, ", epoch %" PRIu64, log->place.epoch + 1);
    }
    struct time_left_text left = time_left_describe(&log->time_left, now_s);
    if (bar_columns) {
        draw_bar(figures, share, left.text, bar_columns);
    } else if (share > 0) {
        log_step("%s, %.0f%% done%s%s", figures, 100 * share, *left.text ? ", " : "", left.text);
    } else {
        log_step("%s", figures);
    }
    log->reported_s = now_s;
    log->recent_examples = 0;
    log->recent_loss = 0;
}

static void report_if_due(struct training_log *log, double now_s)
{
    uint64_t every = log->config.reporting->log_steps;
    double quiet_s = now_s - log->reported_s;
    if (every != UNSET) {
        if (log->position.steps % every == 0) {
            report(log, now_s, 0);
        }
    } else if (log->position.steps == 1 || quiet_s >= BAR_GAP_S) {
        unsigned columns = log->on_terminal ? log_terminal_columns() : 0;
        if (columns || log->position.steps == 1 ||
            quiet_s >= (log->config.reporting->verbose ? 1 : LOG_GAP_S)) {
            report(log, now_s, columns);
        }
    }
}

static void add_event(struct training_log *log, const char *tag, uint64_t step, double value)
{
    if (log->events) {
        struct watch watch;
        watch_begin(&watch, WATCH_LOG, log->config.reporting->tensorboard);
        events_add(log->events, tag, step, value);
        watch_end(&watch);
    }
}

static bool log_loss(struct training_log *log, double loss, double now_s, struct error *error)
{
    add_event(log, "train/loss", log->position.steps, loss);
    if (log->loss_log) {
        TRY(add_loss_line(log, log->position.steps, loss, error));
    }
    if (now_s - log->flushed_s < FLUSH_GAP_S) {
        return true;
    }
    add_event(log, "train/examples_per_s", log->position.steps,
              (double)log->position.examples / log->position.seconds);
    bool ok = training_log_flush(log, error);
    /* A slow disk waits longer, so that it takes at most a tenth of the time. */
    log->flushed_s = now_s + 10 * (clock_seconds() - now_s);
    return ok;
}

bool training_log_skip_lines(struct training_log *log, uint64_t count, struct error *error)
{
    struct position *position = &log->position;
    position->bad_lines += count;
    return count == 0 || bad_limit_check(log->config.bad_limit, position->bad_lines,
                                         position->examples, false, error);
}

bool training_log_step(struct training_log *log, struct loss step, struct error *error)
{
    double now_s = clock_seconds();
    log->position.steps++;
    log->position.examples += step.examples;
    double seconds = now_s - log->start_s - log->position.seconds;
    log->position.seconds += seconds;
    curve_add(&log->curve, (struct curve_point){(double)log->position.steps, 1,
                                                (double)step.examples, step.sum, seconds});
    double loss = step.examples ? step.sum / (double)step.examples : NAN;
    log->position.loss = step.examples ? loss : log->position.loss;
    log->last_losses[log->position.steps % LAST_LOSSES] = loss;
    log->known_losses = MIN(log->known_losses + 1, LAST_LOSSES);
    log->recent_examples += step.examples;
    log->recent_loss += step.sum;
    measure(log);
    TRY(training_log_skip_lines(log, step.bad_lines, error));
    TRY(log_loss(log, loss, now_s, error));
    /* The window is sorted for it, so it is done only so often. */
    if (now_s - log->progressive_s >= PROGRESSIVE_GAP_S) {
        TRY(training_log_update_progressive(log, error));
    }
    if (log->config.is_chief) {
        time_left_update(&log->time_left, share_done(log), now_s);
        report_if_due(log, now_s);
    }
    return true;
}

static void add_figures(struct training_log *log, const char *prefix, uint64_t step,
                        const struct figures *figures)
{
    static const char *const NAMES[] = {"auc",       "logloss", "accuracy", "calibration",
                                        "group_auc", "rmse",    "mae",      "recall"};
    const double values[] = {figures->auc,         figures->logloss,   figures->accuracy,
                             figures->calibration, figures->group_auc, figures->rmse,
                             figures->mae,         figures->recall};
    for (size_t i = 0; log->events && i < COUNT_OF(NAMES); i++) {
        char tag[2 * NAME_BYTES];
        text_format(tag, sizeof tag, "%s/%s", prefix, NAMES[i]);
        add_event(log, tag, step, values[i]);
    }
}

bool training_log_quality(struct training_log *log, const char *set, uint64_t step,
                          const struct quality *quality, struct error *error)
{
    if (quality->examples > 0) {
        add_figures(log, set, step, &quality->main.figures);
    }
    for (size_t h = 0; h < quality->head_count; h++) {
        char prefix[2 * NAME_BYTES];
        text_format(prefix, sizeof prefix, "%s/%s", set, quality->heads[h].name);
        add_figures(log, prefix, step, &quality->heads[h].figures);
    }
    return training_log_flush(log, error);
}

bool training_log_update_progressive(struct training_log *log, struct error *error)
{
    struct quality *quality = &log->progressive;
    double start_s = clock_seconds();
    bool ok = !log->config.window ||
              (progressive_window_quality(log->config.window, quality, error) &&
               training_log_quality(log, "progressive", log->position.steps, quality, error));
    if (quality->examples > 0) {
        gauge_set(GAUGE_PROGRESSIVE_AUC, quality->main.figures.auc);
        gauge_set(GAUGE_PROGRESSIVE_LOSS, quality->main.figures.logloss);
    }
    /* A large window waits longer, so that it takes at most a fiftieth of the time. */
    log->progressive_s = start_s + 50 * (clock_seconds() - start_s);
    return ok;
}
