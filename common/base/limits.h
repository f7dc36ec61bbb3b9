/* The limits that several modules share. docs/architecture.md lists them for users. */
#pragma once

enum {
    SERVERS_MAX = 256,
    TRAINERS_MAX = 1024,
    THREADS_MAX = 256,
    SLICES_MAX = 1024,
    BATCH_SIZE_MAX = 1 << 20,
    TABLES_MAX = 1024,
    ROW_WIDTH_MAX = 4096,
    TENSORS_MAX = 4096,
    DENSE_VALUES_MAX = 1 << 28,
    HIDDEN_LAYERS_MAX = 16,
    LAYER_WIDTH_MAX = 1 << 16,
    HEADS_MAX = 32,
    NAME_BYTES = 64,
    FEATURE_SCHEMA_BYTES_MAX = 1 << 20, /* the text that describes a model's input */
};
