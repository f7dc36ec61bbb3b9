/* The input as a file for --init-params and sounder predict. */
#include "common/checkpoint/export_facts.h"
#include "tests/fuzz/fuzz.h"
#include "trainer/client/local.h"
#include "trainer/session/init_loader.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct init_params params;
    struct export_facts facts;
    struct error error;
    write_input("input", bytes, length);
    if (init_params_open(&params, "input", &error) &&
        init_params_match(&params, fixture_schema(), &error)) {
        struct local local =
            local_borrow(store_create(fixture_schema(), (struct shard){0, 1}, NULL, &error));
        init_params_load(&params, fixture_schema(), &local.client, &error);
        store_destroy(local.store);
    }
    export_describe(params.file.metadata, &facts, &error);
    init_params_close(&params);
    return 0;
}
