#include "common/data/io/container.h"

#include <string.h>

#include "common/base/array.h"

static bool has_at(struct span bytes, size_t offset, const char *magic)
{
    return bytes.length >= offset + strlen(magic) &&
           memcmp(bytes.bytes + offset, magic, strlen(magic)) == 0;
}

/* The second is an encrypted one. */
bool container_is_parquet(struct span start)
{
    return has_at(start, 0, "PAR1") || has_at(start, 0, "PARE\x15");
}

/* Takes the byte, and the white space before it, off *rest. */
static bool take(struct span *rest, char byte)
{
    struct span text = span_trim(*rest);
    TRY(text.length > 0 && text.bytes[0] == byte);
    *rest = (struct span){text.bytes + 1, text.length - 1};
    return true;
}

static struct span without_byte_order_mark(struct span start)
{
    return has_at(start, 0, "\xef\xbb\xbf") ? (struct span){start.bytes + 3, start.length - 3}
                                            : start;
}

bool container_is_json_lines(struct span start)
{
    start = without_byte_order_mark(start);
    return take(&start, '{') && (take(&start, '"') || take(&start, '}'));
}

bool container_refuse(struct span start, struct error *error)
{
    static const struct {
        size_t offset;
        const char *magic;
        const char *kind;
        const char *converter; /* or NULL */
    } KINDS[] = {
        {0, "BZh", "a bzip2", "bzcat"},
        {0, "\xfd\x37zX", "an xz", "xzcat"},
        {0, "\x04\x22\x4d\x18", "an lz4", "lz4cat"},
        {0, "PK\x03\x04", "a zip or Excel", "'unzip -p \"$1\"' (or save it as CSV)"},
        {0, "x\x9c", "a zlib", "'pigz -dz'"},
        {0, "x\xda", "a zlib", "'pigz -dz'"},
        {257, "ustar", "a tar", "'tar -xOf \"$1\"'"},
        {0, "Obj\x01", "an Avro", NULL},
        {0, "ORC\n", "an ORC", NULL},
        {0, "ARROW1", "an Arrow IPC (Feather)", NULL},
    };
    if (container_is_parquet(start)) {
        return FAIL(error, STATUS_INVALID,
                    "it is a Parquet file, which is read from its end; give it as a file on a "
                    "disk or a mount, with no archive, pipe or --pipe-command around it");
    }
    struct span rest = without_byte_order_mark(start);
    if (take(&rest, '[') && container_is_json_lines(rest)) {
        return FAIL(error, STATUS_INVALID,
                    "it is one JSON array, not JSON Lines; read it with --pipe-command \"jq -c "
                    "'.[]'\"");
    }
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        /* Text has no zero bytes, and a tar file's first name is padded with them. */
        if (has_at(start, KINDS[i].offset, KINDS[i].magic) &&
            (KINDS[i].offset == 0 || memchr(start.bytes, '\0', KINDS[i].offset))) {
            return FAIL(error, STATUS_INVALID, "it is %s file; %s%s", KINDS[i].kind,
                        KINDS[i].converter ? "read it with --pipe-command "
                                           : "write it as Parquet, or give a --pipe-command",
                        KINDS[i].converter ? KINDS[i].converter : "");
        }
    }
    return true;
}
