/* For LD_PRELOAD: the host late.test has the address in the file $LATE_ADDRESS. While there is no
 * such file it has none, and each look-up says so on standard error. */
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                struct addrinfo **found)
{
    char address[64];
    if (host && strcmp(host, "late.test") == 0) {
        FILE *file = fopen(getenv("LATE_ADDRESS"), "re");
        host = file ? fgets(address, sizeof address, file) : NULL;
        if (file) {
            fclose(file);
        }
        if (!host) {
            fputs("late.test is unknown\n", stderr);
            return EAI_NONAME;
        }
    }
    __typeof__(&getaddrinfo) next =
        __extension__(__typeof__(&getaddrinfo)) dlsym(RTLD_NEXT, "getaddrinfo");
    return next(host, port, hints, found);
}
