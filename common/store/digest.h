/* A fingerprint of a model's weights. It is a sum of hashes, one for each row and dense block, so
 * it does not depend on their order or on which server holds them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/store/staleness.h"

struct digest {
    uint64_t hash[2];
    uint64_t rows;
    bool non_finite; /* some weight is infinite or NaN */
    uint64_t evicted_rows;
    struct staleness staleness; /* only the first shard measures it */
};

/* `identity` tells these weights from all others: it hashes their table and key, or their place. */
void digest_add_weights(struct digest *digest, uint64_t identity, const float *weights,
                        size_t count);

void digest_merge(struct digest *digest, const struct digest *other);

struct digest_hex {
    char text[33];
};
struct digest_hex digest_hex(const struct digest *digest);
