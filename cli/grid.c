/* sounder grid: a job for each combination of some options' values. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/grid_point.h"
#include "cli/launcher.h"
#include "common/base/log.h"
#include "common/base/output_file.h"
#include "common/checkpoint/validation.h"
#include "common/options/value.h"
#include "trainer/report/report.h"

enum {
    POINTS_MAX = 1000
};

struct grid {
    const struct options *options;
    char folder[PATH_MAX];
    int lock;
    const char *set; /* that the points are ranked on */
    struct grid_axes axes;
    size_t count;
    struct grid_point *points[POINTS_MAX];
};

/* A combination that is listed twice, however it is spelled, is run once. */
static bool add_point(struct grid *grid, size_t n, struct error *error)
{
    struct grid_point *point = allocate(1, sizeof *point, error);
    TRY(point);
    grid->points[grid->count++] = point;
    TRY(grid_point_init(point, grid->options, grid->folder, &grid->axes, n, error));
    for (size_t i = 0; i + 1 < grid->count; i++) {
        if (strcmp(grid->points[i]->name, point->name) == 0) {
            grid_point_close(point);
            free(grid->points[--grid->count]);
            return true;
        }
    }
    bool piped;
    TRY(launch_check(&point->options.job, 0, 2, &piped, error));
    return grid_point_resume(point, error);
}

static bool list_points(struct grid *grid, struct error *error)
{
    double total = 1;
    for (size_t a = 0; a < grid->axes.count; a++) {
        total *= (double)MAX(grid->axes.items[a].values.count, 1);
    }
    if (total > POINTS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the grid has %.0f points, and the limit is %d", total,
                    POINTS_MAX);
    }
    for (size_t n = 0; n < (size_t)total; n++) {
        TRY(add_point(grid, n, error));
    }
    return true;
}

/* The report is the one output that no point writes. */
static bool check_report(const struct grid *grid, struct error *error)
{
    struct job job = grid->points[0]->options.job;
    job.config = grid->options->job.config;
    job.reporting.report = grid->options->job.reporting.report;
    bool piped;
    return !job.reporting.report || launch_check(&job, 0, 2, &piped, error);
}

static bool open_grid(struct grid *grid, struct error *error)
{
    const struct job *job = &grid->options->job;
    if (job->tool.automatic) {
        return FAIL(error, STATUS_INVALID,
                    "--auto and a grid are two searches; run --auto first, and give its job file "
                    "to the grid");
    }
    text_format(grid->folder, sizeof grid->folder, job->tool.grid_dir ? "%s" : "%s-grid",
                job->tool.grid_dir ? job->tool.grid_dir : job->cluster.job_name);
    TRY(grid_axes_read(&grid->axes, grid->options, error));
    TRY(list_points(grid, error));
    const struct data_settings *data = &grid->points[0]->options.job.data;
    if (!data_has_dev(data) && data->test.count == 0) {
        return FAIL(error, STATUS_INVALID,
                    "--dev is needed, to rank the points on; or --dev-share");
    }
    grid->set = data_has_dev(data) ? "dev" : "test";
    if (!data_has_dev(data)) {
        log_warning("with no --dev the points are ranked on --test, which flatters the winner");
    }
    TRY(check_report(grid, error));
    TRY(output_make_folder(grid->folder, error));
    grid->lock = open(grid->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (grid->lock < 0) {
        return FAIL(error, STATUS_INVALID, "%s: %s", grid->folder, strerror(errno));
    }
    if (flock(grid->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        return FAIL(error, STATUS_REFUSED, "another grid is using %s", grid->folder);
    }
    return true;
}

static struct quality quality_on(const struct grid_point *point, const char *set)
{
    return quality_from_json(json_object_get(point->figures, set));
}

static bool is_better(const struct grid *grid, const struct grid_point *a,
                      const struct grid_point *b)
{
    const struct evaluation_settings *settings = &grid->options->job.evaluation;
    struct quality left = quality_on(a, grid->set);
    struct quality right = quality_on(b, grid->set);
    return a->figures &&
           (!b->figures || quality_score(&left, settings) > quality_score(&right, settings));
}

/* Ties keep their order. */
static void rank(struct grid *grid)
{
    for (size_t i = 1; i < grid->count; i++) {
        for (size_t j = i; j > 0 && is_better(grid, grid->points[j], grid->points[j - 1]); j--) {
            SWAP(struct grid_point *, grid->points[j], grid->points[j - 1]);
        }
    }
}

/* What the points are ranked by, such as "auc" or "time.rmse". The best has come first. */
static struct value_text name_criterion(const struct grid *grid)
{
    const struct job *job = &grid->options->job;
    struct quality quality = quality_on(grid->points[0], grid->set);
    struct criterion criterion = quality_criterion(&quality, &job->evaluation);
    struct value_text name = {""};
    if (criterion.head && quality.head_count > 1) {
        text_format(name.text, sizeof name.text, "%s.", criterion.head->name);
    }
    text_append(name.text, sizeof name.text, "%s",
                option_named("metric")->choices[criterion.metric]);
    return name;
}

/* The cells of the axes that only some grids have; with no point, their headings. */
static void print_other_axes(const struct grid *grid, const struct grid_point *point)
{
    for (size_t a = GRID_USUAL_AXES; a < grid->axes.count; a++) {
        const struct grid_axis *axis = &grid->axes.items[a];
        size_t width = strlen(axis->option->name);
        for (size_t i = 0; i < axis->values.count; i++) {
            width = MAX(width, strlen(axis->values.items[i]));
        }
        printf(" %*s ", (int)width, point ? point->values[a] : axis->option->name);
    }
}

static void print_table(const struct grid *grid)
{
    const struct job *job = &grid->options->job;
    char heading[2 * NAME_BYTES];
    char test_heading[NAME_BYTES];
    text_format(heading, sizeof heading, "%s %s", grid->set, name_criterion(grid).text);
    enum metric lead = quality_on(grid->points[0], "test").main.lead;
    text_format(test_heading, sizeof test_heading, "   test %s", metric_key(lead));
    bool with_test =
        strcmp(grid->set, "dev") == 0 && grid->points[0]->options.job.data.test.count > 0;
    printf("%4s %10s %7s %10s ", "rank", "batch size", "epochs", "lr");
    print_other_axes(grid, NULL);
    printf("%20s%s\n", heading, with_test ? test_heading : "");
    for (size_t i = 0; i < grid->count; i++) {
        const struct grid_point *point = grid->points[i];
        const struct job *own = &point->options.job;
        struct quality quality = quality_on(point, grid->set);
        double score = quality_score(&quality, &job->evaluation);
        struct quality test = quality_on(point, "test");
        printf("%4zu %10zu %7zu %10g ", i + 1, (size_t)own->training.batch_size,
               (size_t)own->training.epochs, own->optimizer.lr);
        print_other_axes(grid, point);
        if (!point->figures) {
            printf("%20s   see %s/log\n", "failed", point->folder);
            continue;
        }
        printf(with_test ? "%20.6f %10.6f\n" : "%20.6f\n", isinf(score) ? NAN : fabs(score),
               figures_at(&test.main.figures, lead));
    }
    if (grid->points[0]->figures) {
        printf("job file: %s/job.env\nmodel: %s/checkpoints\n", grid->points[0]->folder,
               grid->points[0]->folder);
    }
}

static bool write_report(const struct grid *grid, struct error *error)
{
    struct report_run runs[POINTS_MAX];
    for (size_t i = 0; i < grid->count; i++) {
        runs[i] = (struct report_run){grid->points[i]->name, grid->points[i]->figures,
                                      &grid->points[i]->options};
    }
    const struct job *job = &grid->options->job;
    char verdict[256];
    text_format(verdict, sizeof verdict, "Best first, by %s on the %s set.",
                name_criterion(grid).text, grid->set);
    struct report report = {"sounder grid", grid->options, runs, grid->count, .verdict = verdict};
    return report_write(&report,
                        &(struct deadline){.timeout_ms = cluster_timeout_ms(&job->cluster)}, error);
}

/* Returns the exit status, which is a failure only if every point is. */
static int run_points(struct grid *grid)
{
    int worst = EXIT_DONE;
    for (size_t i = 0; i < grid->count; i++) {
        struct grid_point *point = grid->points[i];
        log_info("point %zu of %zu: %s%s", i + 1, grid->count, point->name,
                 point->figures ? ", done already" : "");
        int status = point->figures
                         ? EXIT_DONE
                         : grid_point_run(point, grid->options->job.reporting.tensorboard);
        if (status > EXIT_SIGNAL_BASE) {
            log_info("stopped; the same command goes on from here");
            return status;
        }
        if (status != EXIT_DONE) {
            log_warning("%s failed with status %d; see %s/log", point->name, status, point->folder);
        }
        worst = MAX(worst, status);
    }
    rank(grid);
    print_table(grid);
    struct error error;
    if (grid->options->job.reporting.report && !write_report(grid, &error)) {
        return log_failure(&error);
    }
    return grid->points[0]->figures ? EXIT_DONE : worst;
}

static int run(const struct options *options)
{
    struct grid grid = {.options = options, .lock = -1};
    struct error error;
    int status = open_grid(&grid, &error) ? run_points(&grid) : log_failure(&error);
    for (size_t i = 0; i < grid.count; i++) {
        grid_point_close(grid.points[i]);
        free(grid.points[i]);
    }
    grid_axes_close(&grid.axes);
    if (grid.lock >= 0) {
        close(grid.lock);
    }
    return status;
}

const struct program COMMAND_GRID = {
    .name = "sounder",
    .usage = "Usage: sounder grid --train PATH --dev PATH --grid NAME=A,B [--grid NAME=A,B]...\n"
             "Runs each combination once, and ranks them by --metric. Run it again to resume.\n",
    .run = run,
    .starts_job = true};
