/* Sorting with no memory beside the array; qsort() may take as much again. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void sort_in_place(int64_t *values, size_t count);

/* How many of the sorted values are below `value`. */
size_t sorted_rank(const int64_t *values, size_t count, int64_t value);

/* None is a NaN. It is for small arrays, and uses qsort(). */
void sort_doubles(double *values, size_t count);

/* Of two uint64_t, for qsort() and bsearch(). */
int compare_unsigned(const void *a, const void *b);
