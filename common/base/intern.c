#include "common/base/intern.h"

#include <pthread.h>
#include <string.h>

#include "common/base/array.h"

const char *intern(const char *string)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct strings kept;
    if (!string || !*string) {
        return NULL;
    }
    pthread_mutex_lock(&lock);
    size_t i = 0;
    while (i < kept.count && strcmp(kept.items[i], string) != 0) {
        i++;
    }
    struct error ignored;
    bool found = i < kept.count || strings_add(&kept, string, strlen(string), &ignored);
    const char *copy = found ? kept.items[i] : NULL;
    pthread_mutex_unlock(&lock);
    return copy;
}
