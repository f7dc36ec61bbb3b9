#include "tests/unit/support.h"
#include "trainer/eval/paired.h"

static double normal(struct random *random)
{
    return sqrt(-2 * log(1 - random_unit(random))) * cos(2 * M_PI * random_unit(random));
}

/* Scores are normal, with correlated noise, and a positive's are higher by this much. */
static const double LIFTS[2] = {1.0, 0.8};
static const double CLICK_RATE = 0.25;

struct simulation {
    size_t examples;
    size_t sample_max;
    bool is_weighted;
};

static void simulate(struct simulation simulation, uint64_t seed, struct difference found[2])
{
    struct paired paired = {.sample_max = simulation.sample_max, .random.seed = ~seed};
    struct random random = {.seed = hash_mix(seed)};
    for (size_t e = 0; e < simulation.examples; e++) {
        bool positive = random_unit(&random) < CLICK_RATE;
        double shared = 0.8 * normal(&random);
        float logits[2];
        for (size_t m = 0; m < 2; m++) {
            logits[m] = (float)(positive * LIFTS[m] + shared + 0.6 * normal(&random) - 1);
        }
        double weight = simulation.is_weighted ? 0.2 + 5 * pow(random_unit(&random), 2) : 1;
        assert_ok(paired_add(&paired, logits, positive, weight, &error));
    }
    assert_ok(paired_conclude(&paired, &found[0], &found[1], &error));
    paired_close(&paired);
}

/* The negatives' scores have one distribution in both models, so only the positives count. */
static double true_loss_difference(void)
{
    double sum = 0;
    for (int step = -800; step <= 800; step++) {
        double z = step / 100.0;
        sum += exp(-z * z / 2) * (log1p(exp(1 - z - LIFTS[0])) - log1p(exp(1 - z - LIFTS[1])));
    }
    return CLICK_RATE * sum / 100 / sqrt(2 * M_PI);
}

TEST(the_intervals_hold_the_truth_19_times_in_20)
{
    enum {
        TRIALS = 1000
    };
    const double truths[2] = {(erf(LIFTS[0] / 2) - erf(LIFTS[1] / 2)) / 2, true_loss_difference()};
    const struct simulation simulations[] = {
        {600, PAIRED_SAMPLE_MAX, false}, {600, PAIRED_SAMPLE_MAX, true}, {600, 100, false}};
    for (size_t s = 0; s < COUNT_OF(simulations); s++) {
        double covered[2] = {0};
        for (uint64_t trial = 0; trial < TRIALS; trial++) {
            struct difference found[2];
            simulate(simulations[s], s * TRIALS + trial, found);
            for (size_t i = 0; i < 2; i++) {
                covered[i] += found[i].low <= truths[i] && truths[i] <= found[i].high;
            }
        }
        print_message("covered: AUC %.0f, log loss %.0f of %d\n", covered[0], covered[1], TRIALS);
        /* That is three standard errors. */
        assert_near(covered[0] / TRIALS, 0.95, 0.021);
        assert_near(covered[1] / TRIALS, 0.95, 0.021);
    }
}

TEST(counted_views_give_the_intervals_of_the_views_one_by_one)
{
    struct paired counted = {.counts_views = true, .sample_max = PAIRED_SAMPLE_MAX};
    struct paired single = {.sample_max = PAIRED_SAMPLE_MAX};
    struct random random = {.seed = 3};
    for (size_t e = 0; e < 200; e++) {
        const float logits[2] = {(float)random_below(&random, 9), (float)normal(&random)};
        uint32_t clicks = random_below(&random, 5);
        assert_ok(paired_add(&counted, logits, (float)clicks / 4, 4, &error));
        for (uint32_t view = 0; view < 4; view++) {
            assert_ok(paired_add(&single, logits, view < clicks, 1, &error));
        }
    }
    struct difference found[2][2];
    assert_ok(paired_conclude(&counted, &found[0][0], &found[0][1], &error));
    assert_ok(paired_conclude(&single, &found[1][0], &found[1][1], &error));
    for (size_t i = 0; i < 2; i++) {
        assert_true(found[0][i].low < found[0][i].high);
        assert_near(found[0][i].low, found[1][i].low, 1e-12);
        assert_near(found[0][i].high, found[1][i].high, 1e-12);
    }
    paired_close(&counted);
    paired_close(&single);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_intervals_hold_the_truth_19_times_in_20),
        cmocka_unit_test(counted_views_give_the_intervals_of_the_views_one_by_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
