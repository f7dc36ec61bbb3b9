/* How a model file's inputs read data. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "common/base/json.h"
#include "common/base/log.h"
#include "common/data/features/feature_schema_json.h"
#include "common/data/features/statistics.h"
#include "common/data/formats/input_cells.h"
#include "common/data/formats/time_cell.h"
#include "tests/unit/inputs.h"

enum {
    ITEM,
    HISTORY,
    SHOPS,
    TAGS,
    PAIR,
    PRICE,
    BAND,
    PLACE,
    HOUR,
    CLICK,
    STAY,
};

static const struct column_settings PLAIN = {0};
static const struct deadline DEADLINE = {.timeout_ms = 10000};
static struct batch batch;

#define HEADER "item,note,history,shops,tags,user,price,place,when,click,stay\n"
#define FULL_LINE "50.0,x,7^8^50^9,a^b^c^d,red:2|blue,ann,3,\"[1, -2.5]\",2026-12-01T09:30Z,yes,7\n"

static void add_shop_inputs(struct feature_schema *features)
{
    *features = (struct feature_schema){.inputs.model = "features:\n  \"é\": {}\n"};
    ADD(features, NULL, "item", .type = INPUT_CATEGORY);
    ADD(features, NULL, "history", INPUT_SEQUENCE, .table = "item", .separator = "^", .length = 3,
        .as_long_as = HISTORY);
    ADD(features, NULL, "shops", INPUT_SEQUENCE, .separator = "^", .length = 3,
        .as_long_as = HISTORY);
    ADD(features, NULL, "tags", INPUT_LIST, .separator = "|", .means = true, .weighted = true);
    ADD(features, "User,item", "pair", .type = INPUT_CROSS);
    ADD(features, NULL, "price", INPUT_NUMBER, .transform = TRANSFORM_LOG);
    ADD(features, "price", "band", .type = INPUT_BUCKET);
    assert_ok(ARRAY_APPEND(&features->inputs.list.items[BAND].statistics, ((double[]){1, 3, 5}), 3,
                           &error));
    ADD(features, NULL, "place", INPUT_VECTOR, .length = 2, .transform = TRANSFORM_NONE);
    ADD(features, "when", "hour", INPUT_TIME, .part = TIME_HOUR_OF_WEEK);
    ADD(features, NULL, "click", .type = INPUT_LABEL);
    ADD(features, NULL, "stay", INPUT_TARGET, .transform = TRANSFORM_LOG);
}

static const struct input *open_shop(struct feature_schema *features)
{
    add_shop_inputs(features);
    assert_ok(infer(features, PLAIN, HEADER FULL_LINE));
    return features->inputs.list.items;
}

static uint64_t key_of(const struct input *input, const char *first, const char *second)
{
    uint64_t key;
    struct span values[] = {span_of(first), span_of(second ? second : "")};
    assert_ok(input_key(input, NULL, values, second ? 2 : 1, &key, &error));
    return key;
}

static void assert_features_of_full_line(const struct input *inputs)
{
    assert_ids(&batch, 0, &inputs[ITEM], "50");
    assert_ids(&batch, 0, &inputs[HISTORY], "8 50 9");
    assert_ids(&batch, 0, &inputs[SHOPS], "b c d");
    assert_ids(&batch, 0, &inputs[TAGS], "red blue");
    assert_memory_equal(batch.groups[inputs[TAGS].group].values.items, ((float[]){1, 0.5F}), 8);
    assert_int_equal(batch.groups[inputs[PAIR].group].keys.items[0],
                     key_of(&inputs[PAIR], "ann", "50"));
    assert_ids(&batch, 0, &inputs[BAND], "2");
    assert_ids(&batch, 0, &inputs[HOUR], "33"); /* a Tuesday */
    assert_memory_equal(batch.numbers.items, ((float[]){(float)log(4), 1, -2.5F}), 12);
}

TEST(every_type_reads_its_value_and_its_missing_value)
{
    struct feature_schema features;
    const struct input *inputs = open_shop(&features);
    assert_ok(read_text(&features, FOR_TRAINING, HEADER FULL_LINE "NA,x,,null,,,,,,,NA\n", &batch));
    assert_features_of_full_line(inputs);
    assert_memory_equal(batch.labels.items, ((float[]){1, (float)log(8)}), 8);
    assert_int_equal(batch.group_count, 6);
    assert_int_equal(batch.groups[inputs[ITEM].group].distinct.count, 4);
    assert_int_equal(batch.groups[inputs[ITEM].group].values.count, 0);
    assert_int_equal(batch.groups[inputs[PAIR].group].ends.count, 0);

    static const char *const MISSING[] = {
        [ITEM] = "?", [HISTORY] = "", [SHOPS] = "", [TAGS] = "", [BAND] = "?", [HOUR] = "?"};
    for (size_t i = 0; i < COUNT_OF(MISSING); i++) {
        if (MISSING[i]) {
            assert_ids(&batch, 1, &inputs[i], MISSING[i]);
        }
    }
    assert_memory_equal(batch.numbers.items + 3, ((float[]){0, 0, 0}), 12);
    assert_true(batch.labels.count == 4 && isnan(batch.labels.items[2]) &&
                isnan(batch.labels.items[3]));
    feature_schema_close(&features);
}

TEST(a_raw_value_has_the_key_that_reading_gives_it)
{
    struct feature_schema features;
    const struct input *inputs = open_shop(&features);
    assert_int_equal(key_of(&inputs[HISTORY], " 50.0", NULL), key_in("item", "50"));
    assert_int_equal(key_of(&inputs[BAND], "4.5", NULL), key_in("band", "2"));
    assert_int_equal(key_of(&inputs[HOUR], "0", NULL), key_in("hour", "72"));
    const struct input *pair = &inputs[PAIR];
    assert_int_not_equal(key_of(pair, "ab", "c"), key_of(pair, "a", "bc"));
    assert_int_not_equal(key_of(pair, "a", "b"), key_of(pair, "b", "a"));
    assert_int_not_equal(key_of(pair, "a", ""), key_of(pair, "", "a"));
    /* Saved models rest on this rule. */
    uint64_t first = XXH3_64bits_withSeed("a", 1, XXH3_64bits("pair", 4));
    assert_int_equal(key_of(pair, "a", "b"), key_of_id(XXH3_64bits_withSeed("b", 1, first)));
    assert_fails_with(input_key(pair, NULL, &(struct span){"a", 1}, 1, &first, &error),
                      "takes 2 values");
    feature_schema_close(&features);
}

TEST(a_bad_line_is_named_and_leaves_the_batch_as_it_was)
{
    static const char *const CASES[][2] = {
        {"1,x,1^2^3^4,a^b^c^d^e,,,,,,1,1", "history and shops are joined, but have 4 and 5 ids"},
        {"1,x,,,red:much,,,,,1,1", "column tags: \"red:much\" is not ID:WEIGHT"},
        {"1,x,,,,,cheap,,,1,1", "column price: \"cheap\" is not a number"},
        {"1,x,,,,,,1 2 3,,1,1", "column place: it has 3 numbers, but the size of place is 2"},
        {"1,x,,,,,,,2026-02-29,1,1", "column when: \"2026-02-29\" is neither"},
        {"1,x,,,,\xff,,,,1,1", "column user: "},
        {"1,x,,,,,,,,2,1", "column click: \"2\" is not a label"},
        {"1,x,,,,,,,,1,-1", "column stay: the head stay takes ln(1 + y)"},
        {"1,x,,", "the line has 4 columns, not 11"},
    };
    struct feature_schema features;
    open_shop(&features);
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        char text[512];
        text_format(text, sizeof text, "%s%s\n", HEADER FULL_LINE, CASES[i][0]);
        assert_fails_with(read_text(&features, FOR_TRAINING, text, &batch), CASES[i][1]);
        assert_int_equal(error.status, STATUS_INVALID);
        assert_true(batch.examples == 1 && batch.labels.count == 2 && batch.numbers.count == 3);
        assert_true(batch.groups[0].keys.count == 4 && batch.groups[0].ends.count == 2);
    }
    feature_schema_close(&features);
}

TEST(data_or_options_that_do_not_suit_the_inputs_are_refused)
{
    static const struct {
        struct column_settings settings;
        const char *text;
        const char *words;
    } CASES[] = {
        {{0},
         "item,HISTORIES,click\n1,2,0\n",
         "no column \"history\" for the feature history; the nearest is \"HISTORIES\""},
        {{0},
         "item,history,shops,tags,user,price,place,when,clicks,stay\n",
         "no column \"click\" for the head click; the nearest is \"clicks\""},
        {{0}, "1 3:1 7:0.5\n0 4:1 9:2\n", "the libsvm format has none"},
        {{.weight = "w"}, HEADER, "no column \"w\" for --weight"},
    };
    struct feature_schema features;
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        add_shop_inputs(&features);
        assert_fails_with(infer(&features, CASES[i].settings, CASES[i].text), CASES[i].words);
        feature_schema_close(&features);
    }
    ADD(&features, NULL, "tags", .type = INPUT_LIST);
    assert_ok(infer(&features, PLAIN, "tags,x\n"));
    assert_fails_with(read_text(&features, FOR_TRAINING, "tags,x\na^b,1\n", &batch),
                      "needs a separator");
    feature_schema_close(&features);
}

TEST(prediction_needs_neither_labels_nor_unused_columns)
{
    const char *text = "WHEN\tShops\tnew\titem\n2026-12-01\ta^b\t?\t7\n";
    struct feature_schema features;
    const struct input *inputs = open_shop(&features);
    assert_fails_with(read_text(&features, FOR_PREDICTION, text, &batch), "feature history");
    for (size_t i = 0; i < CLICK; i++) {
        features.inputs.list.items[i].unused = i != ITEM && i != SHOPS && i != HOUR;
    }
    assert_fails_with(read_text(&features, FOR_TESTING, text, &batch), "head click");
    assert_ok(read_text(&features, FOR_PREDICTION, text, &batch));
    assert_ids(&batch, 0, &inputs[ITEM], "7");
    assert_ids(&batch, 0, &inputs[HISTORY], "");
    assert_ids(&batch, 0, &inputs[SHOPS], "a b");
    assert_ids(&batch, 0, &inputs[PAIR], "?");
    assert_ids(&batch, 0, &inputs[HOUR], "24");
    assert_true(isnan(batch.labels.items[0]) && isnan(batch.labels.items[1]));
    feature_schema_close(&features);
}

TEST(a_column_may_be_a_feature_and_a_label_or_the_weight_or_the_group)
{
    struct feature_schema features = {0};
    ADD(&features, NULL, "user", .type = INPUT_CATEGORY);
    ADD(&features, NULL, "tags", .type = INPUT_LIST);
    ADD(&features, NULL, "stay", INPUT_NUMBER, .transform = TRANSFORM_NONE);
    ADD(&features, "act", "bought", .type = INPUT_LABEL);
    ADD(&features, "stay", "time", INPUT_TARGET, .transform = TRANSFORM_NONE);
    ADD(&features, NULL, "liked", .type = INPUT_LABEL);
    struct column_settings settings = {.names = "act,user,tags,stay,liked",
                                       .weight = "stay",
                                       .positive = "Buy",
                                       .multi_separator = "::"};
    const char *text = "buy;ann;a::b:c ::;2,5;no\nview;ann;;1;\nview;bob;a;1;buy\n";
    assert_ok(infer(&features, settings, text));
    assert_fails_with(feature_schema_group_by(&features, "tags", &error), "several values");
    assert_ok(feature_schema_group_by(&features, "user", &error));
    assert_ok(read_text(&features, FOR_TESTING, text, &batch));
    assert_ids(&batch, 0, &features.inputs.list.items[1], "a b:c");
    assert_memory_equal(batch.labels.items, ((float[]){1, 2.5F, 0, 0, 1}), 20);
    assert_memory_equal(batch.weights.items, ((float[]){2.5F, 1, 1}), 12);
    const uint64_t *groups = batch.group_keys.items;
    assert_true(groups[0] == groups[1] && groups[1] != groups[2]);
    assert_ok(read_text(&features, FOR_PREDICTION, "bob;a;-4\n", &batch));
    assert_true(batch.numbers.items[0] == -4 && batch.weights.items[0] == 1);
    feature_schema_close(&features);
}

TEST(paddle_slots_read_as_a_table_does)
{
    static const struct {
        struct column_settings settings;
        const char *text;
    } CASES[] = {
        {{0},
         "click:1 history:7 item:50 history:8 shops:a shops:b history:50 shops:c shops:d history:9 "
         "tags:red:2 tags:blue user:ann price:3 place:1 place:-2.5 when:1796117400 stay:7\n"},
        {{.format = "multislot",
          .names = "click,stay,item,history,shops,tags,user,price,place,when"},
         "1 1 1 7 1 50 4 7 8 50 9 4 a b c d 2 red:2 blue 1 ann 1 3 2 1 -2.5 1 1796117400000\n"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct feature_schema features;
        add_shop_inputs(&features);
        assert_ok(infer(&features, CASES[i].settings, CASES[i].text));
        assert_ok(read_text(&features, FOR_TRAINING, CASES[i].text, &batch));
        assert_features_of_full_line(features.inputs.list.items);
        assert_memory_equal(batch.labels.items, ((float[]){1, (float)log(8)}), 8);
        if (i == 0) {
            assert_fails_with(read_text(&features, FOR_TRAINING, "item:1 item:2 new:3\n", &batch),
                              "column item: it has 2 values, not 1");
        }
        feature_schema_close(&features);
    }
}

TEST(criteo_has_its_usual_names)
{
    struct feature_schema features = {0};
    ADD(&features, NULL, "C26", .type = INPUT_CATEGORY);
    ADD(&features, "i2", "count", INPUT_NUMBER, .transform = TRANSFORM_NONE);
    ADD(&features, "I1", "first", INPUT_TARGET, .transform = TRANSFORM_NONE);
    ADD(&features, "label", "click", .type = INPUT_LABEL);
    char text[512] = "1";
    for (int i = 1; i < 40; i++) {
        text_append(text, sizeof text, i <= 13 ? "\t%d" : "\t%08d", i);
    }
    assert_ok(infer(&features, PLAIN, text));
    assert_ptr_equal(features.format, &FORMAT_CRITEO);
    assert_ok(read_text(&features, FOR_TRAINING, text, &batch));
    assert_ids(&batch, 0, &features.inputs.list.items[0], "00000039");
    assert_true(batch.numbers.count == 1 && batch.numbers.items[0] == 2);
    assert_memory_equal(batch.labels.items, ((float[]){1, 1}), 8);
    feature_schema_close(&features);
}

TEST(times_are_read_as_the_c_library_writes_them)
{
    static const struct {
        const char *format;
        time_t offset;
    } STYLES[] = {{"%FT%TZ", 0},           {"%F %T", 0},
                  {"%F %T.250 UTC", 0},    {"%FT%T+05:30", 19800},
                  {"%F %T -0800", -28800}, {"%FT%T,5-03", -10800}};
    struct random random = {1, 0};
    for (int trial = 0; trial < 20000; trial++) {
        time_t when = (time_t)(random_next(&random) % 12000000000) - 4000000000;
        size_t style = random_below(&random, COUNT_OF(STYLES));
        char text[64];
        size_t (*write_time)(char *, size_t, const char *, const struct tm *) = strftime;
        write_time(text, sizeof text, STYLES[style].format,
                   gmtime(&(time_t){when + STYLES[style].offset}));
        if (trial % 3 == 0 && when > 200000000) {
            text_format(text, sizeof text, "%lld%.*s", (long long)when,
                        3 * (int)random_below(&random, 4), "000000000");
        }
        double seconds;
        assert_ok(cell_to_time((struct cell){span_of(text), .decimal = '.'}, &seconds, &error));
        assert_near(seconds, when, 1e-5);
        const struct tm *parts = gmtime(&when);
        int weekday = (parts->tm_wday + 6) % 7;
        int expected[] = {parts->tm_hour, weekday, 24 * weekday + parts->tm_hour};
        struct input input = {"t", INPUT_TIME, .columns.count = 1, .table = "t",
                              .part = (enum time_part)random_below(&random, 3)};
        char part[16];
        text_format(part, sizeof part, "%d", expected[input.part]);
        assert_int_equal(key_of(&input, text, NULL), key_in("t", part));
    }
    static const char *const BAD[] = {
        "2026-13-01", "2100-02-29",      "2026-12-01T25:00",    "1e21",
        "12/01/2026", "2026-12-01 9:30", "2026-12-01T09:30 CET"};
    for (size_t i = 0; i < COUNT_OF(BAD); i++) {
        assert_false(
            cell_to_time((struct cell){span_of(BAD[i]), .decimal = '.'}, &(double){0}, &error));
    }
}

enum {
    RANDOM_INPUTS = 8,
    RANDOM_EXAMPLES = 6,
    CELL_BYTES = 512,
};

/* How an id may be written, and its one spelling. */
static const char *const SPELLINGS[][2] = {
    {"7", "7"},
    {"50", "50"},
    {"50.0", "50"},
    {" 50 ", "50"},
    {"1.25", "1.25"},
    {"1e+05", "100000"},
    {"e\xcc\x81", "\xc3\xa9"},
    {"a+b", "a+b"},
    {"a-rather-long-id-of-an-item", "a-rather-long-id-of-an-item"},
    {"None", "?"}};

struct random_cell {
    char text[CELL_BYTES];
    char ids[CELL_BYTES];
    size_t count;
};

static struct random_cell random_cell(struct random *random, const struct input *input)
{
    struct random_cell cell = {.count = input_lists_ids(input) ? random_below(random, 9) : 1};
    size_t cut = input->type == INPUT_SEQUENCE ? cell.count - MIN(cell.count, input->length) : 0;
    bool is_alone = input_lists_ids(input) && cell.count == 1; /* "None" would be no list */
    for (size_t k = 0; k < cell.count; k++) {
        const char *const *id = SPELLINGS[random_below(random, COUNT_OF(SPELLINGS) - is_alone)];
        text_append(cell.text, CELL_BYTES, "%s%s%s", k ? input->separator : "", id[0],
                    random_below(random, 8) ? "" : input->separator);
        if (k >= cut) {
            text_append(cell.ids, CELL_BYTES, "%s ", id[1]);
        }
    }
    return cell;
}

static void add_random_inputs(struct random *random, struct inputs *inputs)
{
    static const char *const SEPARATORS[] = {"^", "|", ",", " ", ";;", "\x02", "\xc2\xb7"};
    for (uint32_t i = 0, count = 2 + random_below(random, RANDOM_INPUTS - 1); i < count; i++) {
        struct input input = {.type = (enum input_type)random_below(random, 3), .as_long_as = i};
        text_format(input.name, NAME_BYTES, "f%u", i);
        text_format(input.table, NAME_BYTES, "t%u", random_below(random, 4));
        if (input_lists_ids(&input)) {
            strcpy(input.separator, SEPARATORS[random_below(random, COUNT_OF(SEPARATORS))]);
        }
        input.length = input.type == INPUT_SEQUENCE ? 1 + random_below(random, 6) : 1;
        input.means = input.type == INPUT_LIST && random_below(random, 2);
        add_input(inputs, input, NULL);
    }
}

TEST(random_tables_give_their_ids_in_any_order_of_columns_after_saving)
{
    struct random random = {2, 0};
    for (int trial = 0; trial < 300; trial++) {
        struct feature_schema fresh = {0}, saved = {0};
        add_random_inputs(&random, &fresh.inputs);
        const struct input *inputs = fresh.inputs.list.items;
        uint32_t count = (uint32_t)fresh.inputs.list.count;
        uint32_t order[RANDOM_INPUTS];
        random_permutation(&random, order, count);
        char separator = ",\t;"[random_below(&random, 3)];
        static struct random_cell cells[RANDOM_EXAMPLES][RANDOM_INPUTS];
        char text[sizeof cells] = "other";
        for (size_t c = 0; c < count; c++) {
            text_append(text, sizeof text, "%cF%u", separator, order[c]);
        }
        for (size_t e = 0; e < RANDOM_EXAMPLES; e++) {
            text_append(text, sizeof text, "\n%zu", e);
            for (size_t c = 0; c < count; c++) {
                const char *cell = (cells[e][c] = random_cell(&random, &inputs[order[c]])).text;
                const char *quote =
                    strchr(cell, separator) || !random_below(&random, 4) ? "\"" : "";
                text_append(text, sizeof text, "%c%s%s%s", separator, quote, cell, quote);
            }
        }
        assert_ok(infer_default_schema(&fresh, &PLAIN, &error));
        assert_ok(feature_schema_parse(&saved, feature_schema_format(&fresh, &error), &error));
        assert_ok(read_text(&saved, FOR_TRAINING, text, &batch));
        assert_true(batch.examples == RANDOM_EXAMPLES && batch.labels.count == 0);
        for (size_t n = 0; n < RANDOM_EXAMPLES * count; n++) {
            const struct input *input = &inputs[order[n % count]];
            const struct random_cell *cell = &cells[n / count][n % count];
            size_t first = assert_ids(&batch, n / count, input, cell->ids);
            if (cell->count > 0) {
                assert_near(id_group_value(&batch.groups[input->group], first),
                            input->means ? 1 / (double)cell->count : 1, 1e-7);
            }
        }
        feature_schema_close(&fresh);
        feature_schema_close(&saved);
    }
}

TEST(a_thousand_tables_fit_in_a_batch_and_in_a_saved_schema)
{
    struct feature_schema fresh = {0}, saved = {0};
    static char text[16384], line[8192], model[MODEL_TEXT_BYTES_MAX + 1];
    fresh.inputs.model = memset(model, 'x', MODEL_TEXT_BYTES_MAX);
    for (int i = 0; i < 1024; i++) {
        struct input input = {0};
        text_format(input.name, NAME_BYTES, "f%d", i);
        add_input(&fresh.inputs, input, NULL);
        text_append(text, sizeof text, "%s%s", i ? "," : "", input.name);
        text_append(line, sizeof line, "%s%d", i ? "," : "\n", i);
    }
    strcat(text, line);
    assert_ok(infer(&fresh, PLAIN, text));
    assert_ok(feature_schema_parse(&saved, feature_schema_format(&fresh, &error), &error));
    assert_string_equal(saved.inputs.model, model);
    assert_ok(read_text(&saved, FOR_TRAINING, text, &batch));
    assert_int_equal(batch.group_count, 1024);
    assert_ids(&batch, 0, &saved.inputs.list.items[1023], "1023");
    feature_schema_close(&fresh);
    feature_schema_close(&saved);
}

TEST(a_saved_schema_is_restored_whole_and_matches_only_its_like)
{
    struct feature_schema fresh, saved = {0}, built_in = {0};
    open_shop(&fresh);
    const char *text = feature_schema_format(&fresh, &error);
    assert_ok(feature_schema_parse(&saved, text, &error));
    assert_string_equal(feature_schema_format(&saved, &error), text);
    assert_string_equal(saved.inputs.model, fresh.inputs.model);
    assert_ok(feature_schema_match(&saved, &fresh, &error));
    assert_ok(read_text(&saved, FOR_TRAINING, HEADER FULL_LINE, &batch));
    assert_features_of_full_line(saved.inputs.list.items);
    fresh.inputs.list.items[SHOPS].length++;
    assert_fails_with(feature_schema_match(&saved, &fresh, &error), "differ in shops");
    assert_ok(infer_default_schema(&built_in, &PLAIN, &error));
    assert_null(strstr(feature_schema_format(&built_in, &error), "input"));
    assert_fails_with(feature_schema_match(&saved, &built_in, &error), "from a file there");
    feature_schema_close(&fresh);
    feature_schema_close(&saved);
    feature_schema_close(&built_in);
}

static void assert_batch_has_its_shape(const struct feature_schema *features)
{
    assert_int_equal(batch.numbers.count, features->numbers);
    assert_int_equal(batch.labels.count, features->inputs.labels);
    for (size_t g = 0; g < batch.group_count; g++) {
        const struct id_group *group = &batch.groups[g];
        assert_int_equal(group->ends.count ? group->ends.count : group->keys.count, group->slots);
        assert_int_equal(id_group_start(group, 1), group->keys.count);
    }
}

/* Each setting of each input is replaced in turn. */
TEST(a_damaged_schema_is_refused_or_reads_within_its_batch)
{
    static const char *const KEYS[] = {"type",  "columns", "table",     "length",     "as_long_as",
                                       "group", "place",   "transform", "statistics", "part"};
    json_t *values = json_loads("[0, 1, 2, 7, -1, 4294967295, \"\", \"vector\", \"sequence\", "
                                "\"label\", \"standardize\", [], [3, 0], [\"item\", \"note\"]]",
                                0, NULL);
    struct feature_schema features;
    open_shop(&features);
    const char *whole = feature_schema_format(&features, &error);
    feature_schema_close(&features);
    size_t refused = 0, read = 0;
    for (size_t n = 0; n < (STAY + 1) * COUNT_OF(KEYS) * json_array_size(values); n++) {
        json_t *object = json_loads(whole, 0, NULL);
        json_t *list = json_object_get(json_object_get(object, "inputs"), "list");
        size_t rest = n / (STAY + 1);
        json_object_set(json_array_get(list, n % (STAY + 1)), KEYS[rest % COUNT_OF(KEYS)],
                        json_array_get(values, rest / COUNT_OF(KEYS)));
        char *text = json_dumps(object, 0);
        if (!feature_schema_parse(&features, text, &error)) {
            refused++;
        } else if (read_text(&features, FOR_TRAINING, HEADER FULL_LINE, &batch)) {
            read++;
            assert_batch_has_its_shape(&features);
        }
        feature_schema_close(&features);
        free(text);
        json_decref(object);
    }
    json_decref(values);
    assert_true(refused > 500 && read > 200);
}

static char warnings[4096];

static void keep_warning(int priority, char *message)
{
    (void)priority;
    text_append(warnings, sizeof warnings, "%s\n", message);
}

TEST(a_file_gives_statistics_and_warnings)
{
    char path[] = "/tmp/sounder-inputs-XXXXXX";
    FILE *stream = fdopen(mkstemp(path), "w");
    fputs("x,pair,day,tags,price,y\n", stream);
    for (int i = 0; i < 100; i++) {
        fprintf(stream, "%d,%d 5,20261201,a|b,%d.5,\n", i, i % 2 * 4, i);
    }
    fclose(stream);
    struct feature_schema features = {0};
    ADD(&features, NULL, "x", INPUT_BUCKET, .buckets = 4);
    ADD(&features, NULL, "pair", INPUT_VECTOR, .length = 2, .transform = TRANSFORM_STANDARDIZE);
    ADD(&features, NULL, "day", .type = INPUT_TIME);
    ADD(&features, NULL, "tags", INPUT_LIST, .separator = "^");
    ADD(&features, NULL, "price", .type = INPUT_CATEGORY);
    ADD(&features, NULL, "y", INPUT_TARGET, .transform = TRANSFORM_NONE);
    struct data_files files;
    assert_ok(files_find(&files, &(struct strings){(char *[]){path}, 1, 1}, NULL, &error));
    log_listen((struct log_listener){.write = keep_warning});
    assert_ok(
        infer_schema(&features, &PLAIN, &files, FOR_TRAINING, &DEADLINE, &(size_t){0}, &error));
    assert_ok(statistics_gather(&features, &files, 32, &DEADLINE, &error));
    unlink(path);
    assert_int_equal(span_count(span_of(warnings), '\n'), 4);
    assert_true(strstr(warnings, "feature day: ") && strstr(warnings, "feature tags: ") &&
                strstr(warnings, "feature price ") && strstr(warnings, "head y: "));

    const struct input *inputs = features.inputs.list.items;
    assert_int_equal(inputs[0].statistics.count, 3);
    assert_memory_equal(inputs[0].statistics.items, ((double[]){25, 50, 75}), 24);
    assert_ok(
        read_text(&features, FOR_TRAINING, "x,pair,day,tags,price,y\n75,(6 6),,,,\n", &batch));
    assert_ids(&batch, 0, &inputs[0], "3");
    assert_near(batch.numbers.items[0], 2, 1e-6);
    assert_near(batch.numbers.items[1], 1, 1e-6);
    files_close(&files);
    feature_schema_close(&features);
}

TEST(a_missing_label_is_no_negative_to_sample)
{
    struct feature_schema features = {0};
    ADD(&features, NULL, "a", .type = INPUT_CATEGORY);
    ADD(&features, NULL, "b", .type = INPUT_LABEL);
    assert_ok(infer(&features, PLAIN, "a,b\n"));
    struct dialect dialect = dialect_of("text", &features, FOR_TRAINING);
    struct example example = {0};
    assert_ok(format_learn_dialect(span_of("a,b\n"), &dialect, &error));
    assert_true(format_is_negative(span_of("x,0"), &dialect, &example));
    assert_false(format_is_negative(span_of("x,1"), &dialect, &example));
    assert_false(format_is_negative(span_of("x,"), &dialect, &example));
    example_close(&example);
    dialect_close(&dialect);
    feature_schema_close(&features);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_reads_its_value_and_its_missing_value),
        cmocka_unit_test(a_raw_value_has_the_key_that_reading_gives_it),
        cmocka_unit_test(a_bad_line_is_named_and_leaves_the_batch_as_it_was),
        cmocka_unit_test(data_or_options_that_do_not_suit_the_inputs_are_refused),
        cmocka_unit_test(prediction_needs_neither_labels_nor_unused_columns),
        cmocka_unit_test(a_column_may_be_a_feature_and_a_label_or_the_weight_or_the_group),
        cmocka_unit_test(paddle_slots_read_as_a_table_does),
        cmocka_unit_test(criteo_has_its_usual_names),
        cmocka_unit_test(times_are_read_as_the_c_library_writes_them),
        cmocka_unit_test(random_tables_give_their_ids_in_any_order_of_columns_after_saving),
        cmocka_unit_test(a_thousand_tables_fit_in_a_batch_and_in_a_saved_schema),
        cmocka_unit_test(a_saved_schema_is_restored_whole_and_matches_only_its_like),
        cmocka_unit_test(a_damaged_schema_is_refused_or_reads_within_its_batch),
        cmocka_unit_test(a_file_gives_statistics_and_warnings),
        cmocka_unit_test(a_missing_label_is_no_negative_to_sample),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    batch_close(&batch);
    return failed;
}
