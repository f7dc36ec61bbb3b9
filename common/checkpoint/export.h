/* A checkpoint's weights as one safetensors file, with sorted ids and no optimizer state. */
#pragma once

#include "common/checkpoint/checkpoint.h"
#include "common/store/schema.h"

/* Fails now if writing an export there would. `option` is what the user gave the path as. */
bool export_check_path(const char *option, const char *path, struct error *error);

/* `schema` is the checkpoint's model's, and `columns` describes its input. The file is replaced
 * atomically, and a failure leaves nothing behind. */
bool export_write(const struct checkpoint *checkpoint, const struct schema *schema,
                  const char *columns, const char *path, struct error *error);

/* The same from shards that lie elsewhere. */
struct export_source {
    const struct manifest *manifest; /* only its format, options and steps count */
    /* As checkpoint_read(). It is called three times. */
    bool (*read)(const void *context, const struct block_visitor *visitor, struct error *error);
    const void *context;
};
bool export_write_from(struct export_source source, const struct schema *schema,
                       const char *columns, const char *path, struct error *error);
