/* Seeded property tests of how data is sampled. Each example is its own number, on a line. */
#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

#include "common/data/features/inference.h"
#include "common/data/io/file_match.h"
#include "common/options/options.h"
#include "tests/unit/support.h"
#include "trainer/loader/sampler.h"

enum {
    TRIALS = 150,
    EXAMPLES_MAX = 6000,
    EPOCHS = 2,
    SLICES_TRIED = 6,
    LARGE_TRIALS = 12,
    LARGE_BYTES = 17 << 20, /* enough to be shared out by bytes */
    LARGE_SLICES_TRIED = 14
};

/* A second cell is quoted, and may hold line breaks, quotes and what looks like an example. */
static const char *const LINE_ENDS[] = {",x\n", ",x\n\n", ",\"a\n7,b\"\n",
                                        ",\"\"\"\r\n\n,\"\"\"\r\n"};

static struct feature_schema features;
static const struct deadline DEADLINE = {.timeout_ms = 1000};

struct placement {
    uint32_t times;
    uint32_t slice;
    uint32_t round;
    uint32_t position;
    uint32_t line;
};

struct placements {
    struct placement of[EPOCHS][EXAMPLES_MAX];
};

static size_t write_files(struct random *random, struct data_files *files)
{
    struct strings paths = {0};
    size_t count = 1 + random_below(random, 6);
    size_t examples = 0;
    for (size_t f = 0; f < count; f++) {
        char path[] = "/tmp/sounder-sampler-XXXXXX";
        FILE *stream = fdopen(mkstemp(path), "w");
        fputs("label,note\n", stream);
        for (uint32_t n = random_below(random, random_below(random, 2) ? 3 : 1000); n > 0; n--) {
            fprintf(stream, "%zu%s", examples++,
                    LINE_ENDS[random_below(random, 10) ? 0 : random_below(random, 4)]);
        }
        fclose(stream);
        assert_ok(strings_add(&paths, path, strlen(path), &error));
    }
    assert_ok(files_find(files, &paths, NULL, &error));
    strings_close(&paths);
    return examples;
}

static void remove_files(struct data_files *files)
{
    for (size_t f = 0; f < files->paths.count; f++) {
        unlink(files->paths.items[f]);
    }
    files_close(files);
}

static void sample_as_trainer(const struct data_plan *plan, struct placements *placements)
{
    struct sampler *sampler = sampler_create(plan, &DEADLINE, &error);
    struct record_batch batch = {0};
    /* Threads read ahead for some trainers, and not for others. */
    assert_ok(sampler_read_ahead(sampler, plan->own.end % 3, &error));
    while (!sampler_is_done(sampler)) {
        struct batch_place place;
        assert_ok(sampler_next(sampler, &batch, &place, &error));
        uint32_t round = (uint32_t)place.round;
        for (uint32_t i = 0; i < batch.count; i++) {
            uint64_t example;
            struct span line = record_batch_text(&batch, i), number;
            assert_true(span_split(&line, ',', &number) && span_to_unsigned(number, &example));
            struct placement *placement = &placements->of[place.epoch][example];
            *placement = (struct placement){placement->times + 1, place.slice, round, i, 0};
            const struct record *record = record_batch_at(&batch, i);
            struct line_name name = dialect_line_name(record->dialect, record->line);
            placement->line = (uint32_t)atoi(strchr(name.text, ':') + 1);
        }
        sampler_give_back(sampler, &batch);
    }
    records_close(&batch.copies);
    sampler_destroy(sampler);
}

static void assign(struct data_plan plan, uint32_t trainers, struct placements *placements)
{
    memset(placements, 0, sizeof *placements);
    for (uint32_t t = 0; t < trainers; t++) {
        plan.own = shard_range((struct shard){t, trainers}, plan.slices);
        sample_as_trainer(&plan, placements);
    }
}

static struct data_plan random_plan(struct random *random, const struct data_files *files)
{
    struct data_plan plan = {files, &features, .epochs = EPOCHS};
    plan.split = random_below(random, 2) ? SPLIT_CHUNK : SPLIT_EXAMPLE;
    plan.slices = 1 + random_below(random, SLICES_TRIED);
    plan.batch_size = 1 + random_below(random, random_below(random, 2) ? 8 : 2000);
    plan.shuffle_window = random_below(random, 3) * 700;
    plan.seed = random_next(random);
    return plan;
}

static struct placements alone, shared;

TEST(every_example_is_dealt_once_and_alike_by_any_trainers)
{
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        struct random random = {seed, 0};
        struct data_files files;
        size_t examples = write_files(&random, &files);
        struct data_plan plan = random_plan(&random, &files);
        uint32_t trainers = 1 + random_below(&random, plan.slices);
        assign(plan, 1, &alone);
        assign(plan, trainers, &shared);
        assert_memory_equal(&alone, &shared, sizeof alone);
        plan.split = SPLIT_NONE;
        assign(plan, trainers, &shared);
        for (size_t i = 0; i < EPOCHS * examples; i++) {
            assert_int_equal(alone.of[i % EPOCHS][i / EPOCHS].times, 1);
            assert_int_equal(shared.of[i % EPOCHS][i / EPOCHS].times, trainers);
        }
        if (examples > 500) {
            bool epochs_alike = memcmp(alone.of[0], alone.of[1], sizeof alone.of[0]) == 0;
            assert_int_equal(epochs_alike, plan.shuffle_window == 0);
        }
        remove_files(&files);
    }
}

static uint32_t line_of[EXAMPLES_MAX];

/* Some may be empty. A `compressed` one is only stored in its archive, which is quicker. */
static size_t write_large_files(struct random *random, size_t count, bool compressed,
                                struct data_files *files)
{
    static char padding[8000];
    memset(padding, 'x', sizeof padding);
    struct strings paths = {0};
    size_t examples = 0;
    for (size_t f = 0, left = LARGE_BYTES; f < count; f++) {
        char path[] = "/tmp/sounder-sampler-XXXXXX";
        gzFile stream = gzdopen(mkstemp(path), compressed ? "wb0" : "wT");
        const char *end = (const char *[]){"\n", "\r\n", "\r"}[random_below(random, 3)];
        size_t kept = f + 1 == count ? 0 : left - left / (count - f) * random_below(random, 5) / 2;
        gzputs(stream, f % 2 == 0 && left > kept ? "\xef\xbb\xbf" : "");
        for (uint32_t line = 1; left > kept; line++) {
            size_t length = random_below(random, sizeof padding);
            if (line > 1 && random_below(random, 10) == 0) {
                gzprintf(stream, "%s%s", random_below(random, 2) ? "# remark" : "", end);
                continue;
            }
            line_of[examples] = line;
            gzprintf(stream, "%zu,%.*s%s", examples++, (int)length, padding, end);
            left -= MIN(left, length);
        }
        gzclose(stream);
        assert_ok(strings_add(&paths, path, strlen(path), &error));
    }
    assert_ok(files_find(files, &paths, NULL, &error));
    files->shared_by_bytes = true;
    strings_close(&paths);
    return examples;
}

static uint64_t bytes_read_so_far(void)
{
    unsigned long bytes;
    FILE *counts = fopen("/proc/self/io", "r");
    if (!counts) {
        skip();
    }
    assert_int_equal(fscanf(counts, "rchar: %lu", &bytes), 1);
    fclose(counts);
    return bytes;
}

static struct data_plan large_plan(const struct data_files *files, uint32_t slices)
{
    static struct feature_schema lines = {.format = &FORMAT_LIBSVM};
    static struct bad_lines tolerant = {.limit.count = 1};
    return (struct data_plan){files,
                              &lines,
                              .bad_lines = &tolerant,
                              .slices = slices,
                              .batch_size = 100,
                              .epochs = EPOCHS,
                              .shuffle_window = 1000};
}

TEST(shares_of_bytes_hold_every_example_once_and_alike_for_any_trainers)
{
    for (uint64_t seed = 0; seed < LARGE_TRIALS; seed++) {
        struct random random = {seed, 0};
        struct data_files files;
        bool compressed = seed % 2;
        size_t count = 1 + compressed + random_below(&random, 5);
        size_t examples = write_large_files(&random, count, compressed, &files);
        uint32_t slices = (uint32_t)count + 1 + random_below(&random, LARGE_SLICES_TRIED - 6);
        struct data_plan plan = large_plan(&files, slices);
        plan.seed = seed;
        assign(plan, 1, &alone);
        assign(plan, 2 + random_below(&random, slices - 1), &shared);
        assert_memory_equal(&alone, &shared, sizeof alone);
        size_t shares[LARGE_SLICES_TRIED] = {0};
        for (size_t i = 0; i < EPOCHS * examples; i++) {
            assert_int_equal(alone.of[i % EPOCHS][i / EPOCHS].times, 1);
            assert_int_equal(alone.of[i % EPOCHS][i / EPOCHS].line, line_of[i / EPOCHS]);
            shares[alone.of[i % EPOCHS][i / EPOCHS].slice] += i % EPOCHS == 0;
        }
        for (size_t s = 0; s < slices; s++) {
            double even = (double)examples / slices;
            assert_near(shares[s], even, even / 8 + (compressed ? 2 * CHUNK_RECORDS : 0));
        }
        remove_files(&files);
    }
}

TEST(a_dozen_trainers_read_little_twice)
{
    /* Each trainer also reads the head of a file that it has a range of. */
    static const struct {
        size_t files;
        bool compressed;
        double most_readings;
    } CASES[] = {{1, false, 1.3}, {5, false, 1.4}, {5, true, 5}};
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct data_files files;
        write_large_files(&(struct random){i, 0}, CASES[i].files, CASES[i].compressed, &files);
        struct data_plan plan = large_plan(&files, 12);
        uint64_t before = bytes_read_so_far();
        for (plan.own = (struct range){0, 1}; plan.own.begin < 12;
             plan.own.begin = plan.own.end++) {
            assert_ok(
                sampler_count(plan, UINT64_MAX, &DEADLINE, &(struct batch_counts){0}, &error));
        }
        assert_in_range(bytes_read_so_far() - before, files.bytes,
                        (uint64_t)(CASES[i].most_readings * (double)files.bytes));
        remove_files(&files);
    }
}

TEST(split_by_example_gives_each_step_the_next_run)
{
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        struct random random = {seed, 0};
        struct data_files files;
        size_t examples = write_files(&random, &files);
        struct data_plan plan = random_plan(&random, &files);
        plan.split = SPLIT_EXAMPLE;
        plan.shuffle_window = 0;
        assign(plan, plan.slices, &shared);
        for (size_t e = 0; e < examples; e++) {
            assert_int_equal(shared.of[1][e].slice, e % plan.slices);
            assert_int_equal(shared.of[1][e].round, e / plan.batch_size);
        }
        remove_files(&files);
    }
}

static bool keep_seek_points(void *history, struct read_news news, struct error *fault)
{
    for (size_t i = 0; i < news.seek_points->count; i++) {
        TRY(seek_point_history_add(history, &news.seek_points->items[i], fault));
    }
    return true;
}

/* In sync mode the slices have one offset. Each has its latest seek point, an older one or none. */
static void choose_start(struct random *random, const struct data_plan *plan,
                         const struct seek_point_history *history, struct position *start,
                         struct seek_points *seek_points)
{
    uint32_t rounds = 0;
    for (size_t e = 0; e < EXAMPLES_MAX; e++) {
        rounds = MAX(rounds, alone.of[0][e].round + 2);
    }
    *start = (struct position){.epoch = random_below(random, EPOCHS),
                               .round = random_below(random, rounds),
                               .offset_count = plan->own_batches ? plan->slices : 0};
    seek_points->count = 0;
    for (uint32_t slice = 0; slice < plan->slices; slice++) {
        start->offsets[slice] = (struct data_offset){.epoch = random_below(random, EPOCHS + 1),
                                                     .round = random_below(random, rounds)};
        struct data_offset known = position_offset(start, slice);
        known.round -=
            random_below(random, 4) ? 0 : random_below(random, (uint32_t)known.round + 1);
        const struct seek_point *found = seek_point_history_find(history, slice, known);
        assert_ok(!found || ARRAY_PUSH(seek_points, *found, &error));
    }
}

/* Returns how many seek points the resumed trainers had. */
static size_t check_resumes(struct random *random, struct data_plan plan, struct data_files *files)
{
    static struct position start;
    struct seek_point_history history = {0};
    struct file_list list = {0};
    assert_ok(files_to_list(files, &list, &error));
    files->log =
        read_log_create(&list, (struct read_publisher){keep_seek_points, &history, 0}, &error);
    start = (struct position){0};
    plan.start = &start;
    assign(plan, 1, &alone);
    size_t used = 0;
    for (int resume = 0; resume < 4; resume++) {
        plan.own_batches = random_below(random, 2) ? UINT64_MAX : 0;
        choose_start(random, &plan, &history, &start, &files->seek_points);
        used += files->seek_points.count;
        assign(plan, plan.split == SPLIT_NONE ? 1 : 1 + random_below(random, plan.slices), &shared);
        for (size_t i = 0; i < (size_t)EPOCHS * EXAMPLES_MAX; i++) {
            struct placement expected = alone.of[i % EPOCHS][i / EPOCHS];
            struct data_offset offset = {.epoch = i % EPOCHS, .round = expected.round};
            if (offset_is_before(offset, position_offset(&start, expected.slice))) {
                expected = (struct placement){0};
            }
            assert_memory_equal(&shared.of[i % EPOCHS][i / EPOCHS], &expected, sizeof expected);
        }
    }
    seek_point_history_close(&history);
    file_list_close(&list);
    remove_files(files);
    return used;
}

TEST(a_resumed_slice_goes_on_with_the_same_batches_and_line_numbers)
{
    size_t seek_points = 0;
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        struct random random = {seed, 0};
        struct data_files files;
        write_files(&random, &files);
        struct data_plan plan = random_plan(&random, &files);
        plan.split = seed % 5 ? plan.split : SPLIT_NONE;
        plan.batch_size = 1 + plan.batch_size / 8;
        plan.shuffle_window /= 4;
        plan.dropped_share = seed % 3 ? 0 : 0.3;
        seek_points += check_resumes(&random, plan, &files);
    }
    assert_true(seek_points > TRIALS);
}

TEST(so_does_one_in_ranges_and_archives_of_many_blocks)
{
    size_t seek_points = 0;
    for (uint64_t seed = 0; seed < LARGE_TRIALS; seed++) {
        struct random random = {seed, 0};
        struct data_files files;
        size_t count = 1 + seed % 2 + random_below(&random, 3);
        write_large_files(&random, count, seed % 2, &files);
        struct data_plan plan = large_plan(&files, (uint32_t)count + 1 + random_below(&random, 4));
        plan.split = seed % 3 ? SPLIT_CHUNK : SPLIT_EXAMPLE;
        plan.shuffle_window = 500;
        plan.seed = seed;
        seek_points += check_resumes(&random, plan, &files);
    }
    assert_true(seek_points > LARGE_TRIALS);
}

TEST(a_kept_seek_point_is_near_any_cut_for_its_age)
{
    enum {
        WINDOWS = 100000
    };
    struct seek_point_history history = {0};
    for (uint64_t window = 1; window <= WINDOWS; window++) {
        struct seek_point seek_point = {.round = window, .window = window};
        assert_ok(seek_point_history_add(&history, &seek_point, &error));
    }
    for (uint64_t cut = 1; cut <= WINDOWS; cut++) {
        const struct seek_point *found =
            seek_point_history_find(&history, 0, (struct data_offset){.round = cut});
        assert_in_range(found->round, cut - MIN(cut, (WINDOWS - cut) / 2), cut);
    }
    seek_point_history_close(&history);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_example_is_dealt_once_and_alike_by_any_trainers),
        cmocka_unit_test(shares_of_bytes_hold_every_example_once_and_alike_for_any_trainers),
        cmocka_unit_test(a_dozen_trainers_read_little_twice),
        cmocka_unit_test(split_by_example_gives_each_step_the_next_run),
        cmocka_unit_test(a_resumed_slice_goes_on_with_the_same_batches_and_line_numbers),
        cmocka_unit_test(so_does_one_in_ranges_and_archives_of_many_blocks),
        cmocka_unit_test(a_kept_seek_point_is_near_any_cut_for_its_age),
    };
    static struct options options;
    if (!options_load(&options, (char *[]){"--positive=1", "--quoting=standard", NULL}, &error) ||
        !infer_schema_from_text(&features, &options.job.columns, span_of("label,note\n"), true,
                                &error)) {
        return 1;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
