/* Growable arrays and checked allocation. A zeroed array is empty; its owner frees `items`.
 * Arrays never shrink, so code that reuses them stops allocating once they are large enough. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h> /* MIN, MAX */

#include "common/base/error.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define SWAP(type, a, b)    \
    do {                    \
        type swapped = (a); \
        (a) = (b);          \
        (b) = swapped;      \
    } while (0)

#define ARRAY_OF(type)   \
    {                    \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

struct chars ARRAY_OF(char);
struct floats ARRAY_OF(float);
struct doubles ARRAY_OF(double);
struct indexes ARRAY_OF(uint32_t);
struct keys ARRAY_OF(uint64_t);
struct strings ARRAY_OF(char *);

/* Makes room for `wanted` items, on a cache-line boundary, and keeps the first `count`. */
#define ARRAY_RESERVE(array, wanted, error)                                                   \
    ((wanted) <= (array)->capacity ||                                                         \
     array_grow(&(array)->items, &(array)->capacity, (array)->count, sizeof(*(array)->items), \
                wanted, error))

/* Sets `count`. New items are not initialised. */
#define ARRAY_RESIZE(array, wanted, error) \
    (ARRAY_RESERVE(array, wanted, error) && ((array)->count = (wanted), true))

#define ARRAY_PUSH(array, item, error)                  \
    (ARRAY_RESERVE(array, (array)->count + 1, error) && \
     ((array)->items[(array)->count++] = (item), true))

#define ARRAY_APPEND(array, source, added, error)                                         \
    (ARRAY_RESERVE(array, (array)->count + (added), error) &&                             \
     (array_copy((array)->items, (array)->count, source, added, sizeof(*(array)->items)), \
      (array)->count += (added), true))

bool array_grow(void *items_pointer, size_t *capacity, size_t count, size_t item_bytes,
                size_t wanted, struct error *error);
void array_copy(void *items, size_t at, const void *source, size_t count, size_t item_bytes);

/* Zeroed heap memory, for free(). */
void *allocate(size_t count, size_t item_bytes, struct error *error);

/* Appends a copy of `length` bytes, as a string that the list owns. */
bool strings_add(struct strings *list, const char *bytes, size_t length, struct error *error);
bool strings_format(struct strings *list, struct error *error, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Appends copies of `count` strings. */
bool strings_extend(struct strings *list, char *const *items, size_t count, struct error *error);
/* Appends the items between commas, trimmed, and passes over empty ones. */
bool strings_split(struct strings *list, const char *text, struct error *error);
void strings_close(struct strings *list);
