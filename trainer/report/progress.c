#include "trainer/report/progress.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/gauges.h"
#include "common/base/log.h"
#include "common/base/output_file.h"
#include "trainer/report/events.h"

enum {
    BAR_CELLS = 20,
    LINE_BYTES = 256
};

static const double BAR_GAP_S = 0.1;
static const double LOG_GAP_S = 5;
static const double FLUSH_GAP_S = 0.25;
static const double JUDGE_GAP_S = 1;

static bool cannot_write(const struct progress *progress, struct error *error)
{
    return FAIL(error, STATUS_FAILED, "cannot write %s: %s", progress->job->loss_log,
                strerror(errno));
}

/* Opens an ordinary file to write after its first `steps` lines. NULL if there is no such file. */
static FILE *reopen_log(const char *path, uint64_t steps)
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
        kept = step <= steps ? ftell(stream) : kept;
    }
    if (fseek(stream, kept, SEEK_SET) != 0 || ftruncate(fileno(stream), kept) != 0) {
        fclose(stream);
        return NULL;
    }
    return stream;
}

/* Outside sync mode only trainer 0 hears of the job's steps, and the books count each one's own. */
static void measure(const struct progress *progress)
{
    const struct position *position = &progress->position;
    if (progress->job->mode == MODE_SYNC) {
        gauge_set(GAUGE_STEP, (double)position->steps);
    }
    if (progress->job->mode == MODE_SYNC || progress->job->trainer_id == 0) {
        gauge_set(GAUGE_EXAMPLES, (double)position->examples);
        gauge_set(GAUGE_LOSS, position->examples ? position->loss : NAN);
    }
}

bool progress_init(struct progress *progress, const struct job *job, struct window *window,
                   const struct manifest *start, const struct patience *patience,
                   struct error *error)
{
    double now_s = clock_seconds();
    *progress = (struct progress){.job = job,
                                  .window = window,
                                  .judged_s = now_s,
                                  .on_terminal = log_terminal_columns() > 0,
                                  .start_s = now_s - start->position.seconds,
                                  .position = start->position,

                                  .epoch_examples = start->epoch_examples,
                                  .curve = start->curve,

                                  .reported_s = now_s};
    measure(progress);
    if (!bad_limit_parse(&progress->bad_limit, job->max_bad_lines, error)) {
        return false;
    }
    if (job->trainer_id == 0 && job->tensorboard &&
        !(progress->events = events_open(job->tensorboard, start->position.steps + 1, error))) {
        return false;
    }
    if (job->trainer_id != 0 || !job->loss_log) {
        return true;
    }
    if (start->position.steps > 0) {
        progress->loss_log = reopen_log(job->loss_log, start->position.steps);
    }
    if (!progress->loss_log) {
        progress->loss_log = output_open(job->loss_log, patience, error);
    }
    return progress->loss_log != NULL;
}

bool progress_flush(struct progress *progress, struct error *error)
{
    if (progress->events && fflush(progress->events) != 0) {
        return FAIL(error, STATUS_FAILED, "cannot write in %s: %s", progress->job->tensorboard,
                    strerror(errno));
    }
    return !progress->loss_log || fflush(progress->loss_log) == 0 || cannot_write(progress, error);
}

bool progress_sync(struct progress *progress, struct error *error)
{
    FILE *loss_log = progress->loss_log;
    return progress_flush(progress, error) && (!loss_log || fdatasync(fileno(loss_log)) == 0 ||
                                               errno == EINVAL || cannot_write(progress, error));
}

void progress_close(struct progress *progress)
{
    if (progress->loss_log) {
        fclose(progress->loss_log);
    }
    if (progress->events) {
        fclose(progress->events);
    }
}

/* 0 if it is unknown. */
static double share_done(const struct progress *progress)
{
    const struct job *job = progress->job;
    double of_data =
        ((double)progress->place.epoch + progress->place.progress) / (double)job->epochs;
    double of_steps =
        job->steps == UNSET ? 0 : (double)progress->position.steps / (double)job->steps;
    return MIN(MAX(of_data, of_steps), 1);
}

static void draw_bar(const char *figures, double share, unsigned columns)
{
    char line[2 * LINE_BYTES] = "";
    if (share > 0) {
        char cells[BAR_CELLS + 1] = "";
        memset(cells, '-', BAR_CELLS);
        memset(cells, '#', (size_t)(share * BAR_CELLS));
        text_format(line, sizeof line, "[%s] %3.0f%% ", cells, 100 * share);
    }
    text_append(line, MIN(sizeof line, MAX(columns, strlen(line) + 1)), "%s", figures);
    line[MIN(columns, sizeof line) - 1] = '\0';
    log_draw(line);
}

static void report(struct progress *progress, double now_s, unsigned bar_columns)
{
    double share = share_done(progress);
    char figures[LINE_BYTES];
    text_format(figures, sizeof figures, "step %" PRIu64 ", loss %.4f, %.0f examples/s",
                progress->position.steps, progress->recent_loss / (double)progress->recent_examples,
                (double)progress->position.examples / progress->position.seconds);
    if (progress->progressive.examples > 0) {
        text_append(figures, sizeof figures, ", progressive auc %.4f logloss %.4f",
                    progress->progressive.auc, progress->progressive.logloss);
    }
    if (progress->job->epochs > 1) {
        text_append(figures, sizeof figures, ", epoch %" PRIu64, progress->place.epoch + 1);
    }
    if (bar_columns) {
        draw_bar(figures, share, bar_columns);
    } else if (share > 0) {
        log_info("%s, %.0f%% done", figures, 100 * share);
    } else {
        log_info("%s", figures);
    }
    progress->reported_s = now_s;
    progress->recent_examples = 0;
    progress->recent_loss = 0;
}

static void report_if_due(struct progress *progress, double now_s)
{
    uint64_t every = progress->job->log_steps;
    double quiet_s = now_s - progress->reported_s;
    if (every != UNSET) {
        if (progress->position.steps % every == 0) {
            report(progress, now_s, 0);
        }
    } else if (progress->position.steps == 1 || quiet_s >= BAR_GAP_S) {
        unsigned columns = progress->on_terminal ? log_terminal_columns() : 0;
        if (columns || progress->position.steps == 1 ||
            quiet_s >= (progress->job->verbose ? 1 : LOG_GAP_S)) {
            report(progress, now_s, columns);
        }
    }
}

static bool log_loss(struct progress *progress, double loss, double now_s, struct error *error)
{
    if (progress->events) {
        events_add(progress->events, "train/loss", progress->position.steps, loss);
    }
    if (progress->loss_log &&
        fprintf(progress->loss_log, "%" PRIu64 "\t%.17g\n", progress->position.steps, loss) < 0) {
        return cannot_write(progress, error);
    }
    if (now_s - progress->flushed_s < FLUSH_GAP_S) {
        return true;
    }
    progress->flushed_s = now_s;
    if (progress->events) {
        events_add(progress->events, "train/examples_per_s", progress->position.steps,
                   (double)progress->position.examples / progress->position.seconds);
    }
    return progress_flush(progress, error);
}

bool progress_skip_lines(struct progress *progress, uint64_t count, struct error *error)
{
    struct position *position = &progress->position;
    position->bad_lines += count;
    return count == 0 || bad_limit_check(&progress->bad_limit, position->bad_lines,
                                         position->examples, false, error);
}

bool progress_step(struct progress *progress, struct loss step, struct error *error)
{
    double now_s = clock_seconds();
    progress->position.steps++;
    progress->position.examples += step.examples;
    double seconds = now_s - progress->start_s - progress->position.seconds;
    progress->position.seconds += seconds;
    curve_add(&progress->curve, (struct curve_point){(double)progress->position.steps, 1,
                                                     (double)step.examples, step.sum, seconds});
    double loss = step.examples ? step.sum / (double)step.examples : NAN;
    progress->position.loss = step.examples ? loss : progress->position.loss;
    progress->recent_examples += step.examples;
    progress->recent_loss += step.sum;
    measure(progress);
    if (!progress_skip_lines(progress, step.bad_lines, error) ||
        !log_loss(progress, loss, now_s, error)) {
        return false;
    }
    /* The window is sorted for it, so it is done only so often. */
    if (now_s - progress->judged_s >= JUDGE_GAP_S && !progress_judge(progress, error)) {
        return false;
    }
    if (progress->job->trainer_id == 0) {
        report_if_due(progress, now_s);
    }
    return true;
}

bool progress_note_quality(struct progress *progress, const char *set, uint64_t step,
                           const struct quality *quality, struct error *error)
{
    static const char *const NAMES[] = {"auc", "logloss", "accuracy", "calibration", "group_auc"};
    const double figures[] = {quality->auc, quality->logloss, quality->accuracy,
                              quality->calibration, quality->group_auc};
    for (size_t i = 0; progress->events && i < COUNT_OF(NAMES); i++) {
        char tag[NAME_BYTES];
        text_format(tag, sizeof tag, "%s/%s", set, NAMES[i]);
        events_add(progress->events, tag, step, figures[i]);
    }
    return progress_flush(progress, error);
}

bool progress_judge(struct progress *progress, struct error *error)
{
    struct quality *quality = &progress->progressive;
    double start_s = clock_seconds();
    bool ok =
        !progress->window ||
        (window_quality(progress->window, quality, error) &&
         progress_note_quality(progress, "progressive", progress->position.steps, quality, error));
    if (quality->examples > 0) {
        gauge_set(GAUGE_PROGRESSIVE_AUC, quality->auc);
        gauge_set(GAUGE_PROGRESSIVE_LOSS, quality->logloss);
    }
    /* A large window waits longer, so that it takes at most a fiftieth of the time. */
    progress->judged_s = start_s + 50 * (clock_seconds() - start_s);
    return ok;
}
