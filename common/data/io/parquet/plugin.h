/* What the Parquet plug-in gives Sounder: Arrow's reader, as a stream of batches. It starts no
 * threads, and reads only through its caller. One thread at a time may use a decoder. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/data/io/arrow_abi.h"

#define PARQUET_PLUGIN_FILE "libsounder-parquet.so"

enum {
    PARQUET_PLUGIN_LAYOUT = 1,
    PARQUET_FAULT_BYTES = 512,
};

struct parquet_bytes {
    uint64_t size;
    int64_t memory_max; /* for the pages and batches of its decoder */
    /* Fills all of `to`, or fails. */
    bool (*read)(void *context, uint64_t offset, size_t count, void *to);
    void *context;
};

struct parquet_decoder;

/* A function that fails writes why to `fault`, which has PARQUET_FAULT_BYTES. */
struct parquet_plugin {
    int layout;
    /* Reads the footer, and sets *schema to a struct of the file's columns. */
    struct parquet_decoder *(*open)(struct parquet_bytes bytes, struct ArrowSchema *schema,
                                    char *fault);
    void (*close)(struct parquet_decoder *decoder);
    size_t (*row_groups)(const struct parquet_decoder *decoder);
    int64_t (*rows_in)(const struct parquet_decoder *decoder, size_t row_group);
    /* The batches of one row group, with the columns that are `wanted`. The stream and its batches
     * must be released before the decoder is closed. */
    bool (*stream)(struct parquet_decoder *decoder, size_t row_group, const bool *wanted,
                   struct ArrowArrayStream *stream, char *fault);
};
