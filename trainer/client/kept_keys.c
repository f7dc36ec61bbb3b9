#include "trainer/client/kept_keys.h"

#include <string.h>

static bool has_keys_of(const struct keys *tables, const struct gradient *gradient)
{
    for (size_t t = 0; t < TABLES_MAX; t++) {
        const struct keys *keys = &gradient->tables[t].keys;
        TRY(keys->count == tables[t].count);
        TRY(keys->count == 0 ||
            memcmp(keys->items, tables[t].items, keys->count * sizeof *keys->items) == 0);
    }
    return true;
}

struct kept_numbers kept_keys_choose(const struct kept_keys *kept, const struct schema *schema,
                                     const struct exchange *exchange)
{
    struct kept_numbers numbers = {0};
    for (uint32_t i = 0; exchange->push_count == 1 && i < KEPT_PULLS; i++) {
        if (has_keys_of(kept->keys[i], &exchange->pushes[0]->gradient)) {
            numbers.push = i + 1;
        }
    }
    /* The sum of several batches' gradients has the keys of none of them. */
    bool pulls_one_batch =
        exchange->pulls.count > 0 && exchange->pulls.count <= schema->table_count;
    if (pulls_one_batch && exchange->push_count > 0) {
        numbers.pull = kept->latest % KEPT_PULLS + 1;
    }
    return numbers;
}

bool kept_keys_store(struct kept_keys *kept, uint32_t number, const struct row_pulls *pulls,
                     struct error *error)
{
    struct keys *tables = kept->keys[number - 1];
    kept->latest = number;
    for (size_t t = 0; t < TABLES_MAX; t++) {
        tables[t].count = 0;
    }
    for (size_t i = 0; i < pulls->count; i++) {
        const struct row_pull *pull = &pulls->items[i];
        TRY(ARRAY_APPEND(&tables[pull->table], pull->keys, pull->count, error));
    }
    return true;
}

void kept_keys_close(struct kept_keys *kept)
{
    for (size_t i = 0; i < KEPT_PULLS; i++) {
        for (size_t t = 0; t < TABLES_MAX; t++) {
            free(kept->keys[i][t].items);
        }
    }
}
