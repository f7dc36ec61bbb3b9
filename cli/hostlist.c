#include "cli/hostlist.h"

#include <ctype.h>
#include <string.h>

#include "common/base/address.h"
#include "common/base/limits.h"

enum {
    HOSTS_MAX = SERVERS_MAX + TRAINERS_MAX
};

static bool unreadable(struct span text, struct error *error)
{
    return FAIL(error, STATUS_INVALID, "cannot read %s", span_quote(text).text);
}

/* `start` is the name so far, and `rest` may have more brackets. */
static bool expand(const char *start, struct span rest, struct strings *hosts, struct error *error)
{
    struct span plain;
    struct span ranges;
    struct span whole = rest;
    const char *bracket = memchr(rest.bytes, '[', rest.length);
    size_t name_bytes = strlen(start) + (bracket ? (size_t)(bracket - rest.bytes) : rest.length);
    if (hosts->count == HOSTS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "it names more than %d hosts", HOSTS_MAX);
    }
    if (name_bytes >= HOST_BYTES) {
        return FAIL(error, STATUS_TOO_LARGE, "a host's name is longer than %d bytes",
                    HOST_BYTES - 1);
    }
    if (!bracket) {
        return strings_format(hosts, error, "%s%.*s", start, (int)rest.length, rest.bytes);
    }
    if (!span_split(&rest, '[', &plain) || !span_split(&rest, ']', &ranges) || !rest.bytes) {
        return unreadable(whole, error);
    }
    for (struct span range, from; span_split(&ranges, ',', &range);) {
        uint64_t first;
        uint64_t last;
        if (!span_split(&range, '-', &from) || !span_to_unsigned(from, &first) ||
            !span_to_unsigned(range.bytes ? range : from, &last) || last < first) {
            return unreadable(whole, error);
        }
        for (uint64_t n = first; n <= last; n++) {
            char name[2 * HOST_BYTES];
            text_format(name, sizeof name, "%s%.*s%0*ju", start, (int)plain.length, plain.bytes,
                        (int)from.length, (uintmax_t)n);
            TRY(expand(name, rest, hosts, error));
        }
    }
    return true;
}

bool hostlist_expand(const char *list, struct strings *hosts, struct error *error)
{
    bool bracketed = false;
    for (const char *item = list, *c = list;; c++) {
        if (!*c || ((*c == ',' || isspace((unsigned char)*c)) && !bracketed)) {
            if (c > item && !expand("", (struct span){item, (size_t)(c - item)}, hosts, error)) {
                return false;
            }
            item = c + 1;
        }
        if (!*c) {
            return true;
        }
        bracketed = *c == '[' || (bracketed && *c != ']');
    }
}

bool hostlist_expand_counts(const char *list, struct indexes *counts, struct error *error)
{
    for (struct span rest = span_of(list), item, digits; span_split(&rest, ',', &item);) {
        uint64_t count = 0;
        uint64_t times = 1;
        bool readable = span_split(&item, '(', &digits) && span_to_unsigned(digits, &count);
        if (item.bytes) { /* "x3)" */
            readable &= item.length >= 3 &&
                        span_to_unsigned((struct span){item.bytes + 1, item.length - 2}, &times);
        }
        if (!readable) {
            return unreadable(span_of(list), error);
        }
        if (count > HOSTS_MAX || times > HOSTS_MAX - counts->count) {
            return FAIL(error, STATUS_TOO_LARGE, "it counts more than %d tasks", HOSTS_MAX);
        }
        while (times-- > 0) {
            TRY(ARRAY_PUSH(counts, (uint32_t)count, error));
        }
    }
    return true;
}
