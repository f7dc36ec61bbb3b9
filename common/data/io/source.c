/* Three readers, each reading from the one before: the file, gzip or zstd, the text encoding. One
 * with nothing to do reads straight into its caller's buffer.
 *
 * The end is reported only once every archive is complete and any converter has exited with
 * success, so no examples are lost silently. Every wait for a pipe has the source's deadline.
 * A file on a disk always seems ready, so the calls on it are watched instead. */
#include "common/data/io/source.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include <sys/stat.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "common/base/array.h"
#include "common/base/encoding.h"
#include "common/base/watch.h"
#include "common/data/io/container.h"
#include "common/data/io/converter.h"
#include "common/data/io/gzip.h"

enum {
    BUFFER_BYTES = 64 << 10,
    PEEK_TIMEOUT_MS = 200,
};

struct read_buffer {
    struct span unread;
    char bytes[BUFFER_BYTES];
};

struct source {
    const char *path;
    const struct deadline *deadline;
    int fd;
    bool is_pipe;    /* the file itself is */
    uint64_t offset; /* from where it was narrowed, as is `size` */
    uint64_t size;
    uint64_t begin;      /* where it was narrowed */
    uint64_t mark_bytes; /* of a byte-order mark there, which is not part of the text */
    pid_t converter;
    struct read_buffer raw;
    struct gzip *gzip;
    ZSTD_DStream *zstd;
    bool inside_frame; /* of zstd */
    struct read_buffer plain;
    struct encoding encoding;

    struct chars peeked;
    size_t replayed;
    bool peeked_all;
};

typedef bool reader(struct source *source, char *bytes, size_t capacity, size_t *length,
                    struct error *error);

static bool await_input(struct source *source, struct error *error)
{
    struct wait wait = wait_begin(source->deadline);
    while (poll(&(struct pollfd){.fd = source->fd, .events = POLLIN}, 1, WAIT_CHECK_MS) <= 0) {
        char whom[PATH_MAX];
        text_format(whom, sizeof whom, "data from %s", files_display_name(source->path));
        TRY(wait_continue(&wait, whom, error));
    }
    return true;
}

static bool read_file(struct source *source, char *bytes, size_t capacity, size_t *length,
                      struct error *error)
{
    ssize_t count;
    do {
        TRY(deadline_check_abandoned(source->deadline, error));
        TRY(await_input(source, error));
        struct watch watch;
        watch_begin(&watch, WATCH_READ, source_name(source));
        count = read(source->fd, bytes, MIN(capacity, source->size - source->offset));
        watch_end(&watch);
    } while (count < 0 && (errno == EINTR || errno == EAGAIN));
    if (count < 0) {
        return FAIL(error, STATUS_FAILED, "cannot read it: %s", strerror(errno));
    }
    if (count == 0 && source->size != UNSIZED && source->offset < source->size) {
        return FAIL(error, STATUS_REFUSED, "it has shrunk while it was being read");
    }
    *length = (size_t)count;
    source->offset += *length;
    return count > 0 || converter_finish(&source->converter, source->deadline, error);
}

/* Reads until `wanted` bytes are unread, or the input ends. */
static bool fill(struct source *source, struct read_buffer *buffer, reader *read, size_t wanted,
                 struct error *error)
{
    for (size_t added = 1; added > 0 && buffer->unread.length < wanted;) {
        size_t kept = buffer->unread.length;
        memmove(buffer->bytes, buffer->unread.bytes, kept);
        TRY(read(source, buffer->bytes + kept, BUFFER_BYTES - kept, &added, error));
        buffer->unread = (struct span){buffer->bytes, kept + added};
    }
    return true;
}

static void consume(struct read_buffer *buffer, size_t count)
{
    buffer->unread = (struct span){buffer->unread.bytes + count, buffer->unread.length - count};
}

static bool read_gzip(struct source *source, char *bytes, size_t capacity, size_t *length,
                      struct error *error)
{
    struct read_buffer *raw = &source->raw;
    for (;;) {
        TRY(gzip_read(source->gzip, &raw->unread, bytes, capacity, length, error));
        if (*length > 0) {
            return true;
        }
        TRY(fill(source, raw, read_file, 1, error));
        if (raw->unread.length == 0) {
            return gzip_check_end(source->gzip, error);
        }
    }
}

static bool explain_zstd(size_t result, struct error *error)
{
    switch (ZSTD_getErrorCode(result)) {
    case ZSTD_error_frameParameter_windowTooLarge:
        return FAIL(error, STATUS_TOO_LARGE,
                    "the zstd archive's window is past the limit of 2 GiB");
    case ZSTD_error_memory_allocation:
        return FAIL(error, STATUS_FAILED, "out of memory for the zstd archive's window");
    case ZSTD_error_dictionary_wrong:
        return FAIL(error, STATUS_INVALID,
                    "the zstd archive is damaged, or needs a dictionary, as in --pipe-command "
                    "'zstd -dc -D DICTIONARY'");
    default:
        return FAIL(error, STATUS_INVALID, "the zstd archive is damaged (%s)",
                    ZSTD_getErrorName(result));
    }
}

static bool read_zstd(struct source *source, char *bytes, size_t capacity, size_t *length,
                      struct error *error)
{
    struct read_buffer *raw = &source->raw;
    ZSTD_outBuffer out = {bytes, capacity, 0};
    while (out.pos == 0) {
        TRY(fill(source, raw, read_file, 1, error));
        bool at_end = raw->unread.length == 0;
        if (at_end && !source->inside_frame) {
            break;
        }
        ZSTD_inBuffer in = {raw->unread.bytes, raw->unread.length, 0};
        size_t result = ZSTD_decompressStream(source->zstd, &out, &in);
        if (ZSTD_isError(result)) {
            return explain_zstd(result, error);
        }
        if (at_end && out.pos == 0 && result != 0) {
            return FAIL(error, STATUS_INVALID, "the zstd archive is cut short");
        }
        consume(raw, in.pos);
        source->inside_frame = result != 0;
    }
    *length = out.pos;
    return true;
}

static bool read_plain(struct source *source, char *bytes, size_t capacity, size_t *length,
                       struct error *error)
{
    if (source->gzip) {
        return read_gzip(source, bytes, capacity, length, error);
    }
    if (source->zstd) {
        return read_zstd(source, bytes, capacity, length, error);
    }
    if (source->raw.unread.length == 0) {
        return read_file(source, bytes, capacity, length, error);
    }
    *length = MIN(capacity, source->raw.unread.length);
    memcpy(bytes, source->raw.unread.bytes, *length);
    consume(&source->raw, *length);
    return true;
}

static bool read_text(struct source *source, char *text, size_t capacity, size_t *length,
                      struct error *error)
{
    struct read_buffer *plain = &source->plain;
    if (!source->encoding.converts && plain->unread.length == 0) {
        return read_plain(source, text, capacity, length, error);
    }
    TRY(fill(source, plain, read_plain, ENCODING_PROBE_BYTES, error));
    TRY(encoding_convert(&source->encoding, &plain->unread, text, capacity, length, error));
    if (*length == 0 && plain->unread.length != 0) {
        return FAIL(error, STATUS_INVALID, "the UTF-16 text ends in the middle of a character");
    }
    return true;
}

bool source_read(struct source *source, char *text, size_t capacity, size_t *length,
                 struct error *error)
{
    struct chars *peeked = &source->peeked;
    if (source->replayed == peeked->count) {
        *length = 0;
        return source->peeked_all || read_text(source, text, capacity, length, error);
    }
    *length = MIN(capacity, peeked->count - source->replayed);
    memcpy(text, peeked->items + source->replayed, *length);
    source->replayed += *length;
    return true;
}

/* The length of the whole lines in the first `bytes`. */
static size_t whole_lines(const struct chars *text, size_t bytes)
{
    size_t length = MIN(bytes, text->count);
    while (length > 0 && text->items[length - 1] != '\n' && text->items[length - 1] != '\r') {
        length--;
    }
    return length;
}

/* A converter's output is waited for, so that a file always has the same head. */
static bool has_fallen_silent(struct source *source)
{
    return source->is_pipe && source->raw.unread.length == 0 && source->plain.unread.length == 0 &&
           poll(&(struct pollfd){.fd = source->fd, .events = POLLIN}, 1, PEEK_TIMEOUT_MS) == 0 &&
           whole_lines(&source->peeked, SIZE_MAX) > 0;
}

bool source_peek(struct source *source, size_t bytes, bool fills, struct span *head,
                 struct error *error)
{
    struct chars *peeked = &source->peeked;
    assert(source->replayed == 0);
    while (!source->peeked_all && peeked->count < bytes && (fills || !has_fallen_silent(source))) {
        size_t added;
        if (!ARRAY_RESERVE(peeked, peeked->count + BUFFER_BYTES, error) ||
            !read_text(source, peeked->items + peeked->count, BUFFER_BYTES, &added, error)) {
            return FAIL_WITHIN(error, "%s", source_name(source));
        }
        peeked->count += added;
        source->peeked_all = added == 0;
    }
    bool all = source->peeked_all && peeked->count <= bytes;
    *head = (struct span){peeked->items, all ? peeked->count : whole_lines(peeked, bytes)};
    return true;
}

static bool starts_with(struct span bytes, const char *magic)
{
    return bytes.length >= strlen(magic) && memcmp(bytes.bytes, magic, strlen(magic)) == 0;
}

static bool open_file(struct source *source, const char *command, struct error *error)
{
    /* Without O_NONBLOCK, opening a named pipe would wait for its writer with no deadline. */
    const char *path = command && files_is_remote(source->path) ? "/dev/null" : source->path;
    struct watch watch;
    watch_begin(&watch, WATCH_ACCESS, source_name(source));
    source->fd = strcmp(path, STANDARD_INPUT) == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                   : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    bool opened = source->fd >= 0 && fstat(source->fd, &status) == 0;
    watch_end(&watch);
    if (!opened) {
        return FAIL(error, STATUS_INVALID, "cannot open it: %s", strerror(errno));
    }
    source->is_pipe = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode);
    if (command && source->is_pipe) {
        TRY(await_input(source, error));
    }
    return !command ||
           converter_start(&source->converter, command, source->path, &source->fd, error);
}

/* Parallel compressors start with a frame that is to be skipped. */
static bool is_zstd(struct span start)
{
    return starts_with(start, "\x28\xb5\x2f\xfd") ||
           (start.length >= 4 && (start.bytes[0] & 0xf0) == 0x50 &&
            memcmp(start.bytes + 1, "\x2a\x4d\x18", 3) == 0);
}

static bool is_gzip(struct span start)
{
    return starts_with(start, "\x1f\x8b");
}

bool source_is_plain(struct span start)
{
    return !is_gzip(start) && !is_zstd(start) && !encoding_is_utf16(start);
}

static bool detect_contents(struct source *source, struct error *error)
{
    TRY(fill(source, &source->raw, read_file, ENCODING_PROBE_BYTES, error));
    bool gzip = is_gzip(source->raw.unread);
    bool zstd = is_zstd(source->raw.unread);
    source->gzip = gzip ? gzip_create(error) : NULL;
    source->zstd = zstd ? ZSTD_createDStream() : NULL;
    if ((gzip && !source->gzip) || (zstd && !source->zstd)) {
        return FAIL(error, STATUS_FAILED, "out of memory");
    }
    if (zstd) {
        /* The library's own limit is 128 MiB, which `zstd --long=28` passes. */
        ZSTD_DCtx_setParameter(source->zstd, ZSTD_d_windowLogMax,
                               ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
    }
    TRY(fill(source, &source->plain, read_plain, ENCODING_PROBE_BYTES, error));
    TRY(container_refuse(source->plain.unread, error));
    size_t unread = source->plain.unread.length;
    TRY(encoding_init(&source->encoding, &source->plain.unread, error));
    source->mark_bytes = unread - source->plain.unread.length;
    return true;
}

struct source *source_create(const char *path, const char *command, uint64_t size,
                             const struct deadline *deadline, struct error *error)
{
    struct source *source = allocate(1, sizeof *source, error);
    if (!source) {
        return NULL;
    }
    source->path = path;
    source->size = size;
    source->deadline = deadline;
    source->raw.unread.bytes = source->raw.bytes;
    source->plain.unread.bytes = source->plain.bytes;
    if (!open_file(source, command, error) || !detect_contents(source, error)) {
        error_prefix(error, "%s", source_name(source));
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
    gzip_destroy(source->gzip);
    if (source->fd >= 0) {
        close(source->fd);
    }
    converter_close(source->converter);
    ZSTD_freeDStream(source->zstd);
    free(source->peeked.items);
    encoding_close(&source->encoding);
    free(source);
}

static bool is_decoded(const struct source *source)
{
    return source->gzip || source->zstd || source->encoding.converts;
}

bool source_narrow(struct source *source, uint64_t begin, uint64_t end, struct error *error)
{
    if (is_decoded(source)) {
        return FAIL(error, STATUS_REFUSED, "%s: it has other contents than when the job started",
                    source_name(source));
    }
    source->begin = begin;
    source->size = end - begin;
    source->mark_bytes = 0;
    return source_seek(source, 0, error);
}

bool source_can_seek(const struct source *source)
{
    return source->size != UNSIZED && !is_decoded(source);
}

uint64_t source_text_start(const struct source *source)
{
    return source->begin + source->mark_bytes;
}

bool source_seek(struct source *source, uint64_t byte, struct error *error)
{
    source->offset = MIN(source->mark_bytes + byte, source->size);
    if (lseek(source->fd, (off_t)(source->begin + source->offset), SEEK_SET) < 0) {
        return FAIL(error, STATUS_FAILED, "%s: cannot seek in it: %s", source_name(source),
                    strerror(errno));
    }
    source->raw.unread.length = source->plain.unread.length = 0;
    /* A trainer may have a range open for each of hundreds of slices. */
    free(source->peeked.items);
    source->peeked = (struct chars){0};
    source->replayed = 0;
    source->peeked_all = false;
    return true;
}

uint64_t source_offset(const struct source *source)
{
    uint64_t unread = source->peeked.count - source->replayed;
    uint64_t offset = source->offset - source->raw.unread.length;
    return unread ? offset * source->replayed / source->peeked.count : offset;
}

void source_set_deadline(struct source *source, const struct deadline *deadline)
{
    source->deadline = deadline;
}

const char *source_name(const struct source *source)
{
    return files_display_name(source->path);
}
