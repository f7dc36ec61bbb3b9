/* An LD_PRELOAD shim that keeps a peer's sockets on loopback.
 *
 * TensorFlow's servers listen on every interface, and Paddle's trainers on the address of the
 * host's name, whatever the cluster's addresses are. Neither has an option to change that. */
#include <arpa/inet.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    if (size >= sizeof(struct sockaddr_in) && address.__sockaddr__->sa_family == AF_INET) {
        struct sockaddr_in v4 = *address.__sockaddr_in__;
        v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        return (int)syscall(SYS_bind, fd, &v4, sizeof v4);
    }
    if (size >= sizeof(struct sockaddr_in6) && address.__sockaddr__->sa_family == AF_INET6) {
        struct sockaddr_in6 v6 = *address.__sockaddr_in6__;
        if (!IN6_IS_ADDR_LOOPBACK(&v6.sin6_addr))
            inet_pton(AF_INET6, "::ffff:127.0.0.1", &v6.sin6_addr);
        return (int)syscall(SYS_bind, fd, &v6, sizeof v6);
    }
    return (int)syscall(SYS_bind, fd, address.__sockaddr__, size);
}

/* So that the address which a process gives out as its own is the one that it listens on. */
int gethostname(char *name, size_t size)
{
    snprintf(name, size, "localhost");
    return 0;
}
