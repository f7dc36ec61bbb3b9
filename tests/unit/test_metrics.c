#include "tests/unit/support.h"
#include "trainer/run/metrics.h"

TEST(a_small_case_by_hand)
{
    const float logits[] = {-1, 0, -0.0F, 2};
    const float labels[] = {0, 1, 0, 1};
    struct metrics metrics = {0};
    assert_ok(metrics_add(&metrics, logits, labels, 4, &error));
    struct quality quality = metrics_quality(&metrics);
    assert_near(quality.auc, 3.5 / 4, 0);
    assert_near(quality.accuracy, 0.75, 0);
    assert_near(quality.logloss, (log1p(exp(-1)) + 2 * log(2) + log1p(exp(-2))) / 4, 1e-15);
    assert_near(quality.calibration, (1 / (1 + exp(1)) + 1 + 1 / (1 + exp(-2))) / 2, 1e-15);
    assert_fails_with(metrics_add(&metrics, &(float){NAN}, labels, 1, &error), "not finite");
    metrics_close(&metrics);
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
        assert_ok(metrics_add(&metrics, &logit, &labels[e], 1, &error));
    }
    assert_near(metrics_quality(&metrics).auc, ordered / (negatives * (COUNT - negatives)), 1e-5);
    assert_true(metrics.bins.capacity < 4 * METRICS_BINS_MAX);
    metrics_close(&metrics);
}

TEST(auc_stays_accurate_in_bounded_memory)
{
    check_many(0, 20);
    check_many(-7, 0.01); /* a rare click, and a barely trained model */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_case_by_hand),
        cmocka_unit_test(auc_stays_accurate_in_bounded_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
