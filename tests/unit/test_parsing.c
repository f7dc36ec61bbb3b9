#include "common/data/dedup.h"
#include "common/data/features/inference.h"
#include "common/data/formats/cell.h"
#include "common/data/formats/format.h"
#include "common/simd/simd.h"
#include "tests/unit/support.h"

enum {
    LINE_BYTES = 1024
};

static void random_criteo_line(struct random *random, char *line)
{
    static const char *const NUMBERS[] = {"",         "0",         "7",
                                          "-1",       "260",       "8191",
                                          "8192",     "-0",        "1234567890123456789",
                                          "-",        "007",       "99999999",
                                          "-9999999", "-99999999", "123456789",
                                          "-23255"};
    text_format(line, LINE_BYTES, "%u", random_below(random, 2));
    for (size_t n = 0; n < 13; n++) {
        size_t choice = random_below(random, random_below(random, 12) ? 7 : COUNT_OF(NUMBERS));
        text_append(line, LINE_BYTES, "\t%s", NUMBERS[choice]);
    }
    for (size_t c = 0; c < 26; c++) {
        text_append(line, LINE_BYTES, "\t%.*x", random_below(random, 5) ? 8 : 0,
                    random_below(random, 3) ? (unsigned)random_next(random) : 0);
    }
}

/* Parses from a block of exactly the line's size, so that ASan sees a read past its end. */
static bool parse_exactly(const char *line, size_t length, char separator, struct batch *batch)
{
    char *copy = malloc(length);
    for (size_t i = 0; i < length; i++) {
        copy[i] = line[i] == '\t' ? separator : line[i];
    }
    static struct feature_schema features;
    static struct dialect dialects[2];
    static struct example scratch;
    struct dialect *dialect = &dialects[separator == ';'];
    if (!dialect->features) {
        assert_ok(features.format ||
                  infer_default_schema(&features, &(struct column_settings){0}, &error));
        features.separator.text[0] = separator;
        *dialect = dialect_of("text", &features, FOR_TRAINING);
        assert_ok(FORMAT_CRITEO.begin(span_of(""), dialect, &error));
        assert_int_equal(dialect->is_plain_criteo, separator == '\t');
        dialect->takes_plain_cells = false;
    }
    assert_ok(feature_schema_begin_batch(&features, batch, &error));
    bool ok = format_read_line((struct span){copy, length}, dialect, &scratch, batch, &error);
    free(copy);
    return ok;
}

/* Only tab-separated lines can take the fast path. */
TEST(the_fast_and_the_general_parser_agree_even_on_damaged_lines)
{
    struct random random = {1, 0};
    struct batch fast = {0}, general = {0};
    size_t accepted = 0;
    for (int trial = 0; trial < 20000; trial++) {
        assert_ok(simd_select(trial % 3 ? "auto" : "portable", &error));
        char line[LINE_BYTES];
        random_criteo_line(&random, line);
        uint32_t length = (uint32_t)strlen(line);
        if (trial % 2) {
            line[random_below(&random, length)] = "\t -.\"e0\0\xff/:"[random_below(&random, 11)];
        }
        length -= trial % 7 ? 0 : random_below(&random, length);
        bool ok = parse_exactly(line, length, '\t', &fast);
        assert_int_equal(ok, parse_exactly(line, length, ';', &general));
        if (ok) {
            accepted++;
            assert_memory_equal(fast.labels.items, general.labels.items, sizeof(float));
            assert_memory_equal(fast.numbers.items, general.numbers.items, 13 * sizeof(float));
            assert_memory_equal(fast.groups[0].keys.items, general.groups[0].keys.items, 26 * 8);
        }
    }
    assert_in_range(accepted, 9000, 18000);
    batch_close(&fast);
    batch_close(&general);
}

static void random_table_line(struct random *random, char separator, size_t cells, char *line)
{
    static const char *const PARTS[] = {"",     "7",    "-12",      "260",  ".",
                                        ".0",   ".125", "0",        "e",    "e+05",
                                        "1e99", "NA",   "no",       "null", "abcdefghijklmno",
                                        "-",    ",",    ";",        " ",    "\"",
                                        "\\",   "^",    "\xc3\xa9", "\n",   "\xff"};
    text_format(line, LINE_BYTES, "%u", random_below(random, 2));
    for (size_t i = 1; i < cells; i++) {
        const char *quote = random_below(random, 4) ? "" : "\"";
        text_append(line, LINE_BYTES, "%c%s", separator, quote);
        for (uint32_t n = random_below(random, 4); n > 0; n--) {
            uint32_t choices = random_below(random, 6) ? (i <= 2 ? 8 : 16) : COUNT_OF(PARTS);
            text_append(line, LINE_BYTES, "%s", PARTS[random_below(random, choices)]);
        }
        text_append(line, LINE_BYTES, "%s", quote);
    }
}

static bool read_alike(struct span line, struct dialect *dialect)
{
    static struct example examples[2];
    struct error errors[2];
    bool ok[2];
    for (size_t fast = 0; fast < 2; fast++) {
        dialect->takes_plain_cells = fast;
        ok[fast] = format_read_example(line, dialect, &examples[fast], &errors[fast]);
    }
    assert_int_equal(ok[0], ok[1]);
    if (!ok[0]) {
        assert_string_equal(errors[0].message, errors[1].message);
        return false;
    }
    assert_int_equal(examples[0].features.count, examples[1].features.count);
    assert_memory_equal(examples[0].features.items, examples[1].features.items,
                        examples[0].features.count * sizeof(struct feature));
    assert_memory_equal(examples[0].numbers.items, examples[1].numbers.items,
                        examples[0].numbers.count * sizeof(double));
    return true;
}

/* No line has this separator, and it has no fast path. */
static void assert_quotes_end_alike(struct span line, struct punctuation punctuation)
{
    char other[LINE_BYTES];
    for (size_t i = 0; i < line.length; i++) {
        other[i] = line.bytes[i] == punctuation.separator ? '!' : line.bytes[i];
    }
    assert_int_equal(cells_end_in_quotes(line, punctuation, false),
                     cells_end_in_quotes((struct span){other, line.length},
                                         (struct punctuation){'!', punctuation.quoting, ""},
                                         false));
}

TEST(plain_cells_are_read_as_any_others_are)
{
    struct span head = span_of("label,x,y,a,b,tags,id\n");
    struct column_settings columns = {.label = "label",
                                      .dense = "x,y",
                                      .multi = "tags",
                                      .multi_separator = "^",
                                      .ignore = "id",
                                      .pooling = "sum"};
    struct feature_schema features = {0};
    assert_ok(infer_schema_from_text(&features, &columns, head, true, &error));
    struct dialect dialect = dialect_of("text", &features, FOR_TRAINING);
    assert_ok(format_learn_dialect(head, &dialect, &error));
    assert_true(dialect.takes_plain_cells);
    struct random random = {3, 0};
    size_t accepted = 0;
    for (int trial = 0; trial < 60000; trial++) {
        static const enum quoting QUOTINGS[] = {QUOTING_AUTO, QUOTING_BACKSLASH, QUOTING_NONE};
        dialect.punctuation = (struct punctuation){",;\t|"[random_below(&random, 4)],
                                                   QUOTINGS[random_below(&random, 3)], ""};
        dialect.decimal = ".,"[random_below(&random, 3)];
        char text[LINE_BYTES];
        random_table_line(&random, dialect.punctuation.separator,
                          trial % 10 ? 7 : 5 + random_below(&random, 4), text);
        char *exact = memcpy(malloc(strlen(text)), text, strlen(text));
        accepted += read_alike((struct span){exact, strlen(text)}, &dialect);
        assert_quotes_end_alike((struct span){exact, strlen(text)}, dialect.punctuation);
        free(exact);
    }
    assert_in_range(accepted, 5000, 50000);
    dialect_close(&dialect);
    feature_schema_close(&features);
}

TEST(short_decimals_are_read_as_strtod_reads_them)
{
    struct random random = {4, 0};
    for (int trial = 0; trial < 200000; trial++) {
        char text[20] = "";
        for (uint32_t i = 0, length = 1 + random_below(&random, 18); i < length; i++) {
            text[i] = "0123456789.-"[random_below(&random, random_below(&random, 2) ? 10
                                                           : i                      ? 11
                                                                                    : 12)];
        }
        char *end;
        double value, expected = strtod(text, &end);
        assert_int_equal(span_to_double(span_of(text), &value), *end == '\0');
        if (*end == '\0') {
            assert_memory_equal(&value, &expected, sizeof value);
        }
    }
}

static void assert_written_as_by_printf(double value)
{
    char text[NINE_DIGITS_BYTES], expected[64];
    *text_put_nine_digits(text, value) = '\0';
    text_format(expected, sizeof expected, "%.9g", value);
    assert_string_equal(text, expected);
}

TEST(nine_digits_are_written_as_printf_writes_them)
{
    const double edges[] = {
        0, 1e-4, 1e-3, 0.01, 0.1, 0.09999999995, 0.999999999, 0.9999999995, 1, -1.23456789e-300};
    for (size_t i = 0; i < COUNT_OF(edges); i++) {
        assert_written_as_by_printf(nextafter(edges[i], -1));
        assert_written_as_by_printf(edges[i]);
        assert_written_as_by_printf(nextafter(edges[i], 2));
    }
    /* Some of these lie exactly between two numbers of nine digits. */
    for (int multiple = 1; multiple < 1 << 14; multiple++) {
        assert_written_as_by_printf(ldexp(multiple, -14));
    }
    struct random random = {6, 0};
    for (int trial = 0; trial < 100000; trial++) {
        assert_written_as_by_printf(exp(-12 * random_unit(&random)));
    }
}

TEST(log_scale_rounds_as_log1p_does)
{
    struct random random = {5, 0};
    for (int trial = 0; trial < 400000; trial++) {
        /* Odd trials have a logarithm next to the midpoint of two floats. */
        float below = (float)(20 * random_unit(&random));
        double x = trial % 2 ? expm1(((double)below + nextafterf(below, 99)) / 2) : trial / 2;
        assert_true(log_scale(x) == (float)log1p(x) && log_scale(-x) == (float)-log1p(x));
    }
}

TEST(a_criteo_line_means_what_it_says)
{
    const char *line = "1\t-3\t\t100000\t\t\t\t\t\t\t\t\t\t\tabcdef01\tabcdef01"
                       "\t\t\t\t\t\t\t\t\t\t\t\t\t\t\t\t\t\t\t\t\t\t\t\t";
    struct batch batch = {0};
    assert_ok(parse_exactly(line, strlen(line), '\t', &batch));
    assert_near(batch.labels.items[0], 1, 0);
    assert_near(batch.numbers.items[0], -log(4), 1e-7);
    assert_near(batch.numbers.items[1], 0, 0);
    assert_near(batch.numbers.items[2], log(100001), 1e-6);
    const uint64_t *keys = batch.groups[0].keys.items;
    assert_int_equal(keys[1], category_key(column_seed("c2"), span_of("abcdef01")));
    assert_int_not_equal(keys[0], keys[1]);
    assert_int_not_equal(keys[24], keys[25]);
    batch_close(&batch);
}

TEST(numbers_are_read_by_the_files_decimal_mark)
{
    static const struct {
        const char *cell;
        char mark;
        double number; /* NaN if it is refused */
    } CASES[] = {
        {"1,5", 0, 1.5},        {"-0,125", 0, -0.125},     {"1.234,5", 0, 1234.5},
        {"1,234.5", 0, 1234.5}, {"1,234,567", 0, 1234567}, {"1.234", 0, NAN},
        {"1,234", 0, NAN},      {"1,234", ',', 1.234},     {"1,234", '.', 1234},
        {"1.234", ',', 1234},   {"1.5", ',', NAN},         {"1,5", '.', NAN},
        {"12,34,56", 0, NAN},   {"1,5e-3", 0, 0.0015},     {"inf", 0, NAN},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        double number;
        assert_int_equal(
            cell_to_number((struct cell){span_of(CASES[i].cell), .decimal = CASES[i].mark}, &number,
                           &error),
            !isnan(CASES[i].number));
        assert_true(isnan(CASES[i].number) || number == CASES[i].number);
    }
}

TEST(dedup_sorts_the_keys_and_points_back_at_them)
{
    struct random random = {2, 0};
    struct dedup dedup = {0};
    struct id_group *group = &(struct id_group){0};
    for (uint32_t trial = 0; trial < 300; trial++) {
        assert_ok(simd_select(trial % 3 ? "auto" : "portable", &error));
        group->keys.count = 0;
        for (uint32_t n = random_below(&random, trial * 10 + 1); n > 0; n--) {
            /* Odd trials use keys that are not spread at all, 0 and the largest among them. */
            uint64_t id = random_below(&random, 1 + trial * (trial % 5 + 1)) - 1ULL;
            assert_ok(ARRAY_PUSH(&group->keys, trial % 2 ? id : key_of_id(id), &error));
        }
        assert_ok(dedup_group(&dedup, group, &error));
        bool used[1501] = {0};
        for (size_t i = 0; i < group->keys.count; i++) {
            assert_int_equal(group->distinct.items[group->index.items[i]], group->keys.items[i]);
            used[group->index.items[i]] = true;
        }
        for (size_t i = 0; i < group->distinct.count; i++) {
            assert_true(used[i] &&
                        (i == 0 || group->distinct.items[i - 1] < group->distinct.items[i]));
        }
    }
    dedup_close(&dedup);
    id_group_close(group);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fast_and_the_general_parser_agree_even_on_damaged_lines),
        cmocka_unit_test(plain_cells_are_read_as_any_others_are),
        cmocka_unit_test(short_decimals_are_read_as_strtod_reads_them),
        cmocka_unit_test(nine_digits_are_written_as_printf_writes_them),
        cmocka_unit_test(log_scale_rounds_as_log1p_does),
        cmocka_unit_test(a_criteo_line_means_what_it_says),
        cmocka_unit_test(numbers_are_read_by_the_files_decimal_mark),
        cmocka_unit_test(dedup_sorts_the_keys_and_points_back_at_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
