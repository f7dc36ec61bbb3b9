#include "tests/unit/support.h"
#include "trainer/report/time_left.h"

TEST(a_resumed_job_goes_by_its_own_pace)
{
    struct time_left estimate = {0};
    time_left_update(&estimate, 0.5, 1000);
    assert_string_equal(time_left_describe(&estimate, 1000).text, "");
    time_left_update(&estimate, 0.625, 3500);
    assert_string_equal(time_left_describe(&estimate, 3500).text, "2 h 05 min left");
    time_left_update(&estimate, 1, 9000);
    assert_string_equal(time_left_describe(&estimate, 9000).text, "");
}

TEST(it_counts_down_while_the_share_stands_still)
{
    struct time_left estimate = {0};
    time_left_update(&estimate, 0, 10);
    time_left_update(&estimate, 0.25, 100);
    time_left_update(&estimate, 0.5, 200);
    assert_string_equal(time_left_describe(&estimate, 200).text, "3 min 20 s left");
    time_left_update(&estimate, 0.5, 358);
    assert_string_equal(time_left_describe(&estimate, 358).text, "42 s left");
    assert_string_equal(time_left_describe(&estimate, 401).text, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_resumed_job_goes_by_its_own_pace),
        cmocka_unit_test(it_counts_down_while_the_share_stands_still),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
