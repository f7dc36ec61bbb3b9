/* Seeded property tests of how data is sampled. Each example is its own number, on a line. */
#include <stdio.h>
#include <unistd.h>

#include "common/data/features/inference.h"
#include "common/options/options.h"
#include "tests/unit/support.h"
#include "trainer/loader/sampler.h"

enum {
    TRIALS = 150,
    EXAMPLES_MAX = 6000,
    EPOCHS = 2,
    SLICES_TRIED = 6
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
    struct records records = {0};
    uint32_t rounds[EPOCHS][SLICES_TRIED] = {0};
    while (!sampler_is_done(sampler)) {
        struct batch_place place;
        assert_ok(sampler_next(sampler, &records, &place, &error));
        uint32_t round = rounds[place.epoch][place.slice]++;
        for (uint32_t i = 0; i < records.list.count; i++) {
            uint64_t example;
            struct span line = records_text(&records, &records.list.items[i]), number;
            assert_true(span_split(&line, ',', &number) && span_to_unsigned(number, &example));
            struct placement *placement = &placements->of[place.epoch][example];
            *placement = (struct placement){placement->times + 1, place.slice, round, i};
        }
    }
    records_close(&records);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_example_is_dealt_once_and_alike_by_any_trainers),
        cmocka_unit_test(split_by_example_gives_each_step_the_next_run),
    };
    static struct options options;
    if (!options_load(&options, (char *[]){"--positive=1", "--quoting=standard", NULL}, &error) ||
        !infer_schema_from_text(&features, &options.job.columns, span_of("label,note\n"), true,
                                &error)) {
        return 1;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
