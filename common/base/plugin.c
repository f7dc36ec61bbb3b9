#include "common/base/plugin.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <unistd.h>

#include "common/base/text.h"

const void *plugin_load(const char *file, const char *symbol, const char *advice,
                        struct error *error)
{
    char self[PATH_MAX] = "";
    char path[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", self, sizeof self - 1);
    text_format(path, sizeof path, "%s/lib/sounder/%s", length > 0 ? dirname(dirname(self)) : ".",
                file);
    if (access(path, F_OK) != 0) {
        error_set(error, STATUS_INVALID, "there is no plug-in at %s; %s", path, advice);
        return NULL;
    }
    void *library = dlopen(path, RTLD_NOW);
    const void *found = library ? dlsym(library, symbol) : NULL;
    if (!found) {
        error_set(error, STATUS_INVALID, "the plug-in cannot be loaded: %s", dlerror());
    }
    return found;
}
