#include "common/base/unicode.h"

#include <ctype.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "common/base/array.h"

bool text_normalize(struct span text, bool folds, char *string, size_t capacity)
{
    utf8proc_uint8_t *mapped = NULL;
    if (!span_is_ascii(text)) {
        utf8proc_ssize_t length = utf8proc_map(
            (const utf8proc_uint8_t *)text.bytes, (utf8proc_ssize_t)text.length, &mapped,
            UTF8PROC_STABLE | UTF8PROC_COMPOSE | (folds ? UTF8PROC_CASEFOLD : 0));
        text = (struct span){(const char *)mapped, length < 0 ? SIZE_MAX : (size_t)length};
    }
    bool ok = text.length < capacity;
    for (size_t i = 0; ok && i < text.length; i++) {
        char byte = text.bytes[i];
        string[i] = (char)(folds && byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
        ok = byte != '\0';
    }
    string[ok ? text.length : 0] = '\0';
    free(mapped);
    return ok;
}
