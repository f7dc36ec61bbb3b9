/* What the reader of model files accepts, what it says when it refuses, and a file's gradients
 * against finite differences. */
#include <stdio.h>
#include <time.h>

#include "common/base/text_file.h"
#include "common/data/features/inference.h"
#include "common/model/file/reader.h"
#include "common/model/pass.h"
#include "common/options/options.h"
#include "tests/unit/random_batch.h"
#include "tests/unit/support.h"

static struct options options;
static struct feature_schema features;
static struct model model;

static bool read_model(const char *text)
{
    model_close(&model);
    feature_schema_close(&features);
    return model_init_from_text(&model, &options.job.model, &options.job.optimizer, text,
                                &features.inputs, &error);
}

/* What each is given goes on line 7. */
#define FEATURES                \
    "features:\n"               \
    "  user: {dim: 4}\n"        \
    "  item: {dim: 6}\n"        \
    "  price: {type: number}\n" \
    "  seen: {type: sequence, length: 5, table: item}\n"
#define CLICK "heads: {click: {input: price, label: y}}\n"
#define FEATURE(text) \
    FEATURES "  longer: {type: sequence, length: 9, table: item}\n  " text "\n" CLICK
#define TABLE(text) FEATURES "tables:\n  " text "\n" CLICK
#define LAYER(text) FEATURES "layers:\n  " text "\n" CLICK
#define HEAD(text) FEATURES "heads:\n  " text "\n"

static const struct {
    const char *text;
    const char *message;
} MISTAKES[] = {
    {"", "it is empty"},
    {"# only a comment\n", "it is empty"},
    {"a,b,c\n1,2,3\n", "line 1: a model file has the sections features:, layers: and heads:"},
    {FEATURES, "line 1: the key heads is missing"},
    {FEATURES CLICK "layer: {}", "line 7: \"layer\" is not a key here; did you mean layers?"},
    {FEATURES CLICK "features: {}", "line 7: features is given twice"},
    {FEATURES CLICK "---\n" FEATURES, "line 7: a second document starts here"},
    {"features:\n" CLICK, "a model needs at least one feature"},
    {FEATURES "heads: {}", "line 6: a model needs at least one head"},
    {"features:\n- user\n" CLICK, "line 2: each feature is a line such as NAME: {key: value}"},
    {"features:\n\tuser: {}\n" CLICK, "indent with spaces, not tabs"},
    {"features:\n\xc2\xa0\xc2\xa0user: {}\n" CLICK, "it holds a no-break space"},
    {"features:\n  a:\n    dim:\xc2\xa0"
     "4\n    table: b\n",
     "a no-break space where YAML needs a plain one"},
    {"```yaml\n" FEATURES CLICK "```\n", "leave out Markdown's backticks"},
    {"features: \xff", "byte 11: invalid leading UTF-8 octet"},

    {FEATURE("a: {dim: 4"), "line 8, column 6: this is not YAML"},
    {FEATURE("\xc3\xa9: {type: list, separator: |}"), "such as a separator, it needs quotes"},
    {FEATURE("a: {type: list, separator: }"), "line 7: feature a: separator is empty"},
    {FEATURE("a: {type: list, separator: '\\t'}"), "an escape needs double quotes: write \"\\t\""},
    {FEATURE("a: {type: list, separator: \u201c^\u201d}"), "in curly quotes"},
    {FEATURE("a: {column: !env NAME}"), "line 7: a model file takes no tags"},
    {FEATURE("a: *nothing"), "line 7, column 6: this is not YAML: found undefined alias"},
    {FEATURE("user: {}"), "line 7: feature user is already on line 2"},
    {FEATURE("\"a\\nb\": {}"), "\"a?b\" cannot be a name"},
    {FEATURE("a: 4"), "line 7: feature a: expected settings"},
    {FEATURE("a: {type: sequnce}"), "there is no type \"sequnce\"; did you mean sequence?"},
    {FEATURE("a: {type: id}"), "choose from category, list, sequence"},
    {FEATURE("a: {Dim: 4}"), "\"Dim\" is not a key here; did you mean dim?"},
    {FEATURE("a: {dim:4}"), "YAML needs a space after the colon"},
    {FEATURE("a: {dim: 4, dim: 8}"), "dim is given twice"},
    {FEATURE("a: {dim: 0}"), "dim is \"0\", not a whole number from 1 to 4096"},
    {FEATURE("a: {dim: 4.5}"), "dim is \"4.5\", not a whole number"},
    {FEATURE("a: {dim: 010}"), "no leading zero"},
    {FEATURE("a: {dim: [4]}"), "dim takes one value, not a list"},
    {FEATURE("a: {table: user, dim: 8}"), "dim is 8, but line 2 gives its table user a dim of 4"},
    {FEATURE("a: {table: usr}"), "line 7: nothing else names the table usr; did you mean user?"},
    {FEATURE("a: {table: b}\n  b: {table: user}"),
     "line 8: feature b: a feature above has table: b"},
    {FEATURE("a: {type: sequence}"), "line 7: feature a: the key length is missing"},
    {FEATURE("a: {type: sequence, length: 4097}"), "from 1 to 4096"},
    {FEATURE("a: {type: cross, columns: user}"), "columns takes a list of 2 to 8 names"},
    {FEATURE("a: {type: list, weighted: maybe}"), "weighted is \"maybe\", not true or false"},
    {FEATURE("a: {type: number, transform: standardise}"), "did you mean standardize?"},
    {FEATURE("a: {type: bucket}"), "give either boundaries or a count of buckets"},
    {FEATURE("a: {type: bucket, boundaries: [2, 1]}"), "must ascend, and 1 follows 2"},
    {FEATURE("a: {type: bucket, boundaries: [.inf]}"), "a boundary is \".inf\", not a number"},
    {FEATURE("a: {type: vector, size: 16384}"), "the limit is 16384 numbers in an example"},
    {FEATURE("a: {type: time, part: day}"), "did you mean weekday?"},
    {FEATURE("a: &self {<<: *self}"), "the limit is 128 keys, with those that << merges in"},

    {TABLE("items: {}"), "line 7: table items: no feature has such a table; did you mean item?"},
    {TABLE("item: {optimizer: adamw}"), "did you mean adam?"},
    {TABLE("item: {lr: -1}"), "lr is \"-1\", not a number from 0"},
    {TABLE("item: {frozen: true, lr: 1}"), "a frozen table takes no optimizer or lr"},

    {LAYER("x: {input: user}"), "line 7: layer x: the key type is missing"},
    {LAYER("x: {type: mlps}"), "did you mean mlp?"},
    {LAYER("x.y: {type: relu, input: user}"), "cannot hold a dot or a comma"},
    {LAYER("user: {type: relu, input: item}"), "a feature has that name already"},
    {LAYER("x: {type: relu, input: itme}"), "no feature or layer \"itme\"; did you mean item?"},
    {LAYER("x: {type: relu, input: x}"), "a layer can read only those above it"},
    {LAYER("x: {type: relu, input: []}"), "input takes 1 to 4096 names, not 0"},
    {LAYER("x: {type: relu, input: &self [*self]}"), "input takes one value, not a list"},
    {LAYER("x: {type: relu, input: user, item}"),
     "\"item\" is not a key here; a list needs brackets"},
    {LAYER("x:\n    type: relu\n    input: user, item"), "a list needs brackets"},
    {LAYER("x:\n    type: mlp\n    input: user\n    hidden: 8, 4"), "a list needs brackets"},
    {LAYER("x: {type: mlp, input: user, hidden: [1,024]}"), "no comma within a number"},
    {LAYER("x: {type: mlp, input: user, hidden: 4, dropout: 1}"), "not a number from 0 to 0.99"},
    {LAYER("x: {type: mlp, input: seen, hidden: 4, batch_norm: true}"), "use a layer_norm"},
    {LAYER("x: {type: add, input: [user, item]}"),
     "line 7: layer x: user is [examples, 4], but item is [examples, 6]"},
    {LAYER("x: {type: multiply, input: [price, user, item]}"), "user is [examples, 4], but item"},
    {LAYER("x: {type: concat, input: [user, seen]}"),
     "user is [examples, 4], but seen is [examples, up to 5, 6]; put the sequence through a pool"},
    {FEATURE("a: {}\nlayers: {x: {type: pool, input: [seen, longer]}}"), "need one length"},
    {LAYER("x: {type: pool, input: user}"), "user is [examples, 4], and a sequence is needed"},
    {LAYER("x: {type: dot, input: [user, user, user]}"), "dot takes 2 inputs, not 3"},
    {LAYER("x: {type: fm, input: user}"), "fm takes at least 2 inputs, not 1"},
    {LAYER("x: {type: bilinear, input: [user, item], heads: 4}"), "item is [examples, 6], whose"},
    {LAYER("x: {type: attention, query: user, keys: seen, hidden: 4}"),
     "user is [examples, 4], but seen is [examples, up to 5, 6]"},
    {LAYER("x: {type: transformer, input: seen, heads: 4}"), "4 heads cannot share equally"},
    {LAYER("x: {type: transformer, input: user}"), "one item with nothing to attend to"},
    {LAYER("x: {type: transformer, input: [user, user], target: user}"), "only with sequences"},
    {LAYER("x: {type: mixture, experts: [user, item], gate: user}"), "they need one width"},
    {LAYER("x: {type: mlp, input: user, hidden: [65536, 65536]}"),
     "line 7: layer x: the limit is 268435456 dense weights"},
    {FEATURE("a: {type: sequence, length: 4096, dim: 4096}"), "16777216 values for one example"},

    {HEAD("h: {input: user, label: y}"), "line 7: head h: user is [examples, 4], but a head takes"},
    {HEAD("h: {input: price}"), "the key label is missing"},
    {HEAD("h: {type: binery}"), "did you mean binary?"},
    {HEAD("h: {input: price, label: y, transform: log}"), "\"transform\" is not a key here"},
    {HEAD("click: {input: price, label: y}\n  h: {input: price, label: y, given: clik}"),
     "line 8: head h: no binary head above it is named \"clik\"; did you mean click?"},
    {HEAD("h: {type: retrieval, query: user, item: item, id: item}"), "they need one width"},
    {HEAD("h: {type: retrieval, query: item, item: item, id: seen}"),
     "no category feature \"seen\""},
};

TEST(a_mistake_is_named)
{
    for (size_t i = 0; i < COUNT_OF(MISTAKES); i++) {
        if (read_model(MISTAKES[i].text)) {
            fail_msg("this was accepted:\n%s", MISTAKES[i].text);
        }
        assert_fails_with(false, MISTAKES[i].message);
    }
}

TEST(other_spellings_mean_the_same)
{
    static const char *const SPELLINGS[] = {
        FEATURE("a: {type: list, separator: '~', dim: 16, weighted: true}"),
        FEATURE("a: {type: List, separator: ~, dim: 16.0, weighted: Yes, table: ~, column: null}"),
        FEATURE("a: {<<: [{dim: 16}, {dim: 2, type: list}], separator: !!str '~', weighted: on,}"),
        FEATURE(
            "\"a\": {\"type\":\"list\",\t\"separator\":\"\\u007e\",\"dim\":16,\"weighted\":true}"),
        "%YAML 1.1\n---\n" FEATURE("a:\n    type: list # ids\n    separator: ~\n    dim: '16'\n    "
                                   "weighted: TRUE") "layers:\ntables: null\n...\n",
    };
    for (size_t i = 0; i < COUNT_OF(SPELLINGS); i++) {
        assert_ok(read_model(SPELLINGS[i]));
        const struct input *input = &features.inputs.list.items[5];
        assert_true(input->type == INPUT_LIST && input->weighted);
        assert_string_equal(input->separator, "~");
        assert_string_equal(input->table, "a");
        assert_string_equal(input->columns.items[0], "a");
        assert_int_equal(model.schema.tables[input->group].width, 16);
    }
}

/* In a part, # is the count of its copies so far, and $ is that of the next one. */
struct repetition {
    const char *part;
    size_t copies;
};

static char *repeated(const struct repetition *parts)
{
    char *text;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    for (; parts->part; parts++) {
        for (size_t n = 0; n < parts->copies; n++) {
            for (const char *c = parts->part; *c; c++) {
                if (*c == '#' || *c == '$') {
                    fprintf(stream, "%zu", n + (*c == '$'));
                } else {
                    fputc(*c, stream);
                }
            }
        }
    }
    fclose(stream);
    return text;
}

static const struct {
    struct repetition parts[8];
    const char *message;
} EXCESSES[] = {
    {{{FEATURES CLICK, 1}, {"\n", DOCUMENT_BYTES_MAX}}, "the limit is 256 KiB"},
    {{{"[", 200000}}, "16 levels of nesting"},
    {{{"{a: ", 50000}}, "16 levels of nesting"},
    {{{"- ", 100000}}, "16 levels of nesting"},
    {{{"- &a# x\n", 20000}}, "1024 anchors"},
    {{{"- &a x\n", 1}, {"- *a\n", 50000}}, "16384 aliases"},
    /* Expanded, these would have 4^1000 items. */
    {{{FEATURES CLICK "layers:\n  x:\n    type: relu\n    input:\n    - &a0 user\n", 1},
      {"    - &a$ [*a#, *a#, *a#, *a#]\n", 1000}},
     "input takes one value, not a list"},
    {{{CLICK "features:\n  a0: &a0 {dim: 1}\n", 1},
      {"  a$: &a$ {<<: [*a#, *a#, *a#, *a#]}\n", 1000}},
     "the limit is 128 keys"},
    {{{CLICK "features:\n  price: &a {type: bucket, table: t, boundaries: [", 1},
      {"#,", 4095},
      {"]}\n", 1},
      {"  a#: *a\n", 4000}},
     "the limit is 32768 boundaries"},
    {{{CLICK "features:\n", 1}, {"  a#:\n", 1025}},
     "line 1027: feature a1024: the limit is 1024 tables"},
    {{{CLICK "features:\n", 1}, {"  a#: {table: t}\n", 4065}}, "the limit is 4064 features"},
    {{{FEATURES "heads:\n", 1}, {"  a#: {input: price, label: y}\n", 33}}, "the limit is 32 heads"},
    {{{FEATURES CLICK "layers:\n", 1}, {"  a#: {type: relu, input: user}\n", 1025}},
     "the limit is 1024 layers"},
    {{{FEATURES CLICK "layers:\n  x: {type: mlp, input: user, hidden: [", 1},
      {"1,", 65},
      {"]}", 1}},
     "the limit is 64 hidden layers"},
    {{{FEATURES CLICK "layers:\n", 1}, {"  a#: {type: cross, input: user, depth: 64}\n", 1000}},
     "the limit is 4096 tensors"},
    /* Widths double, or grow by their square. */
    {{{FEATURES CLICK "layers:\n  a0: {type: relu, input: user}\n", 1},
      {"  a$: {type: concat, input: [a#, a#]}\n", 1000}},
     "16777216 values for one example"},
    {{{FEATURES CLICK "layers:\n  a: {type: linear, input: user, units: 65536}\n"
                      "  b: {type: transformer, depth: 64, hidden: 65536, input: [",
       1},
      {"a,", 4096},
      {"]}", 1}},
     "the limit is 268435456 dense weights"},
    {{{FEATURES CLICK "layers:\n  a: &a {type: dots, input: [", 1},
      {"price,", 4096},
      {"]}\n", 1},
      {"  a#: *a\n", 1000}},
     "16777216 values for one example"},
    /* Every name in the long list is the last of many. */
    {{{CLICK "features:\n", 1},
      {"  price#: {type: number}\n", 4000},
      {"  price: {type: number}\nlayers:\n  a: &a {type: add, input: [", 1},
      {"price,", 4096},
      {"]}\n", 1},
      {"  a#: *a\n", 1000}},
     "the limit is 65536 operations"},
};

/* Processor time, so that a busy machine does not matter. The bound leaves room for sanitizers. */
TEST(a_file_past_a_limit_is_refused_quickly)
{
    for (size_t i = 0; i < COUNT_OF(EXCESSES); i++) {
        char *text = repeated(EXCESSES[i].parts);
        clock_t start = clock();
        assert_fails_with(read_model(text), EXCESSES[i].message);
        assert_in_range(clock() - start, 0, 5 * CLOCKS_PER_SEC);
        free(text);
    }
}

/* ---- Gradients ---- */

struct scene {
    struct pass pass;
    struct batch batch;
    struct floats weights;
    struct gradient gradient;
};

static double loss_with(struct scene *s, float *value, float shift)
{
    struct gradient other = {0};
    float original = *value;
    *value += shift;
    assert_ok(pass_differentiate(&s->pass, &s->batch, s->weights.items, &other, &error));
    *value = original;
    double loss = other.loss;
    gradient_close(&other);
    return loss;
}

/* Where a ReLU's kink lies within the step, the gradient is only between the one-sided slopes.
 * Returns the largest gradient. */
static double check_slopes(struct scene *s, float *values, const float *gradients, size_t count)
{
    const float step = 1.0F / 512;
    double largest = 0;
    for (size_t i = 0; i < count; i++) {
        double up = (loss_with(s, &values[i], step) - s->gradient.loss) / step;
        double down = (s->gradient.loss - loss_with(s, &values[i], -step)) / step;
        assert_near(gradients[i], (up + down) / 2, 3e-3 + fabs(up - down) / 2);
        largest = MAX(largest, fabs(gradients[i]));
    }
    return largest;
}

/* A running statistic's "gradient" is the batch's own statistic. */
static void check_tensors(struct scene *s)
{
    double largest = 0;
    for (size_t t = 0, first = 0; t < model.schema.tensor_count; t++) {
        const struct tensor_spec *tensor = &model.schema.tensors[t];
        const float *gradients = s->gradient.dense.items + first;
        if (tensor->kind != TENSOR_STATISTIC) {
            largest += check_slopes(s, s->weights.items + first, gradients, tensor_size(tensor));
        } else {
            assert_true(gradients[0] != 0);
        }
        first += tensor_size(tensor);
    }
    assert_true(largest > 1);
}

/* The second batch has no id in any list or sequence. */
TEST(gradients_agree_with_finite_differences)
{
    struct scene s = {0};
    char *text = text_file_read("tests/fixtures/model-files/everything.yaml", 1 << 20, &error);
    assert_ok(text && read_model(text));
    assert_ok(infer_default_schema(&features, &options.job.columns, &error));
    model.features = &features;
    pass_init(&s.pass, &model, &BACKEND_CPU);
    assert_ok(draw_weights(&model.schema, &s.weights, &error));
    for (const size_t *longest = (const size_t[]){5, 1, 0}; *longest; longest++) {
        assert_ok(draw_batch(&model, 6, *longest, &s.batch, &error));
        assert_ok(pass_differentiate(&s.pass, &s.batch, s.weights.items, &s.gradient, &error));
        check_tensors(&s);
        for (size_t t = 0; t < features.inputs.slots.count; t++) {
            struct floats gradients = s.gradient.tables[t].values;
            double largest =
                check_slopes(&s, s.batch.rows[t].items, gradients.items, gradients.count);
            assert_true(model.schema.tables[t].frozen ? gradients.count == 0 : largest > 0.01);
        }
    }
    gradient_close(&s.gradient);
    free(s.weights.items);
    batch_close(&s.batch);
    pass_close(&s.pass);
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mistake_is_named),
        cmocka_unit_test(other_spellings_mean_the_same),
        cmocka_unit_test(a_file_past_a_limit_is_refused_quickly),
        cmocka_unit_test(gradients_agree_with_finite_differences),
    };
    return !options_load_flags(&options, (char *[]){"--model=model.yaml", NULL}, &error) ||
           !backend_cpu_select("auto", 1, &error) || cmocka_run_group_tests(tests, NULL, NULL);
}
