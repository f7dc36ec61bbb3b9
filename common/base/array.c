#include "common/base/array.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/base/text.h"

enum {
    CACHE_LINE_BYTES = 64
};

static void out_of_memory(size_t count, size_t item_bytes, struct error *error)
{
    error_set(error, STATUS_FAILED, "out of memory: cannot allocate %.1f MiB",
              (double)count * (double)item_bytes / (1 << 20));
}

bool array_grow(void *items_pointer, size_t *capacity, size_t count, size_t item_bytes,
                size_t wanted, struct error *error)
{
    /* The margin spares arrays whose size wavers from batch to batch a second growth. */
    size_t grown = wanted + wanted / 2;
    size_t bytes;
    void *items;
    if (__builtin_mul_overflow(grown, item_bytes, &bytes) ||
        posix_memalign(&items, CACHE_LINE_BYTES, bytes) != 0) {
        out_of_memory(grown, item_bytes, error);
        return false;
    }
    void *old;
    memcpy(&old, items_pointer, sizeof old);
    array_copy(items, 0, old, count, item_bytes);
    free(old);
    memcpy(items_pointer, &items, sizeof items);
    *capacity = grown;
    return true;
}

void array_copy(void *items, size_t at, const void *source, size_t count, size_t item_bytes)
{
    if (count > 0) {
        memcpy((char *)items + at * item_bytes, source, count * item_bytes);
    }
}

void *allocate(size_t count, size_t item_bytes, struct error *error)
{
    void *memory = calloc(MAX(count, 1), item_bytes);
    if (!memory) {
        out_of_memory(count, item_bytes, error);
    }
    return memory;
}

bool strings_add(struct strings *list, const char *bytes, size_t length, struct error *error)
{
    char *copy = allocate(length + 1, 1, error);
    if (!copy || !ARRAY_PUSH(list, copy, error)) {
        free(copy);
        return false;
    }
    array_copy(copy, 0, bytes, length, 1);
    return true;
}

bool strings_format(struct strings *list, struct error *error, const char *format, ...)
{
    char *word;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&word, format, arguments);
    va_end(arguments);
    if (length < 0) {
        return FAIL(error, STATUS_FAILED, "out of memory");
    }
    bool ok = strings_add(list, word, (size_t)length, error);
    free(word);
    return ok;
}

bool strings_extend(struct strings *list, char *const *items, size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        TRY(strings_add(list, items[i], strlen(items[i]), error));
    }
    return true;
}

bool strings_split(struct strings *list, const char *text, struct error *error)
{
    for (struct span rest = span_of(text), item; span_split(&rest, ',', &item);) {
        item = span_trim(item);
        if (item.length > 0) {
            TRY(strings_add(list, item.bytes, item.length, error));
        }
    }
    return true;
}

void strings_close(struct strings *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i]);
    }
    free(list->items);
    *list = (struct strings){0};
}
