#include "common/data/bad_lines.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/text.h"
#include "common/base/watch.h"

enum {
    LOGGED_MAX = 10,
    SHARE_OF_MIN = 100000
};

bool bad_limit_parse(struct bad_limit *limit, const char *text, struct error *error)
{
    struct span number = span_trim(span_of(text));
    bool is_share = number.length > 0 && number.bytes[number.length - 1] == '%';
    number = span_trim((struct span){number.bytes, number.length - is_share});
    double value = 0;
    bool in_range =
        span_to_double(number, &value) && value >= 0 && value <= (is_share ? 100 : 1e18);
    if (!in_range || (!is_share && value != (double)(uint64_t)value)) {
        return FAIL(error, STATUS_INVALID,
                    "--max-bad-lines: %s is neither a count nor a share such as 0.1%%",
                    span_quote(span_of(text)).text);
    }
    *limit = is_share && value > 0 ? (struct bad_limit){text, UINT64_MAX, value / 100}
                                   : (struct bad_limit){text, (uint64_t)value, 1};
    return true;
}

bool bad_limit_check(const struct bad_limit *limit, uint64_t bad_lines, uint64_t examples,
                     bool at_end, struct error *error)
{
    double lines = (double)MAX(examples + bad_lines, at_end ? 0 : SHARE_OF_MIN);
    bool within = limit->count == UINT64_MAX
                      ? (double)bad_lines <= limit->share * lines * (1 + 1e-12)
                      : bad_lines <= limit->count;
    if (!within) {
        return FAIL(error, STATUS_INVALID, "%" PRIu64 " bad lines are more than --max-bad-lines %s",
                    bad_lines, limit->text);
    }
    return true;
}

/* One write, so that the lines of trainers that share the file do not mix. */
static bool save(const char *path, const struct chars *text, struct error *error)
{
    struct watch watch;
    watch_begin(&watch, WATCH_WRITE, path);
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    bool ok = fd >= 0 && write(fd, text->items, text->count) == (ssize_t)text->count;
    if (!ok) {
        error_set(error, STATUS_FAILED, "cannot write %s: %s", path, strerror(errno));
    }
    if (fd >= 0) {
        close(fd);
    }
    watch_end(&watch);
    return ok;
}

bool bad_lines_take(struct bad_lines *bad_lines, const struct batch *batch, struct error *error)
{
    uint64_t added = bad_lines_in(batch);
    uint64_t examples = atomic_fetch_add(&bad_lines->examples, batch->examples) + batch->examples;
    if (added == 0) {
        return true;
    }
    uint64_t before = atomic_fetch_add(&bad_lines->count, added);
    if (bad_lines->path) {
        TRY(save(bad_lines->path, &batch->bad_text, error));
    }
    if (!bad_limit_check(&bad_lines->limit, before + added, examples, false, error)) {
        return FAIL_WITHIN(error, "%s", batch->first_fault.message);
    }
    if (before < LOGGED_MAX) {
        log_warning("skipped %s%s", batch->first_fault.message, added > 1 ? "; and more" : "");
    }
    return true;
}
