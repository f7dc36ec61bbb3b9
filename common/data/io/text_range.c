#include "common/data/io/text_range.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "common/base/array.h"
#include "common/base/watch.h"

enum {
    BLOCK_BYTES = 16 << 10,
    COUNTED_BYTES_MAX = 1 << 30 /* more would hold the job up for the sake of a message */
};

/* A walk over a file's line ends. */
struct walk {
    char terminator;
    uint64_t at; /* it goes on until this reaches `end`, or `lines` reaches `most_lines` */
    uint64_t end;
    uint64_t lines;
    uint64_t most_lines;
};

static bool walk_open_file(struct walk *walk, int fd, struct error *error)
{
    char block[BLOCK_BYTES];
    while (walk->at < walk->end && walk->lines < walk->most_lines) {
        ssize_t count = pread(fd, block, MIN(sizeof block, walk->end - walk->at), (off_t)walk->at);
        if (count < 0 && errno == EINTR) {
            continue;
        }
        if (count < 0) {
            return FAIL(error, STATUS_FAILED, "cannot read it: %s", strerror(errno));
        }
        if (count == 0) {
            return FAIL(error, STATUS_REFUSED, "it has shrunk while it was being read");
        }
        watch_note_progress();
        const char *next = block;
        while (next < block + count && walk->lines < walk->most_lines) {
            const char *found = memchr(next, walk->terminator, (size_t)(block + count - next));
            walk->lines += found != NULL;
            next = found ? found + 1 : block + count;
        }
        walk->at += (uint64_t)(next - block);
    }
    return true;
}

static bool walk_file(struct walk *walk, const char *path, struct error *error)
{
    struct watch watch;
    watch_begin(&watch, WATCH_READ, path);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool ok = fd >= 0 ? walk_open_file(walk, fd, error)
                      : FAIL(error, STATUS_INVALID, "cannot open it: %s", strerror(errno));
    if (fd >= 0) {
        close(fd);
    }
    watch_end(&watch);
    return ok;
}

bool text_range_align(struct text_range *range, const char *path, uint64_t size, char terminator,
                      struct error *error)
{
    uint64_t *bounds[] = {&range->begin, &range->end};
    for (size_t i = 0; i < COUNT_OF(bounds); i++) {
        if (*bounds[i] > 0) {
            struct walk walk = {terminator, .at = *bounds[i] - 1, .end = size, .most_lines = 1};
            TRY(walk_file(&walk, path, error));
            *bounds[i] = walk.at;
        }
    }
    range->terminator = terminator;
    return true;
}

bool text_range_count_before(const struct text_range *range, const char *path, uint64_t bytes,
                             uint64_t *lines, struct error *error)
{
    struct walk walk = {range->terminator, .end = MIN(bytes, range->begin),
                        .most_lines = UINT64_MAX};
    TRY(walk_file(&walk, path, error));
    *lines = walk.lines;
    return true;
}

struct line_name line_name(const char *path, struct text_range *range, uint64_t line)
{
    uint64_t first = range ? atomic_load(&range->first_line) : 1;
    if (first == 0 && range->begin <= COUNTED_BYTES_MAX &&
        text_range_count_before(range, path, range->begin, &first, &(struct error){0})) {
        atomic_store(&range->first_line, ++first);
    }
    struct line_name name;
    if (first > 0) {
        text_format(name.text, sizeof name.text, "%s:%" PRIu64, path, first - 1 + line);
    } else {
        text_format(name.text, sizeof name.text, "%s: line %" PRIu64 " after byte %" PRIu64, path,
                    line, range->begin);
    }
    return name;
}
