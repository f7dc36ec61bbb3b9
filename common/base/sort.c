#include "common/base/sort.h"

#include <stdlib.h>

#include "common/base/array.h"

/* A radix sort, one bit at a time from the top, so no input makes it slow or deep. */
static void sort_by_bit(int64_t *values, size_t count, int bit)
{
    for (; count > 1 && bit >= 0; bit--) {
        size_t low = 0;
        for (size_t i = 0; i < count; i++) {
            int64_t value = values[i];
            values[i] = values[low];
            values[low] = value;
            low += ((uint64_t)value >> bit & 1) == (bit == 63);
        }
        sort_by_bit(values, low, bit - 1);
        values += low;
        count -= low;
    }
}

void sort_in_place(int64_t *values, size_t count)
{
    sort_by_bit(values, count, 63);
}

size_t sorted_rank(const int64_t *values, size_t count, int64_t value)
{
    size_t rank = 0;
    while (count > 0) {
        size_t half = count / 2;
        bool above = values[rank + half] < value;
        rank += above ? half + 1 : 0;
        count = above ? count - half - 1 : half;
    }
    return rank;
}

static int compare_doubles(const void *a, const void *b)
{
    double left = *(const double *)a;
    double right = *(const double *)b;
    return (left > right) - (left < right);
}

void sort_doubles(double *values, size_t count)
{
    if (count > 0) {
        qsort(values, count, sizeof *values, compare_doubles);
    }
}

int compare_unsigned(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a;
    uint64_t right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}
