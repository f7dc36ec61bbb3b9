#include "serving/id_index.h"
#include "tests/unit/support.h"

enum {
    IDS_MAX = 3000
};

static int compare_ids(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a;
    int64_t right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

/* Hashes, serial numbers, bunches at every scale, or small numbers between the extremes. */
static int64_t draw_id(struct random *random, size_t kind, size_t i)
{
    int64_t bits = (int64_t)random_at(random_below(random, UINT32_MAX), i);
    const int64_t kinds[] = {bits, (int64_t)i - 5, bits >> random_below(random, 64),
                             i < 2 ? (i ? INT64_MAX : INT64_MIN) : bits % 5000};
    return kinds[kind % COUNT_OF(kinds)];
}

static size_t draw_ids(struct random *random, size_t kind, size_t most, int64_t *ids)
{
    for (size_t i = 0; i < most; i++) {
        ids[i] = draw_id(random, kind, i);
    }
    qsort(ids, most, sizeof *ids, compare_ids);
    size_t count = 0;
    for (size_t i = 0; i < most; i++) {
        if (count == 0 || ids[count - 1] != ids[i]) {
            ids[count++] = ids[i];
        }
    }
    return count;
}

TEST(an_id_is_found_where_bsearch_finds_it)
{
    struct random random = {1, 0};
    for (size_t trial = 0; trial < 400; trial++) {
        int64_t ids[IDS_MAX];
        size_t most = trial < 160 ? trial / 4 : random_below(&random, IDS_MAX);
        size_t count = draw_ids(&random, trial, most, ids);
        struct id_index index;
        assert_ok(id_index_init(&index, ids, count, &error));
        for (size_t searches = 1; searches <= ID_SEARCHES_MAX; searches *= 2) {
            int64_t wanted[ID_SEARCHES_MAX];
            size_t places[ID_SEARCHES_MAX];
            for (size_t i = 0; i < searches; i++) {
                bool is_known = count > 0 && random_below(&random, 2);
                wanted[i] = is_known ? ids[random_below(&random, (uint32_t)count)]
                                     : draw_id(&random, random_below(&random, 4), i);
            }
            id_index_find(&index, wanted, searches, places);
            for (size_t i = 0; i < searches; i++) {
                const int64_t *found = bsearch(&wanted[i], ids, count, sizeof *ids, compare_ids);
                assert_int_equal(places[i], found ? (size_t)(found - ids) : ID_ABSENT);
            }
        }
        id_index_close(&index);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(an_id_is_found_where_bsearch_finds_it)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
