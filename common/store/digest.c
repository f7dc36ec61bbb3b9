#include "common/store/digest.h"

#include <inttypes.h>

#include "common/base/hash.h"
#include "common/base/text.h"
#include "common/simd/simd.h"

void digest_add_weights(struct digest *digest, uint64_t identity, const float *weights,
                        size_t count)
{
    XXH128_hash_t hash = XXH3_128bits_withSeed(weights, count * sizeof(float), identity);
    digest->hash[0] += hash.high64;
    digest->hash[1] += hash.low64;
    digest->non_finite |= !simd->all_finite(weights, count);
}

void digest_merge(struct digest *digest, const struct digest *other)
{
    digest->hash[0] += other->hash[0];
    digest->hash[1] += other->hash[1];
    digest->rows += other->rows;
    digest->evicted_rows += other->evicted_rows;
    digest->non_finite |= other->non_finite;
    digest->staleness.median += other->staleness.median;
    digest->staleness.max += other->staleness.max;
}

struct digest_hex digest_hex(const struct digest *digest)
{
    struct digest_hex hex;
    text_format(hex.text, sizeof hex.text, "%016" PRIx64 "%016" PRIx64, digest->hash[0],
                digest->hash[1]);
    return hex;
}
