#include "common/base/text_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/base/array.h"
#include "common/base/encoding.h"
#include "common/base/watch.h"

enum {
    READ_BYTES = 64 << 10
};

/* Ends every line in '\n', whether it ended in LF, CRLF or CR, and the text in a NUL. */
static void unify_line_ends(char *text, size_t length)
{
    char *out = text;
    for (size_t i = 0; i < length; i++) {
        if (text[i] != '\r') {
            *out++ = text[i];
        } else if (i + 1 == length || text[i + 1] != '\n') {
            *out++ = '\n';
        }
    }
    *out = '\0';
}

static bool decode(struct span raw, char *text, size_t capacity, struct error *error)
{
    struct encoding encoding;
    size_t length = 0;
    bool ok = encoding_init(&encoding, &raw, error) &&
              encoding_convert(&encoding, &raw, text, capacity - 1, &length, error);
    encoding_close(&encoding);
    if (ok && (raw.length > 0 || memchr(text, '\0', length))) {
        return FAIL(error, STATUS_INVALID, "it is not a text file");
    }
    unify_line_ends(text, length);
    return ok;
}

static bool read_bytes(const char *path, size_t bytes_max, struct chars *raw, struct error *error)
{
    FILE *stream = fopen(path, "rbe");
    if (!stream) {
        return FAIL(error, STATUS_INVALID, "%s", strerror(errno));
    }
    bool ok = true;
    while (ok && !feof(stream) && (ok = ARRAY_RESERVE(raw, raw->count + READ_BYTES, error))) {
        raw->count += fread(raw->items + raw->count, 1, READ_BYTES, stream);
        if (ferror(stream)) {
            ok = FAIL(error, STATUS_INVALID, "%s", strerror(errno));
        } else if (raw->count > bytes_max) {
            ok = FAIL(error, STATUS_TOO_LARGE, "the limit is %zu MiB", bytes_max >> 20);
        }
    }
    fclose(stream);
    return ok;
}

char *text_file_read(const char *path, size_t bytes_max, struct error *error)
{
    struct chars raw = {0};
    char *text = NULL;
    struct watch watch;
    watch_begin(&watch, WATCH_READ, path);
    bool ok = read_bytes(path, bytes_max, &raw, error);
    watch_end(&watch);
    if (ok) {
        size_t capacity = 2 * raw.count + 1;
        text = allocate(capacity, 1, error);
        if (text && !decode((struct span){raw.items, raw.count}, text, capacity, error)) {
            free(text);
            text = NULL;
        }
    }
    free(raw.items);
    return text;
}
