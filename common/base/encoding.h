/* Text encodings. Sounder works in UTF-8, and converts the UTF-16 that Windows tools save. */
#pragma once

#include <iconv.h>

#include "common/base/text.h"

enum {
    ENCODING_PROBE_BYTES = 4
};

struct encoding {
    bool converts; /* false: the text is used as it is */
    iconv_t converter;
};

/* Picks the encoding from a file's first bytes, and takes any byte-order mark off *start. */
bool encoding_init(struct encoding *encoding, struct span *start, struct error *error);
void encoding_close(struct encoding *encoding);

bool encoding_is_utf16(struct span start);

/* Moves whole characters from *input to `output` until either runs out. */
bool encoding_convert(struct encoding *encoding, struct span *input, char *output, size_t capacity,
                      size_t *written, struct error *error);
