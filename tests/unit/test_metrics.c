#include "tests/unit/support.h"
#include "trainer/eval/metrics.h"

static bool add(struct metrics *metrics, const float *logits, const float *labels, size_t count)
{
    struct batch batch = {.examples = count, .labels = {(float *)labels, count, 0}};
    return metrics_add_binary(metrics, logits, 0, &batch, &error);
}

static struct figures quality_of(struct metrics *metrics)
{
    struct figures quality;
    assert_ok(metrics_figures(metrics, METRIC_AUC, &quality, &error));
    return quality;
}

TEST(a_small_case_by_hand)
{
    const float logits[] = {-1, 0, -0.0F, 2};
    const float labels[] = {0, 1, 0, 1};
    struct metrics metrics = {0};
    assert_ok(add(&metrics, logits, labels, 4));
    struct figures quality = quality_of(&metrics);
    assert_near(quality.auc, 3.5 / 4, 0);
    assert_near(quality.accuracy, 0.75, 0);
    assert_near(quality.logloss, (log1p(exp(-1)) + 2 * log(2) + log1p(exp(-2))) / 4, 1e-15);
    assert_near(quality.calibration, (1 / (1 + exp(1)) + 1 + 1 / (1 + exp(-2))) / 2, 1e-15);
    assert_fails_with(add(&metrics, &(float){NAN}, labels, 1), "not finite");
    metrics_close(&metrics);
}

/* The squares of these errors are 48 orders of magnitude apart. */
TEST(a_regression_passes_over_missing_labels_and_takes_any_scale)
{
    for (float unit = 0x1p-40F; unit <= 0x1p40F; unit *= 0x1p40F) {
        const float predictions[] = {unit, 5 * unit, -2 * unit};
        float labels[] = {0, 4 * unit, 1, NAN, 0, -6 * unit};
        struct batch batch = {.examples = 3, .labels = {labels, 6, 0}};
        struct metrics metrics = {0};
        struct figures figures;
        assert_ok(metrics_add_regression(&metrics, predictions, 1, &batch, &error));
        assert_ok(metrics_figures(&metrics, METRIC_RMSE, &figures, &error));
        assert_int_equal(figures.examples, 2);
        assert_near(figures.rmse / unit, sqrt(12.5), 0);
        assert_near(figures.mae / unit, 3.5, 0);
        assert_near(figures.label_deviation / unit, 5, 0);
        metrics_close(&metrics);
    }
}

/* There are enough examples for scores to be merged, in the whole but not in every share. */
TEST(shares_add_up_to_the_very_figures_of_the_whole)
{
    struct metrics whole = {0}, shares[3] = {{0}};
    struct random random = {5, 0};
    for (size_t e = 0; e < 700000; e++) {
        float logit = (float)(8 * random_unit(&random) - 4);
        float label = random_unit(&random) < 0.3 + logit / 20;
        float weight = (float)(1e-3 + random_unit(&random));
        uint64_t group = random_below(&random, 50);
        struct batch batch = {.examples = 1,
                              .labels = {&label, 1, 0},
                              .weights = {&weight, 1, 0},
                              .group_keys = {&group, e % 10 == 0, 0}};
        assert_ok(metrics_add_binary(&whole, &logit, 0, &batch, &error));
        assert_ok(
            metrics_add_binary(&shares[e % 50 < 2 ? 2 * (e % 2) : 1], &logit, 0, &batch, &error));
    }
    struct chars packed = {0};
    for (size_t i = 1; i < 3; i++) {
        packed.count = 0;
        assert_ok(metrics_pack(&shares[i], &packed, &error));
        assert_ok(metrics_merge(&shares[0], &(struct span){packed.items, packed.count}, &error));
        metrics_close(&shares[i]);
    }
    struct figures expected = quality_of(&whole), merged = quality_of(&shares[0]);
    assert_true(whole.all.dropped_bits > 0 && expected.group_auc > 0.6);
    assert_memory_equal(&expected, &merged, sizeof expected);
    assert_fails_with(metrics_merge(&whole, &(struct span){packed.items, 40}, &error), "malformed");
    free(packed.items);
    metrics_close(&whole);
    metrics_close(&shares[0]);
}

/* Scores rise with the example's number, so the exact AUC is a running count. */
static void check_many(double center, double spread)
{
    enum {
        COUNT = 1500000,
        STRIDE = 7919
    };
    static float labels[COUNT];
    struct random random = {1, 0};
    double negatives = 0, ordered = 0;
    for (size_t e = 0; e < COUNT; e++) {
        labels[e] = random_unit(&random) < 0.5 * (double)e / COUNT;
        ordered += labels[e] * negatives;
        negatives += 1 - labels[e];
    }
    struct metrics metrics = {0};
    for (size_t i = 0; i < COUNT; i++) {
        size_t e = i * STRIDE % COUNT;
        float logit = (float)(center + spread * ((double)e / COUNT - 0.5));
        assert_ok(add(&metrics, &logit, &labels[e], 1));
    }
    assert_near(quality_of(&metrics).auc, ordered / (negatives * (COUNT - negatives)), 1e-5);
    assert_true(metrics.all.bins.capacity < 4 * METRICS_BINS_MAX);
    metrics_close(&metrics);
}

TEST(auc_stays_accurate_in_bounded_memory)
{
    check_many(0, 20);
    check_many(-7, 0.01); /* a rare click, and a barely trained model */
}

TEST(narrowing_frees_memory_and_barely_moves_the_auc)
{
    struct metrics exact = {0}, narrow = {0};
    struct random random = {9, 0};
    for (size_t e = 0; e < 60000; e++) {
        float logit = (float)(4 * random_unit(&random) - 3);
        float label = random_unit(&random) < 1 / (1 + exp(-logit));
        assert_ok(add(&exact, &logit, &label, 1) && add(&narrow, &logit, &label, 1));
        assert_ok(e != 30000 || metrics_narrow(&narrow, 2048, &error));
    }
    assert_true(narrow.all.bins.capacity <= 4 * 2048);
    assert_near(quality_of(&narrow).auc, quality_of(&exact).auc, 1e-4);
    assert_near(quality_of(&narrow).logloss, quality_of(&exact).logloss, 0);
    metrics_close(&exact);
    metrics_close(&narrow);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_case_by_hand),
        cmocka_unit_test(a_regression_passes_over_missing_labels_and_takes_any_scale),
        cmocka_unit_test(shares_add_up_to_the_very_figures_of_the_whole),
        cmocka_unit_test(auc_stays_accurate_in_bounded_memory),
        cmocka_unit_test(narrowing_frees_memory_and_barely_moves_the_auc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
