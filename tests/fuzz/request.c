/* The input as a request to a pserver, through every check and on to the weights. */
#include "pserver/request.h"

#include "common/cluster/declaration.h"
#include "pserver/barrier.h"
#include "tests/fuzz/fuzz.h"

static const struct schema *tiny_schema(void)
{
    static struct schema schema;
    schema = *fixture_schema();
    schema.tensor_count = 0; /* so that a short push is a whole one */
    return &schema;
}

static void apply(struct request *request, struct store *store)
{
    struct barrier barrier;
    enum barrier_verdict verdict;
    struct error error;
    if (request->push_count > 0 && request->pushes[0].scaling.factor > 0) {
        struct gradient window = {0};
        push_apply(&request->pushes[0], request->pushes[0].scaling, store, &window, NULL, &error);
        gradient_close(&window);
        return;
    }
    if (barrier_init(&barrier, 2, &error) && !spool_pool_is_limited(request->pool) &&
        barrier_offer(&barrier, request->round, request->pushes, request->push_count, 0, &verdict,
                      &error) &&
        verdict == BARRIER_FULL) {
        const struct gradient *sum = barrier_sum(&barrier, &store->schema, &error);
        if (sum) {
            store_apply(store, sum, gradient_mean(sum), NULL, &error);
        }
    }
    barrier_close(&barrier);
}

/* As an earlier request of the stream would have left them. */
static bool keep_some_keys(struct request *request, struct error *error)
{
    TRY(ARRAY_PUSH(&request->kept[0], (struct kept_pull){0}, error));
    struct kept_pull *kept = request->kept[0].items;
    for (uint64_t key = 1; key <= 3; key++) {
        TRY(ARRAY_PUSH(&kept->keys, key, error));
        TRY(ARRAY_PUSH(&kept->handles, NULL, error));
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    Sounder__Request *piece = sounder__request__unpack(NULL, length, bytes);
    if (!piece) {
        return 0;
    }
    struct error error;
    struct schema declared;
    struct spool_pool *pool = spool_pool_create(&error);
    if (length % 2) {
        spool_pool_limit(pool, SPOOL_MEMORY_BYTES);
    }
    struct rpc_reader values = rpc_reader_of(piece->values.data, piece->values.len);
    struct request request;
    request_init(&request, pool);
    struct store *store = store_create(tiny_schema(), (struct shard){0, 2}, NULL, &error);
    if (piece->declaration) {
        declaration_to_schema(piece->declaration, &declared, &error);
        schema_close(&declared);
    } else if (piece->load) {
        request_load(piece->load, store, &error);
    } else if (keep_some_keys(&request, &error) &&
               request_add(&request, piece, values, store, &error) &&
               (!request.partial || request_add(&request, piece, values, store, &error))) {
        apply(&request, store);
    }
    request_close(&request);
    spool_pool_destroy(pool);
    store_destroy(store);
    sounder__request__free_unpacked(piece, NULL);
    return 0;
}
