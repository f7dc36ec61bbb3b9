#include "trainer/run/progress.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/output_file.h"

enum {
    BAR_CELLS = 20,
    LINE_BYTES = 256
};

static const double BAR_GAP_S = 0.1;
static const double LOG_GAP_S = 5;
static const double FLUSH_GAP_S = 0.25;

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

bool progress_init(struct progress *progress, const struct job *job, const struct manifest *start,
                   const struct patience *patience, struct error *error)
{
    double now_s = clock_seconds();
    *progress = (struct progress){.job = job,
                                  .on_terminal = log_terminal_columns() > 0,
                                  .start_s = now_s - start->position.seconds,
                                  .position = start->position,

                                  .epoch_examples = start->epoch_examples,

                                  .reported_s = now_s};
    if (!bad_limit_parse(&progress->bad_limit, job->max_bad_lines, error)) {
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
    return !progress->loss_log || fflush(progress->loss_log) == 0 || cannot_write(progress, error);
}

bool progress_sync(struct progress *progress, struct error *error)
{
    FILE *loss_log = progress->loss_log;
    return !loss_log ||
           (fflush(loss_log) == 0 && (fdatasync(fileno(loss_log)) == 0 || errno == EINVAL)) ||
           cannot_write(progress, error);
}

bool progress_close(struct progress *progress, struct error *error)
{
    bool ok = progress_sync(progress, error);
    if (progress->loss_log) {
        fclose(progress->loss_log);
        progress->loss_log = NULL;
    }
    return ok;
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
        if (columns || progress->position.steps == 1 || quiet_s >= LOG_GAP_S) {
            report(progress, now_s, columns);
        }
    }
}

static bool log_loss(struct progress *progress, double loss, double now_s, struct error *error)
{
    if (fprintf(progress->loss_log, "%" PRIu64 "\t%.17g\n", progress->position.steps, loss) < 0) {
        return cannot_write(progress, error);
    }
    if (now_s - progress->flushed_s < FLUSH_GAP_S) {
        return true;
    }
    progress->flushed_s = now_s;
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
    progress->position.seconds = now_s - progress->start_s;
    double loss = step.examples ? step.sum / (double)step.examples : NAN;
    progress->position.loss = step.examples ? loss : progress->position.loss;
    progress->recent_examples += step.examples;
    progress->recent_loss += step.sum;
    if (!progress_skip_lines(progress, step.bad_lines, error) ||
        (progress->loss_log && !log_loss(progress, loss, now_s, error))) {
        return false;
    }
    if (progress->job->trainer_id == 0) {
        report_if_due(progress, now_s);
    }
    return true;
}
