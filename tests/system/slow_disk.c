/* For LD_PRELOAD: making a checkpoint's folder never ends. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int mkdir(const char *path, mode_t mode)
{
    while (strstr(path, "partial-")) {
        pause();
    }
    return mkdirat(AT_FDCWD, path, mode);
}
