/* Three stages, each reading from the one before: the file, gzip, the text encoding. A stage with
 * nothing to do reads straight into its caller's buffer. */
#include "trainer/data/source.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define ZLIB_CONST
#include <zlib.h>

#include "common/base/encoding.h"
#include "trainer/data/files.h"

enum {
    STAGE_BYTES = 64 << 10,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS
};

struct stage {
    struct span unread;
    char bytes[STAGE_BYTES];
};

struct source {
    const char *path;
    const struct patience *patience;
    int fd;
    uint64_t offset;
    struct stage raw;
    bool gzip;
    bool inside_member;
    z_stream inflater;
    struct stage plain;
    struct encoding encoding;
};

typedef bool reader(struct source *source, char *bytes, size_t capacity, size_t *length,
                    struct error *error);

static bool await_input(struct source *source, struct error *error)
{
    struct wait wait = wait_begin(source->patience);
    while (poll(&(struct pollfd){.fd = source->fd, .events = POLLIN}, 1, WAIT_CHECK_MS) <= 0) {
        char whom[PATH_MAX];
        text_format(whom, sizeof whom, "data from %s", files_display_name(source->path));
        if (!wait_continue(&wait, whom, error)) {
            return false;
        }
    }
    return true;
}

static bool read_file(struct source *source, char *bytes, size_t capacity, size_t *length,
                      struct error *error)
{
    ssize_t count;
    do {
        if (!patience_holds(source->patience, error) || !await_input(source, error)) {
            return false;
        }
        count = read(source->fd, bytes, capacity);
    } while (count < 0 && (errno == EINTR || errno == EAGAIN));
    if (count < 0) {
        return FAIL(error, STATUS_FAILED, "cannot read it: %s", strerror(errno));
    }
    *length = (size_t)count;
    source->offset += *length;
    return true;
}

/* Reads until `wanted` bytes are unread, or the input ends. */
static bool fill(struct source *source, struct stage *stage, reader *read, size_t wanted,
                 struct error *error)
{
    for (size_t added = 1; added > 0 && stage->unread.length < wanted;) {
        size_t kept = stage->unread.length;
        memmove(stage->bytes, stage->unread.bytes, kept);
        if (!read(source, stage->bytes + kept, STAGE_BYTES - kept, &added, error)) {
            return false;
        }
        stage->unread = (struct span){stage->bytes, kept + added};
    }
    return true;
}

static void consume(struct stage *stage, size_t count)
{
    stage->unread = (struct span){stage->unread.bytes + count, stage->unread.length - count};
}

static bool read_gzip(struct source *source, char *bytes, size_t capacity, size_t *length,
                      struct error *error)
{
    z_stream *inflater = &source->inflater;
    struct stage *raw = &source->raw;
    for (*length = 0; *length == 0;) {
        if (!fill(source, raw, read_file, 1, error)) {
            return false;
        }
        if (!source->inside_member && raw->unread.length == 0) {
            return true;
        }
        /* Archives may be joined end to end, and padded with zeros. */
        if (!source->inside_member && raw->unread.bytes[0] == '\0') {
            consume(raw, 1);
            continue;
        }
        inflater->next_in = (const Bytef *)raw->unread.bytes;
        inflater->avail_in = (uInt)raw->unread.length;
        inflater->next_out = (Bytef *)bytes;
        inflater->avail_out = (uInt)capacity;
        int result = inflate(inflater, Z_NO_FLUSH);
        if (result == Z_BUF_ERROR) {
            return FAIL(error, STATUS_INVALID, "the gzip archive is cut short");
        }
        if (result != Z_OK && result != Z_STREAM_END) {
            return FAIL(error, STATUS_INVALID, "the gzip archive is damaged (%s)",
                        inflater->msg ? inflater->msg : zError(result));
        }
        consume(raw, raw->unread.length - inflater->avail_in);
        *length = capacity - inflater->avail_out;
        source->inside_member = result == Z_OK;
        if (!source->inside_member) {
            inflateReset(inflater);
        }
    }
    return true;
}

static bool read_plain(struct source *source, char *bytes, size_t capacity, size_t *length,
                       struct error *error)
{
    if (source->gzip) {
        return read_gzip(source, bytes, capacity, length, error);
    }
    if (source->raw.unread.length == 0) {
        return read_file(source, bytes, capacity, length, error);
    }
    *length = MIN(capacity, source->raw.unread.length);
    memcpy(bytes, source->raw.unread.bytes, *length);
    consume(&source->raw, *length);
    return true;
}

bool source_read(struct source *source, char *text, size_t capacity, size_t *length,
                 struct error *error)
{
    struct stage *plain = &source->plain;
    if (!source->encoding.converts && plain->unread.length == 0) {
        return read_plain(source, text, capacity, length, error);
    }
    if (!fill(source, plain, read_plain, ENCODING_PROBE_BYTES, error) ||
        !encoding_convert(&source->encoding, &plain->unread, text, capacity, length, error)) {
        return false;
    }
    return *length > 0 || plain->unread.length == 0 ||
           FAIL(error, STATUS_INVALID, "the UTF-16 text ends in the middle of a character");
}

static bool starts_with(struct span bytes, const char *magic)
{
    return bytes.length >= strlen(magic) && memcmp(bytes.bytes, magic, strlen(magic)) == 0;
}

static bool refuse_other_containers(struct span start, struct error *error)
{
    static const char *const KINDS[][2] = {
        {"\x28\xb5\x2f\xfd", "zstd"}, {"BZh9", "bzip2"},   {"\xfd\x37zX", "xz"},
        {"PK\x03\x04", "zip"},        {"PAR1", "Parquet"},
    };
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        if (starts_with(start, KINDS[i][0])) {
            return FAIL(error, STATUS_INVALID, "it is a %s file; give plain or gzip text",
                        KINDS[i][1]);
        }
    }
    return true;
}

static bool open_stages(struct source *source, struct error *error)
{
    /* Without O_NONBLOCK, opening a named pipe would wait for its writer with no deadline. */
    source->fd = strcmp(source->path, STANDARD_INPUT) == 0
                     ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                     : open(source->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (source->fd < 0) {
        return FAIL(error, STATUS_INVALID, "cannot open it: %s", strerror(errno));
    }
    if (!fill(source, &source->raw, read_file, ENCODING_PROBE_BYTES, error)) {
        return false;
    }
    if (starts_with(source->raw.unread, "\x1f\x8b")) {
        source->gzip = inflateInit2(&source->inflater, GZIP_WINDOW_BITS) == Z_OK;
        if (!source->gzip) {
            return FAIL(error, STATUS_FAILED, "out of memory");
        }
    }
    return fill(source, &source->plain, read_plain, ENCODING_PROBE_BYTES, error) &&
           refuse_other_containers(source->plain.unread, error) &&
           encoding_init(&source->encoding, &source->plain.unread, error);
}

struct source *source_create(const char *path, const struct patience *patience, struct error *error)
{
    struct source *source = allocate(1, sizeof *source, error);
    if (!source) {
        return NULL;
    }
    source->path = path;
    source->patience = patience;
    source->raw.unread.bytes = source->raw.bytes;
    source->plain.unread.bytes = source->plain.bytes;
    if (!open_stages(source, error)) {
        source_destroy(source);
        return NULL;
    }
    return source;
}

void source_destroy(struct source *source)
{
    if (!source) {
        return;
    }
    if (source->gzip) {
        inflateEnd(&source->inflater);
    }
    if (source->fd >= 0) {
        close(source->fd);
    }
    encoding_close(&source->encoding);
    free(source);
}

uint64_t source_offset(const struct source *source)
{
    return source->offset - source->raw.unread.length;
}
