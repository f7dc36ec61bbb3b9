#include "trainer/data/format.h"

#include <string.h>

static const struct format *const FORMATS[] = {&FORMAT_CRITEO, &FORMAT_CTR};

const struct format *format_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
        if (strcmp(FORMATS[i]->name, name) == 0) {
            return FORMATS[i];
        }
    }
    return NULL;
}
