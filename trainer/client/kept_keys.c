#include "trainer/client/kept_keys.h"

#include <string.h>

/* A table with no rows in the push, such as a frozen one, names no kept keys. */
static bool has_keys_of(const struct key_lists *tables, const struct gradient *gradient)
{
    TRY(gradient->table_count <= tables->count);
    for (size_t t = 0; t < gradient->table_count; t++) {
        const struct keys *keys = &gradient->tables[t].keys;
        const struct keys *kept = &tables->items[t];
        if (keys->count > 0) {
            TRY(keys->count == kept->count);
            TRY(memcmp(keys->items, kept->items, keys->count * sizeof *keys->items) == 0);
        }
    }
    return true;
}

struct kept_numbers kept_keys_choose(const struct kept_keys *kept, const struct schema *schema,
                                     const struct exchange *exchange)
{
    struct kept_numbers numbers = {0};
    for (uint32_t i = 0; exchange->push_count == 1 && i < KEPT_PULLS; i++) {
        if (has_keys_of(&kept->pulls[i], &exchange->pushes[0]->gradient)) {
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

bool kept_keys_store(struct kept_keys *kept, uint32_t number, const struct schema *schema,
                     const struct row_pulls *pulls, struct error *error)
{
    struct key_lists *tables = &kept->pulls[number - 1];
    kept->latest = number;
    while (tables->count < schema->table_count) {
        TRY(ARRAY_PUSH(tables, (struct keys){0}, error));
    }
    for (size_t t = 0; t < tables->count; t++) {
        tables->items[t].count = 0;
    }
    for (size_t i = 0; i < pulls->count; i++) {
        const struct row_pull *pull = &pulls->items[i];
        if (!schema->tables[pull->table].frozen) {
            TRY(ARRAY_APPEND(&tables->items[pull->table], pull->keys, pull->count, error));
        }
    }
    return true;
}

void kept_keys_close(struct kept_keys *kept)
{
    for (size_t i = 0; i < KEPT_PULLS; i++) {
        for (size_t t = 0; t < kept->pulls[i].count; t++) {
            free(kept->pulls[i].items[t].items);
        }
        free(kept->pulls[i].items);
    }
}
