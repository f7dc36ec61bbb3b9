/* Dev figures are noisy and trials are few, so most of the gain comes from a sound start.
 *
 * Embeddings learn by FTRL, whose beta damps an id's first steps. Adagrad's first step has full
 * length however slight the evidence, so rare ids overfit from the second epoch on. Gradients are
 * means over a batch, so the usual beta of 1 for each example is 1 / the batch size here.
 *
 * Numbers start as buckets, which suit any scale and give a linear model curves. The rates fall to
 * 0, so that the last batches do not sway the model. */
#include "cli/auto_recipe.h"

#include <assert.h>
#include <math.h>

#include "cli/job_variant.h"

enum {
    SMALL_EXAMPLES = 100000,
    STEPS_PER_EPOCH_MIN = 50,
    BATCH_MIN = 16,
    BATCH_USUAL = 256,
    NORMALISED_EXAMPLES_MIN = 32, /* in a slice's batch */
};

static const char *const CHOSEN_OPTIONS[] = {"categorical",
                                             "dense",
                                             "dense-transform",
                                             "ignore",
                                             "model",
                                             "dim",
                                             "hidden",
                                             "embedding-scale",
                                             "dropout",
                                             "batch-norm",
                                             "batch-size",
                                             "epochs",
                                             "lr",
                                             "sparse-optimizer",
                                             "sparse-lr",
                                             "sparse-l2",
                                             "ftrl-beta",
                                             "lr-schedule",
                                             NULL};

bool recipe_may_set(const struct option *option)
{
    return cell_find_word(span_of(option->name), CHOSEN_OPTIONS) >= 0;
}

bool job_has_fixed_model(const struct job *job)
{
    return model_is_file(&job->model) || job->columns.for_ctr_model || job->saving.continue_from ||
           job->saving.init_params;
}

static bool is_given(const struct problem *problem, const char *name)
{
    return options_given(problem->options, name);
}

static bool is_sampled(const struct problem *problem)
{
    return problem->findings->examples > TRIAL_EXAMPLES_MAX;
}

static uint64_t slices_of_batch(const struct problem *problem)
{
    const struct cluster_settings *cluster = &problem->options->job.cluster;
    return cluster->mode == MODE_SYNC ? cluster->slices : 1;
}

uint64_t problem_batch_size(const struct problem *problem)
{
    const struct job *job = &problem->options->job;
    if (is_given(problem, "batch-size") || job_has_fixed_model(job) || is_sampled(problem)) {
        return job->training.batch_size;
    }
    uint64_t size = BATCH_USUAL;
    while (size > MAX(BATCH_MIN, slices_of_batch(problem)) &&
           size * STEPS_PER_EPOCH_MIN > problem->findings->examples) {
        size /= 2;
    }
    return size;
}

static bool uses_ftrl(const struct problem *problem)
{
    const struct job *job = &problem->options->job;
    if (job_has_fixed_model(job) || job->cluster.mode == MODE_GEO) {
        return false;
    }
    return !is_given(problem, "sparse-optimizer") ||
           strcmp(job->optimizer.sparse_optimizer, "ftrl") == 0;
}

static bool is_linear(const struct recipe *recipe)
{
    return strcmp(recipe->model, "lr") == 0;
}

static bool is_deep(const struct recipe *recipe)
{
    return !is_linear(recipe) && strcmp(recipe->model, "fm") != 0;
}

static const char *smooth_transform(const struct problem *problem)
{
    return problem->findings->mostly_skewed ? "log" : "standardize";
}

/* The model that the user named, or the only one that some given option applies to; or NULL. */
static const char *required_model(const struct problem *problem)
{
    return is_given(problem, "model")           ? problem->options->job.model.name
           : is_given(problem, "cross-layers")  ? "dcn"
           : is_given(problem, "bottom-hidden") ? "dlrm"
                                                : NULL;
}

/* A model with more to memorise with gets fewer epochs. */
static void set_model(struct recipe *recipe, const struct problem *problem, const char *model)
{
    const struct job *job = &problem->options->job;
    const char *required = required_model(problem);
    assert(job->model.name);
    recipe->model = required ? required : model;
    uint64_t epochs = problem->findings->examples < SMALL_EXAMPLES ? 3 : 2;
    recipe->epochs = is_sampled(problem) || !uses_ftrl(problem) ? 1 : epochs - is_deep(recipe);
    bool uses_adam = strcmp(job->optimizer.dense_optimizer, "adam") == 0;
    recipe->lr = !uses_adam || is_sampled(problem) ? job->optimizer.lr
                 : is_deep(recipe)                 ? 0.003
                                                   : 0.01;
}

struct recipe recipe_first(const struct problem *problem)
{
    const struct job *job = &problem->options->job;
    struct recipe recipe = {.model = job->model.name,
                            .epochs = 1,
                            .lr = job->optimizer.lr,
                            .sparse_lr = uses_ftrl(problem) ? 0.1 : job->optimizer.sparse_lr};
    if (job_has_fixed_model(job)) {
        return recipe;
    }
    /* Someone who gives a layer's or an embedding's options wants a model that has those. */
    bool wants_layers = is_given(problem, "hidden") || is_given(problem, "dropout") ||
                        is_given(problem, "batch-norm");
    bool wants_embeddings = is_given(problem, "dim") || is_given(problem, "embedding-scale");
    set_model(&recipe, problem, wants_layers ? "wide-deep" : wants_embeddings ? "fm" : "lr");
    bool needs_numbers = problem->findings->has_vectors || strcmp(recipe.model, "dlrm") == 0;
    recipe.transform = needs_numbers ? smooth_transform(problem) : "bucket";
    return recipe;
}

struct recipe recipe_plain(const struct problem *problem)
{
    const char *required = required_model(problem);
    return (struct recipe){.model = required ? required : problem->options->job.model.name,
                           .epochs = 1,
                           .is_plain = true};
}

static void add_layers(struct recipe *recipe, const struct problem *problem)
{
    set_model(recipe, problem, "wide-deep");
}

static void add_pairs(struct recipe *recipe, const struct problem *problem)
{
    set_model(recipe, problem, is_deep(recipe) ? "deepfm" : "fm");
}

static void doubt_numbers(struct recipe *recipe, const struct problem *problem)
{
    (void)problem;
    recipe->doubts_numbers = true;
}

static void smooth_numbers(struct recipe *recipe, const struct problem *problem)
{
    recipe->transform =
        is_given(problem, "buckets") ? recipe->transform : smooth_transform(problem);
}

static void lengthen(struct recipe *recipe, const struct problem *problem)
{
    recipe->epochs *= is_sampled(problem) ? 1 : 2;
}

static void shorten(struct recipe *recipe, const struct problem *problem)
{
    (void)problem;
    recipe->epochs = MAX(recipe->epochs / 2, 1);
}

static void raise_sparse_rate(struct recipe *recipe, const struct problem *problem)
{
    (void)problem;
    recipe->sparse_lr *= 2;
}

static void lower_sparse_rate(struct recipe *recipe, const struct problem *problem)
{
    (void)problem;
    recipe->sparse_lr /= 2;
}

static bool dense_rate_matters(const struct recipe *recipe, const struct problem *problem)
{
    return job_has_fixed_model(&problem->options->job) || is_deep(recipe) ||
           strcmp(recipe->transform, "bucket") != 0;
}

static void raise_dense_rate(struct recipe *recipe, const struct problem *problem)
{
    recipe->lr *= dense_rate_matters(recipe, problem) ? 3 : 1;
}

static void lower_dense_rate(struct recipe *recipe, const struct problem *problem)
{
    recipe->lr /= dense_rate_matters(recipe, problem) ? 3 : 1;
}

static void enlarge(struct recipe *recipe, const struct problem *problem)
{
    (void)problem;
    recipe->is_large = !is_linear(recipe);
}

/* As strong as a twentieth of an example that says 0, in each batch that has the id. */
static void regularise(struct recipe *recipe, const struct problem *problem)
{
    recipe->sparse_l2 = is_given(problem, "l2") ? 0 : 0.05 / (double)problem_batch_size(problem);
}

const struct recipe_step *recipe_steps(const struct problem *problem)
{
    static const struct recipe_step FREE_MODEL[] = {
        {.name = "doubtful columns as ids", doubt_numbers},
        {.name = "hidden layers", add_layers},
        {.name = "pairs of embeddings", add_pairs},
        {.name = "more epochs", lengthen, .repeats = true},
        {.name = "fewer epochs", shorten, .reverses = true},
        {.name = "numbers without buckets", smooth_numbers},
        {.name = "a lower sparse rate", lower_sparse_rate, .repeats = true},
        {.name = "a higher sparse rate", raise_sparse_rate, .repeats = true, .reverses = true},
        {.name = "a larger model", enlarge},
        {.name = "L2 on the embeddings", regularise},
        {.name = "a lower dense rate", lower_dense_rate, .repeats = true},
        {.name = "a higher dense rate", raise_dense_rate, .repeats = true, .reverses = true},
        {0}};
    static const struct recipe_step FIXED_MODEL[] = {
        {.name = "a higher dense rate", raise_dense_rate, .repeats = true},
        {.name = "a lower dense rate", lower_dense_rate, .repeats = true, .reverses = true},
        {.name = "a higher sparse rate", raise_sparse_rate, .repeats = true},
        {.name = "a lower sparse rate", lower_sparse_rate, .repeats = true, .reverses = true},
        {.name = "more epochs", lengthen, .repeats = true},
        {0}};
    return job_has_fixed_model(&problem->options->job) ? FIXED_MODEL : FREE_MODEL;
}

/* ---- A recipe as options ---- */

static bool choose(const struct problem *problem, struct strings *changes, const char *name,
                   const char *value, struct error *error)
{
    return is_given(problem, name) || job_variant_change(changes, name, value, error);
}

static bool choose_number(const struct problem *problem, struct strings *changes, const char *name,
                          double value, struct error *error)
{
    char text[32];
    text_format(text, sizeof text, value == floor(value) ? "%.0f" : "%.2g", value);
    return choose(problem, changes, name, text, error);
}

/* Sets the option to `first`, if that is not NULL, and the names in the lists, which end in NULL.
 */
static bool change_list(struct strings *changes, const char *name, const char *first,
                        const struct strings *const *lists, struct error *error)
{
    struct chars text = {0};
    bool ok = !first || ARRAY_APPEND(&text, first, strlen(first), error);
    for (; *lists; lists++) {
        for (size_t i = 0; ok && i < (*lists)->count; i++) {
            const char *column = (*lists)->items[i];
            ok = (text.count == 0 || ARRAY_PUSH(&text, ',', error)) &&
                 ARRAY_APPEND(&text, column, strlen(column), error);
        }
    }
    ok = ok && ARRAY_PUSH(&text, '\0', error) &&
         job_variant_change(changes, name, text.items, error);
    free(text.items);
    return ok;
}

static bool ignore_row_ids(const struct problem *problem, struct strings *changes,
                           struct error *error)
{
    const struct column_settings *given = &problem->options->job.columns;
    const struct strings *lists[] = {&problem->findings->row_ids, NULL};
    return lists[0]->count == 0 || given->features ||
           change_list(changes, "ignore", given->ignore, lists, error);
}

static bool list_columns(const struct recipe *recipe, const struct problem *problem,
                         struct strings *changes, struct error *error)
{
    const struct column_findings *found = problem->findings;
    const struct column_settings *given = &problem->options->job.columns;
    bool has_doubtful = found->doubtful.count > 0 && !recipe->doubts_numbers;
    /* This changes no role. It spares the final run a warning that these look continuous. */
    bool has_doubted = found->doubtful.count > 0 && recipe->doubts_numbers;
    if (!given->categorical && !given->dense && (found->ids.count > 0 || has_doubted)) {
        const struct strings *lists[] = {&found->ids, has_doubted ? &found->doubtful : NULL, NULL};
        TRY(change_list(changes, "categorical", NULL, lists, error));
    }
    bool adds_numbers = !given->dense && (found->numbers.count > 0 || has_doubtful);
    if (adds_numbers) {
        const struct strings *lists[] = {&found->declared, &found->numbers,
                                         has_doubtful ? &found->doubtful : NULL, NULL};
        TRY(change_list(changes, "dense", NULL, lists, error));
    }
    return (!adds_numbers && found->declared.count == 0) ||
           choose(problem, changes, "dense-transform", recipe->transform, error);
}

/* Damped steps would leave small embeddings too near 0 for their products to matter. */
static bool list_model(const struct recipe *recipe, const struct problem *problem,
                       struct strings *changes, struct error *error)
{
    uint64_t batch = problem_batch_size(problem);
    TRY(choose(problem, changes, "model", recipe->model, error));
    if (!is_linear(recipe)) {
        TRY(choose(problem, changes, "dim", recipe->is_large ? "16" : "8", error));
        TRY(!uses_ftrl(problem) || choose(problem, changes, "embedding-scale", "0.05", error));
    }
    if (is_deep(recipe)) {
        TRY(choose(problem, changes, "hidden", recipe->is_large ? "128,64" : "64,32", error));
        TRY(is_sampled(problem) || choose(problem, changes, "dropout", "0.2", error));
        TRY(batch / slices_of_batch(problem) < NORMALISED_EXAMPLES_MIN ||
            choose(problem, changes, "batch-norm", "true", error));
    }
    if (uses_ftrl(problem)) {
        TRY(choose(problem, changes, "sparse-optimizer", "ftrl", error));
        TRY(choose_number(problem, changes, "ftrl-beta", 1 / (double)batch, error));
    }
    TRY(recipe->sparse_l2 == 0 ||
        choose_number(problem, changes, "sparse-l2", recipe->sparse_l2, error));
    return choose_number(problem, changes, "batch-size", (double)batch, error);
}

bool recipe_list_changes(const struct recipe *recipe, const struct problem *problem,
                         struct strings *changes, struct error *error)
{
    bool is_fixed = job_has_fixed_model(&problem->options->job);
    TRY(ignore_row_ids(problem, changes, error));
    if (recipe->is_plain) {
        return is_fixed || choose(problem, changes, "model", recipe->model, error);
    }
    if (!is_fixed) {
        TRY(list_columns(recipe, problem, changes, error));
        TRY(list_model(recipe, problem, changes, error));
    }
    TRY(choose_number(problem, changes, "epochs", (double)recipe->epochs, error));
    TRY(choose_number(problem, changes, "lr", recipe->lr, error));
    TRY(choose_number(problem, changes, "sparse-lr", recipe->sparse_lr, error));
    return choose(problem, changes, "lr-schedule", "linear", error);
}
