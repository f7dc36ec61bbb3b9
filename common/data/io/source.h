/* A file's text as UTF-8: through --pipe-command, and then decompressed and decoded as its first
 * bytes call for. */
#pragma once

#include <string.h>

#include "common/base/clock.h"
#include "common/base/text.h"

#define STANDARD_INPUT "-"
#define UNSIZED UINT64_MAX

/* Whether it is a URL, such as s3://bucket/part-0. */
static inline bool files_is_remote(const char *path)
{
    size_t scheme = strspn(path, "abcdefghijklmnopqrstuvwxyz0123456789+");
    return scheme > 0 && strncmp(path + scheme, "://", 3) == 0;
}

static inline const char *files_display_name(const char *path)
{
    return strcmp(path, STANDARD_INPUT) == 0 ? "standard input" : path;
}

struct source;

/* `command` may be NULL. `deadline` bounds each wait for a pipe. All three outlive the source.
 * Unless `size` is UNSIZED, exactly that much of the file is read. Errors name the file. */
struct source *source_create(const char *path, const char *command, uint64_t size,
                             const struct deadline *deadline, struct error *error);
void source_destroy(struct source *source);

/* Reads up to `capacity` bytes, which is at least 4. *length is 0 only at the true end: a cut
 * archive is an error. */
bool source_read(struct source *source, char *text, size_t capacity, size_t *length,
                 struct error *error);

/* Whether a file that starts so is its own text: neither compressed nor UTF-16. */
bool source_is_plain(struct span start);

/* For such a file: from now on its text is only its bytes from `begin` to `end`. */
bool source_narrow(struct source *source, uint64_t begin, uint64_t end, struct error *error);

/* Whether it is such a file, on a disk and with no converter. */
bool source_can_seek(const struct source *source);
/* Goes on from that byte of its text. */
bool source_seek(struct source *source, uint64_t byte, struct error *error);

/* Where its text begins in the file: after any byte-order mark, or where it was narrowed to. */
uint64_t source_text_start(const struct source *source);

/* How many of the file's own bytes have been used. */
uint64_t source_offset(const struct source *source);

/* Before the first read: gives the whole lines in the first `bytes`, which will be read again.
 * Unless it `fills` them, a pipe that falls silent gives those that it has. *head is valid until
 * the next call. */
bool source_peek(struct source *source, size_t bytes, bool fills, struct span *head,
                 struct error *error);

/* For a source that passes to another reader. */
void source_set_deadline(struct source *source, const struct deadline *deadline);

/* For messages. It lasts as long as the path. */
const char *source_name(const struct source *source);
