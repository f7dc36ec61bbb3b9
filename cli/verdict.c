#include "cli/verdict.h"

#include "common/base/json.h"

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
    if (!isnan(local->auc) && !isnan(cluster->auc)) {
        printf("%8s %16.10f %16.10f %12.2e\n", "test AUC", local->auc, cluster->auc,
               fabs(local->auc - cluster->auc));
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

static bool judge_auc(const char *subject, double now, double before, double delta)
{
    if (isnan(before)) {
        return true;
    }
    if (isnan(now)) {
        printf("%s: there is no test AUC to compare with %.6f; give --test\n", subject, before);
        return false;
    }
    bool near = fabs(now - before) <= delta;
    printf("%s: the test AUC %.6f is %s %g of %.6f\n", subject, now, near ? "within" : "not within",
           delta, before);
    return near;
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
    if (isnan(trials[TRIAL_LOCAL].auc) || isnan(trials[TRIAL_CLUSTER].auc)) {
        puts("cluster against local: --test has only one label, so there is no AUC to compare");
        return false;
    }
    return judge_auc("cluster against local", trials[TRIAL_CLUSTER].auc, trials[TRIAL_LOCAL].auc,
                     delta);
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
        passed &= judge_auc(subject, trials[t].auc, baseline[t].auc, criteria.auc_delta);
    }
    puts(passed ? "PASS" : "FAIL");
    return passed;
}
