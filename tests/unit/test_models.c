/* Each model's gradients against finite differences, and its logits against its formula. */
#include "common/data/dedup.h"
#include "common/data/features/inference.h"
#include "common/model/backend/backend.h"
#include "common/model/pass.h"
#include "common/options/options.h"
#include "common/store/shard.h"
#include "tests/unit/support.h"

enum {
    EXAMPLES = 7,
    DIM = 3,
    HIDDEN = 5,
    IDS = 40
};

struct scene {
    struct options options;
    struct feature_schema features;
    struct model model;
    struct pass pass;
    struct batch batch;
    struct floats weights;
    struct gradient gradient;
};

/* Ragged, a slot gets lists of 0 to 3 ids, with values. */
static void make_ids(struct random *random, struct id_group *group, size_t slots, bool ragged)
{
    group->slots = slots;
    for (size_t i = 0; i < EXAMPLES * slots; i++) {
        for (size_t n = ragged ? i % 4 : 1; n > 0; n--) {
            uint64_t key = key_of_id(random_below(random, IDS));
            assert_ok(ARRAY_PUSH(&group->keys, key, &error));
            assert_ok(!ragged ||
                      ARRAY_PUSH(&group->values, (float)n / (slots > 1 ? 4 : 1), &error));
        }
        assert_ok(!ragged || ARRAY_PUSH(&group->ends, (uint32_t)group->keys.count, &error));
    }
    struct dedup dedup = {0};
    assert_ok(dedup_group(&dedup, group, &error));
    dedup_close(&dedup);
}

/* "ragged" is DeepFM on lists of ids, with weighted examples. */
static void open_scene(struct scene *s, char *model)
{
    bool ragged = strcmp(model, "ragged") == 0;
    *s = (struct scene){0};
    char *arguments[] = {"--model", ragged ? "deepfm" : model, "--dim", "3", "--hidden", "5,5",
                         NULL};
    assert_ok(options_load(&s->options, arguments, &error));
    assert_ok(infer_default_schema(&s->features, &s->options.job.columns, &error));
    assert_ok(model_init(&s->model, &s->options.job.model, &s->options.job.optimizer, &s->features,
                         &error));
    pass_init(&s->pass, &s->model, &BACKEND_CPU);

    struct random random = {1, 0};
    struct batch *batch = &s->batch;
    const struct schema *schema = &s->model.schema;
    assert_ok(feature_schema_begin_batch(&s->features, batch, &error));
    assert_ok(batch_size_tables(batch, schema->table_count, &error));
    batch->examples = EXAMPLES;
    for (size_t e = 0; e < EXAMPLES; e++) {
        assert_ok(ARRAY_PUSH(&batch->labels, (float)(e % 2), &error));
        assert_ok(!ragged || ARRAY_PUSH(&batch->weights, (float)(e % 3), &error));
    }
    assert_ok(ARRAY_RESIZE(&batch->numbers, EXAMPLES * s->model.features->numbers, &error));
    fill_random(&random, batch->numbers.items, batch->numbers.count, 1);
    for (size_t g = 0; g < batch->group_count; g++) {
        make_ids(&random, &batch->groups[g], s->model.features->slots[g],
                 ragged || s->features.ragged);
    }
    for (size_t t = 0; t < schema->table_count; t++) {
        size_t keys = batch->groups[s->model.graph.table_groups.items[t]].distinct.count;
        assert_ok(ARRAY_RESIZE(&batch->rows[t], keys * schema->tables[t].width, &error));
        fill_random(&random, batch->rows[t].items, batch->rows[t].count, 0.2);
    }
    assert_ok(ARRAY_RESIZE(&s->weights, schema_dense_count(schema), &error));
    fill_random(&random, s->weights.items, s->weights.count, 0.5);
}

static void close_scene(struct scene *s)
{
    gradient_close(&s->gradient);
    free(s->weights.items);
    batch_close(&s->batch);
    feature_schema_close(&s->features);
    pass_close(&s->pass);
    model_close(&s->model);
    options_close(&s->options);
}

static double loss_with(struct scene *s, float *value, float shift)
{
    struct gradient unused = {0};
    float original = *value;
    *value += shift;
    assert_ok(pass_differentiate(&s->pass, &s->batch, s->weights.items, &unused, &error));
    *value = original;
    double loss = unused.loss;
    gradient_close(&unused);
    return loss;
}

/* Where a ReLU's kink lies within the step, the gradient is only between the one-sided slopes. */
static void check_slopes(struct scene *s, struct floats values, const float *gradients)
{
    const float step = 1.0F / 512;
    double largest = 0;
    for (size_t i = 0; i < values.count; i += 1 + values.count / 1000) {
        double up = (loss_with(s, &values.items[i], step) - s->gradient.loss) / step;
        double down = (s->gradient.loss - loss_with(s, &values.items[i], -step)) / step;
        assert_near(gradients[i], (up + down) / 2, 1e-3 + fabs(up - down) / 2);
        largest = MAX(largest, fabs(gradients[i]));
    }
    assert_true(largest > 0.02);
}

static void gradients_agree_with_finite_differences(void **state)
{
    struct scene s;
    open_scene(&s, *state);
    assert_ok(pass_differentiate(&s.pass, &s.batch, s.weights.items, &s.gradient, &error));
    assert_int_equal(s.gradient.examples, EXAMPLES);
    check_slopes(&s, s.weights, s.gradient.dense.items);
    for (size_t t = 0; t < s.model.schema.table_count; t++) {
        check_slopes(&s, s.batch.rows[t], s.gradient.tables[t].values.items);
    }
    close_scene(&s);
}

/* Applies the linear layer at *weights to x, in place, and moves *weights past it. */
static void apply_layer(const float **weights, double *x, size_t inputs, size_t outputs, bool relu)
{
    double y[64];
    for (size_t o = 0; o < outputs; o++) {
        y[o] = (*weights)[outputs * inputs + o];
        for (size_t i = 0; i < inputs; i++) {
            y[o] += (*weights)[o * inputs + i] * x[i];
        }
        y[o] = relu ? MAX(y[o], 0) : y[o];
    }
    memcpy(x, y, outputs * sizeof *y);
    *weights += outputs * (inputs + 1);
}

static double deepfm_formula(const struct scene *s, size_t e)
{
    enum {
        SLOTS = 26,
        NUMBERS = 13,
        INPUTS = SLOTS * DIM + NUMBERS
    };
    const uint32_t *index = s->batch.groups[0].index.items + e * SLOTS;
    double x[INPUTS];
    double numbers[NUMBERS];
    double logit = 0;
    for (size_t a = 0; a < SLOTS; a++) {
        logit += s->batch.rows[0].items[index[a]];
        for (size_t d = 0; d < DIM; d++) {
            x[a * DIM + d] = s->batch.rows[1].items[index[a] * DIM + d];
            for (size_t b = 0; b < a; b++) {
                logit += x[a * DIM + d] * x[b * DIM + d];
            }
        }
    }
    for (size_t n = 0; n < NUMBERS; n++) {
        numbers[n] = x[SLOTS * DIM + n] = s->batch.numbers.items[e * NUMBERS + n];
    }
    const float *weights = s->weights.items;
    apply_layer(&weights, numbers, NUMBERS, 1, false);
    apply_layer(&weights, x, INPUTS, HIDDEN, true);
    apply_layer(&weights, x, HIDDEN, HIDDEN, true);
    apply_layer(&weights, x, HIDDEN, 1, false);
    return logit + numbers[0] + x[0];
}

TEST(deepfm_follows_its_formula)
{
    struct scene s;
    open_scene(&s, "deepfm");
    const float *logits = NULL;
    assert_ok(pass_predict(&s.pass, &s.batch, s.weights.items, &logits, &error));
    for (size_t e = 0; e < EXAMPLES; e++) {
        assert_near(logits[e], deepfm_formula(&s, e), 1e-5);
    }
    close_scene(&s);
}

static double ctr_loss(const struct scene *s, size_t e)
{
    double sums[2][128] = {0};
    for (size_t g = 0; g < 2; g++) {
        const struct id_group *ids = &s->batch.groups[g];
        size_t width = s->model.schema.tables[g].width;
        for (size_t i = id_group_start(ids, e) * width; i < id_group_start(ids, e + 1) * width;
             i++) {
            sums[g][i % width] +=
                ids->values.items[i / width] *
                s->batch.rows[g].items[ids->index.items[i / width] * width + i % width];
        }
    }
    double *x = sums[0];
    const float *weights = s->weights.items;
    apply_layer(&weights, x, 128, 64, true);
    apply_layer(&weights, x, 64, 32, true);
    apply_layer(&weights, x, 32, 1, true);
    x[1] = sums[1][0];
    apply_layer(&weights, x, 2, 2, false);
    return log(exp(x[0]) + exp(x[1])) - x[s->batch.labels.items[e] > 0];
}

TEST(ctr_follows_its_formula)
{
    struct scene s;
    open_scene(&s, "ctr");
    assert_ok(pass_differentiate(&s.pass, &s.batch, s.weights.items, &s.gradient, &error));
    double expected = 0;
    for (size_t e = 0; e < EXAMPLES; e++) {
        expected += ctr_loss(&s, e);
    }
    assert_near(s.gradient.loss, expected, 1e-5);
    close_scene(&s);
}

#define OF_MODEL(test, model)                    \
    {                                            \
#test " " model, test, NULL, NULL, model \
    }

int main(void)
{

    const struct CMUnitTest tests[] = {
        OF_MODEL(gradients_agree_with_finite_differences, "lr"),
        OF_MODEL(gradients_agree_with_finite_differences, "dnn"),
        OF_MODEL(gradients_agree_with_finite_differences, "deepfm"),
        OF_MODEL(gradients_agree_with_finite_differences, "ctr"),
        OF_MODEL(gradients_agree_with_finite_differences, "ragged"),
        OF_MODEL(gradients_agree_with_finite_differences, "fm"),
        OF_MODEL(gradients_agree_with_finite_differences, "wide-deep"),
        OF_MODEL(gradients_agree_with_finite_differences, "dlrm"),
        cmocka_unit_test(deepfm_follows_its_formula),
        cmocka_unit_test(ctr_follows_its_formula),
    };
    int failures = 0;
    for (const char *const *level = (const char *const[]){"auto", "portable", NULL}; *level;
         level++) {
        failures +=
            !backend_cpu_select(*level, 1, &error) || cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failures;
}
