/* The input as a manifest, and as a shard. A fuzzing build passes over checksums. */
#include "common/checkpoint/checkpoint.h"

#include "common/checkpoint/restore.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct checkpoint checkpoint;
    struct error error;
    write_input(MANIFEST_FILE, bytes, length);
    checkpoint_open(&checkpoint, ".", &error);

    write_input("shard-0", bytes, length);
    checkpoint.manifest = (struct manifest){.shards = 1};
    struct store *store = store_create(fixture_schema(), (struct shard){0, 2}, NULL, &error);
    checkpoint_restore(&checkpoint, store, &error);
    store_destroy(store);
    return 0;
}
