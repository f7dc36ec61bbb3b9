/* What a value becomes, whichever format held it: a key, or a number for the model. Saved models
 * rest on these results, so they never change. A missing number is NaN, and a missing category is
 * "". */
#pragma once

#include <float.h>
#include <math.h>

#include "common/data/features/input.h"
#include "common/data/formats/cell.h"

enum {
    LOG_TABLE_SIZE = 8192
};

/* log_scale() of the small whole numbers, once any thread has called log_table_init(). */
extern float LOG_TABLE[LOG_TABLE_SIZE];
void log_table_init(void);

static inline float log_scale_whole(uint64_t number)
{
    return number < LOG_TABLE_SIZE ? LOG_TABLE[number] : log_scale((double)number);
}

/* `moments` are the mean and deviation, if it is standardised. */
static inline float transform_number(double number, enum transform transform, const double *moments,
                                     size_t index)
{
    if (isnan(number)) {
        return 0;
    }
    if (transform == TRANSFORM_STANDARDIZE) {
        double scaled = (number - moments[2 * index]) / moments[2 * index + 1];
        return (float)fmax(fmin(scaled, FLT_MAX), -FLT_MAX);
    }
    return transform == TRANSFORM_LOG ? log_scale(number) : (float)number;
}

/* A bucket's category is how many edges are at or below the number, written in decimal. */
uint64_t bucket_key(uint64_t seed, const struct doubles *edges, double number);

/* Features that share a table share their ids. */
static inline uint64_t input_seed(const struct input *input)
{
    return hash_string(input->table, 0);
}

/* Each category of a cross seeds the hash of the next, so their order and their bounds count. Start
 * from the input's seed; the key is key_of_id() of the last result. */
static inline uint64_t cross_extend(uint64_t so_far, struct span category)
{
    return hash_bytes(category.bytes, category.length, so_far);
}

/* Of a bucket's number, or of a time in Unix seconds. A time's category is its hour (0 to 23), its
 * weekday (0 is Monday) or its hour of the week (0 to 167), written in decimal. */
uint64_t input_number_key(const struct input *input, uint64_t seed, double number);

/* What a regression head is to predict. */
bool input_target(const struct input *input, double number, float *target, struct error *error);
