/* From a checkpoint's blocks to the weights for scoring. */
#pragma once

#include "serving/weights.h"

/* One for each table. A row is its weights and, if the table decays lazily, its own log decay. */
struct row_map *row_maps_create(const struct schema *schema, bool are_overlays,
                                struct error *error);
void row_maps_destroy(struct row_map *maps, const struct schema *schema);
bool row_maps_suit(const struct row_map *maps, const struct schema *own,
                   const struct schema *other);

struct weights_reader {
    struct weights *weights; /* gets new `dense` and `log_decays` */
    struct row_map *rows;    /* get the rows and the removals */
    /* Optional: a row that these have just so is left out, and its number is marked in `matched`,
     * which has a bit for each. */
    const struct row_map *known;
    struct keys *matched;
    size_t dense_read;
};

typedef bool block_source(const struct checkpoint *checkpoint, const struct block_visitor *visitor,
                          struct error *error);

bool weights_read(struct weights_reader *reader, block_source *source,
                  const struct checkpoint *checkpoint, struct error *error);
