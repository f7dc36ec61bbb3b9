/* A checkpoint's weights as one safetensors file, with sorted ids and no optimizer state. */
#pragma once

#include "common/checkpoint/checkpoint.h"

/* `schema` is the checkpoint's model's, and `columns` describes its input. The file is replaced
 * atomically, and a failure leaves nothing behind. */
bool export_write(const struct checkpoint *checkpoint, const struct schema *schema,
                  const char *columns, const char *path, struct error *error);
