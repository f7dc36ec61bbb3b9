#include "common/base/encoding.h"

#include <errno.h>
#include <string.h>

#include "common/base/array.h"

static bool take_mark(struct span *text, const char *mark)
{
    size_t length = strlen(mark);
    if (text->length < length || memcmp(text->bytes, mark, length) != 0) {
        return false;
    }
    *text = (struct span){text->bytes + length, text->length - length};
    return true;
}

/* Without a mark, UTF-16 shows as ASCII with a zero in every other byte. */
static bool has_zeros_at(struct span text, size_t parity)
{
    const char *bytes = text.bytes;
    return text.length >= ENCODING_PROBE_BYTES && !bytes[parity] && !bytes[parity + 2] &&
           bytes[1 - parity] && bytes[3 - parity];
}

/* Takes any byte-order mark off *start. NULL for UTF-8. */
static const char *detect(struct span *start)
{
    if (take_mark(start, "\xff\xfe") || has_zeros_at(*start, 1)) {
        return "UTF-16LE";
    }
    if (take_mark(start, "\xfe\xff") || has_zeros_at(*start, 0)) {
        return "UTF-16BE";
    }
    take_mark(start, "\xef\xbb\xbf");
    return NULL;
}

bool encoding_is_utf16(struct span start)
{
    return detect(&start) != NULL;
}

bool encoding_init(struct encoding *encoding, struct span *start, struct error *error)
{
    *encoding = (struct encoding){0};
    const char *name = detect(start);
    if (!name) {
        return true;
    }
    encoding->converter = iconv_open("UTF-8", name);
    encoding->converts = (intptr_t)encoding->converter != -1;
    if (!encoding->converts) {
        return FAIL(error, STATUS_INVALID, "this system cannot convert %s; save it as UTF-8", name);
    }
    return true;
}

void encoding_close(struct encoding *encoding)
{
    if (encoding->converts) {
        iconv_close(encoding->converter);
    }
    *encoding = (struct encoding){0};
}

bool encoding_convert(struct encoding *encoding, struct span *input, char *output, size_t capacity,
                      size_t *written, struct error *error)
{
    if (!encoding->converts) {
        *written = MIN(input->length, capacity);
        array_copy(output, 0, input->bytes, *written, 1);
        *input = (struct span){input->bytes + *written, input->length - *written};
        return true;
    }
    char *next = (char *)input->bytes;
    size_t room = capacity;
    size_t result = iconv(encoding->converter, &next, &input->length, &output, &room);
    input->bytes = next;
    *written = capacity - room;
    if (result == (size_t)-1 && errno == EILSEQ) {
        return FAIL(error, STATUS_INVALID, "it starts as UTF-16 text, but is not valid UTF-16");
    }
    return true;
}
