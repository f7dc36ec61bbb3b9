/* The input as a manifest, as a shard, and as both layers of an incremental checkpoint. A fuzzing
 * build passes over checksums. */
#include "common/checkpoint/checkpoint.h"

#include "common/checkpoint/restore.h"
#include "tests/fuzz/fuzz.h"

static void restore(const struct checkpoint *checkpoint)
{
    struct error error;
    struct store *store = store_create(fixture_schema(), (struct shard){0, 2}, NULL, &error);
    checkpoint_restore(checkpoint, store, &error);
    store_destroy(store);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct checkpoint checkpoint;
    struct error error;
    write_input(MANIFEST_FILE, bytes, length);
    checkpoint_open(&checkpoint, ".", &error);

    write_input("shard-0", bytes, length);
    checkpoint.manifest = (struct manifest){.shards = 1};
    restore(&checkpoint);

    write_input("shard-0.0000000000000001", bytes, length);
    checkpoint.manifest.layer_count = 1;
    checkpoint.manifest.layers[0] = (struct layer){.id = 1, .shards = 1};
    restore(&checkpoint);
    return 0;
}
