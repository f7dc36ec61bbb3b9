#include "common/data/dedup.h"
#include "common/data/features/inference.h"
#include "common/data/formats/cell.h"
#include "common/data/formats/format.h"
#include "tests/unit/support.h"

enum {
    LINE_BYTES = 1024
};

static void random_criteo_line(struct random *random, char *line)
{
    static const char *const NUMBERS[] = {
        "", "0", "7", "-1", "260", "8191", "8192", "-0", "1234567890123456789"};
    text_format(line, LINE_BYTES, "%u", random_below(random, 2));
    for (size_t n = 0; n < 13; n++) {
        size_t choice = random_below(random, random_below(random, 8) ? 7 : COUNT_OF(NUMBERS));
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
        features.separator = separator;
        dialect->features = &features;
        assert_ok(FORMAT_CRITEO.begin(span_of(""), dialect, &error));
        assert_int_equal(dialect->is_plain_criteo, separator == '\t');
    }
    batch_clear(batch);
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
        char line[LINE_BYTES];
        random_criteo_line(&random, line);
        uint32_t length = (uint32_t)strlen(line);
        if (trial % 2) {
            line[random_below(&random, length)] = "\t -.\"e0\0\xff"[random_below(&random, 9)];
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
    assert_in_range(accepted, 10000, 18000);
    batch_close(&fast);
    batch_close(&general);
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
        assert_int_equal(cell_to_number(span_of(CASES[i].cell), CASES[i].mark, &number, &error),
                         !isnan(CASES[i].number));
        assert_true(isnan(CASES[i].number) || number == CASES[i].number);
    }
}

TEST(dedup_sorts_the_keys_and_points_back_at_them)
{
    struct random random = {2, 0};
    struct dedup dedup = {0};
    struct batch batch = {0};
    struct id_group *group = &batch.groups[0];
    for (uint32_t trial = 0; trial < 300; trial++) {
        group->keys.count = 0;
        for (uint32_t n = random_below(&random, trial * 10 + 1); n > 0; n--) {
            /* Odd trials use keys that are not spread at all, 0 and the largest among them. */
            uint64_t id = random_below(&random, 1 + trial) - 1ULL;
            assert_ok(ARRAY_PUSH(&group->keys, trial % 2 ? id : key_of_id(id), &error));
        }
        assert_ok(dedup_group(&dedup, group, &error));
        bool used[301] = {0};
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
    batch_close(&batch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fast_and_the_general_parser_agree_even_on_damaged_lines),
        cmocka_unit_test(a_criteo_line_means_what_it_says),
        cmocka_unit_test(numbers_are_read_by_the_files_decimal_mark),
        cmocka_unit_test(dedup_sorts_the_keys_and_points_back_at_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
