#include "cli/verdict.h"

#include "common/base/json.h"
#include "common/base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static size_t shared_steps(const struct trial *a, const struct trial *b)
{
    return MIN(a->losses.count, b->losses.count);
}

static double gap_at(const struct trial *a, const struct trial *b, size_t step)
{
    return fabs(a->losses.items[step] - b->losses.items[step]);
}

/* A head's lead figure on --test in two runs. */
struct pair {
    char name[2 * NAME_BYTES]; /* "AUC", or with several heads "RMSE of time" */
    bool is_relative;          /* it has the label's unit, so its limits are shares of it */
    double before;
    double now; /* NaN also if that run lacks the head */
};

static size_t count_pairs(const struct trial *before)
{
    return MAX(before->test.head_count, 1);
}

static struct pair pair_of(const struct trial *before, const struct trial *now, size_t h)
{
    static const char *const NAMES[] = {
        [METRIC_AUC] = "AUC", [METRIC_RMSE] = "RMSE", [METRIC_RECALL] = "recall"};
    const struct head_quality *head = quality_head(&before->test, h);
    bool has_several = before->test.head_count > 1;
    const struct head_quality *twin =
        has_several ? quality_find_head(&now->test, head->name) : &now->test.main;
    struct pair pair = {.is_relative = head->lead == METRIC_RMSE,
                        .before = figures_at(&head->figures, head->lead),
                        .now = twin ? figures_at(&twin->figures, head->lead) : NAN};
    text_format(pair.name, sizeof pair.name, "%s%s%s", NAMES[head->lead], has_several ? " of " : "",
                has_several ? head->name : "");
    return pair;
}

static void print_table(const struct trial trials[TRIALS], double delta)
{
    const struct trial *local = &trials[TRIAL_LOCAL];
    const struct trial *cluster = &trials[TRIAL_CLUSTER];
    printf("%8s %16s %16s %12s\n", "step", "local", "cluster", "difference");
    for (size_t i = 0; i < shared_steps(local, cluster); i++) {
        double gap = gap_at(local, cluster, i);
        printf("%8zu %16.10f %16.10f %12.2e%s\n", i + 1, local->losses.items[i],
               cluster->losses.items[i], gap, gap <= delta ? "" : " *");
    }
    for (size_t h = 0; h < count_pairs(local); h++) {
        struct pair pair = pair_of(local, cluster, h);
        if (!isnan(pair.before) && !isnan(pair.now)) {
            printf("test %s %16.10f %16.10f %12.2e\n", pair.name, pair.before, pair.now,
                   fabs(pair.before - pair.now));
        }
    }
}

static bool judge_losses(const char *subject, const struct trial *a, const struct trial *b,
                         double delta)
{
    size_t steps = shared_steps(a, b);
    size_t worst = 0;
    size_t beyond = 0;
    for (size_t i = 0; i < steps; i++) {
        beyond += !(gap_at(a, b, i) <= delta);
        worst = gap_at(a, b, i) > gap_at(a, b, worst) ? i : worst;
    }
    printf("%s: %zu of %zu steps differ by more than %g", subject, beyond, steps, delta);
    if (steps > 0) {
        printf("; the most is %.2e, at step %zu", gap_at(a, b, worst), worst + 1);
    }
    if (a->losses.count != b->losses.count) {
        printf("; the runs have %zu and %zu steps", a->losses.count, b->losses.count);
    }
    putchar('\n');
    return steps > 0 && beyond == 0 && a->losses.count == b->losses.count;
}

static bool judge_pair(const char *subject, struct pair pair, double delta)
{
    if (isnan(pair.before)) {
        return true;
    }
    if (isnan(pair.now)) {
        printf("%s: there is no test %s to compare with %.6f; give --test\n", subject, pair.name,
               pair.before);
        return false;
    }
    double most = pair.is_relative ? delta * pair.before : delta;
    bool near = fabs(pair.now - pair.before) <= most;
    printf("%s: the test %s %.6f is %s %g of %.6f\n", subject, pair.name, pair.now,
           near ? "within" : "not within", most, pair.before);
    return near;
}

static bool judge_heads(const char *subject, const struct trial *before, const struct trial *now,
                        double delta)
{
    bool passed = true;
    for (size_t h = 0; h < count_pairs(before); h++) {
        passed &= judge_pair(subject, pair_of(before, now, h), delta);
    }
    return passed;
}

static bool judge_steps(struct criteria criteria, const struct trial trials[TRIALS])
{
    struct trial matching[TRIALS] = {trials[TRIAL_LOCAL], trials[TRIAL_CLUSTER]};
    size_t steps = criteria.matching_steps;
    for (size_t t = 0; t < TRIALS; t++) {
        matching[t].losses.count = MIN(matching[t].losses.count, steps);
    }
    print_table(matching, criteria.delta);
    if (steps < trials[TRIAL_LOCAL].losses.count) {
        printf("later steps are left out: an epoch ends with a short batch, so their examples "
               "differ\n");
    }
    return judge_losses("local against cluster", &matching[TRIAL_LOCAL], &matching[TRIAL_CLUSTER],
                        criteria.delta);
}

static bool judge_cluster_auc(const struct trial trials[TRIALS], double delta)
{
    const struct trial *local = &trials[TRIAL_LOCAL];
    const struct trial *cluster = &trials[TRIAL_CLUSTER];
    for (size_t h = 0; h < count_pairs(local); h++) {
        struct pair pair = pair_of(local, cluster, h);
        if (isnan(pair.before) || isnan(pair.now)) {
            printf("cluster against local: --test has %s label, so there is no %s to compare\n",
                   quality_head(&local->test, h)->figures.examples ? "only one" : "no", pair.name);
            return false;
        }
    }
    return judge_heads("cluster against local", local, cluster, delta);
}

static bool judge_cluster(struct criteria criteria, const struct trial trials[TRIALS])
{
    bool passed = !criteria.by_step || judge_steps(criteria, trials);
    if (!isnan(criteria.cluster_auc_delta)) {
        passed &= judge_cluster_auc(trials, criteria.cluster_auc_delta);
    }
    uint64_t local = json_count_at(trials[TRIAL_LOCAL].figures, "examples");
    uint64_t cluster = json_count_at(trials[TRIAL_CLUSTER].figures, "examples");
    if (criteria.whole_epochs && local != cluster) {
        printf("local against cluster: they trained on %" PRIu64 " and %" PRIu64 " examples\n",
               local, cluster);
        return false;
    }
    return passed;
}

bool verdict_print(struct criteria criteria, const struct trial trials[TRIALS],
                   const struct trial *baseline)
{
    bool passed = judge_cluster(criteria, trials);
    for (size_t t = 0; baseline && t < TRIALS; t++) {
        const char *subject =
            t == TRIAL_LOCAL ? "local against baseline" : "cluster against baseline";
        if (t == TRIAL_LOCAL || criteria.by_step) {
            passed &= judge_losses(subject, &trials[t], &baseline[t], criteria.delta);
        }
        passed &= judge_heads(subject, &baseline[t], &trials[t], criteria.auc_delta);
    }
    puts(passed ? "PASS" : "FAIL");
    return passed;
}
