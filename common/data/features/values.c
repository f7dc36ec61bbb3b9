#include "common/data/features/values.h"

#include <pthread.h>

enum {
    HOUR_SECONDS = 3600,
    DAY_HOURS = 24,
    WEEK_HOURS = 7 * DAY_HOURS,
    EPOCH_HOUR_OF_WEEK = 3 * DAY_HOURS, /* 1970 began on a Thursday */
};

static uint64_t count_key(uint64_t seed, size_t count)
{
    char digits[INTEGER_BYTES];
    return category_key(seed, text_put_integer(digits + sizeof digits, count, false));
}

uint64_t bucket_key(uint64_t seed, const struct doubles *edges, double number)
{
    if (isnan(number)) {
        return category_key(seed, span_of(""));
    }
    size_t low = 0;
    for (size_t high = edges->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (edges->items[middle] <= number) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return count_key(seed, low);
}

uint64_t input_number_key(const struct input *input, uint64_t seed, double number)
{
    if (input->type == INPUT_BUCKET || isnan(number)) {
        return bucket_key(seed, &input->statistics, number);
    }
    double hours = fmod(floor(number / HOUR_SECONDS), WEEK_HOURS);
    size_t hour = (size_t)(hours + WEEK_HOURS + EPOCH_HOUR_OF_WEEK) % WEEK_HOURS;
    size_t parts[] = {[TIME_HOUR] = hour % DAY_HOURS,
                      [TIME_WEEKDAY] = hour / DAY_HOURS,
                      [TIME_HOUR_OF_WEEK] = hour};
    return count_key(seed, parts[input->part]);
}

bool input_target(const struct input *input, double number, float *target, struct error *error)
{
    if (input->transform == TRANSFORM_LOG && number <= -1) {
        return FAIL(error, STATUS_INVALID,
                    "the head %s takes ln(1 + y), so its label must be above -1, not %g",
                    input->name, number);
    }
    *target = (float)(input->transform == TRANSFORM_LOG ? log1p(number) : number);
    return true;
}

float LOG_TABLE[LOG_TABLE_SIZE];

static void fill_log_table(void)
{
    for (size_t n = 0; n < LOG_TABLE_SIZE; n++) {
        LOG_TABLE[n] = log_scale((double)n);
    }
}

void log_table_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_log_table);
}
