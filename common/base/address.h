/* Network addresses as users write them: name:port, 10.0.0.1:port or [::1]:port. */
#pragma once

#include <sys/socket.h>

#include "common/base/text.h"

enum {
    HOST_BYTES = 256,
    ADDRESS_BYTES = HOST_BYTES + 8,
    RESOLVED_MAX = 16
};

struct address {
    char host[HOST_BYTES];
    uint16_t port;
};

bool address_parse(struct span text, struct address *address, struct error *error);

/* As opposed to an IPv4 or IPv6 address. */
bool address_host_is_name(const char *host);

/* One of the numeric addresses that a host stands for. */
struct resolved_address {
    struct sockaddr_storage socket_address;
    socklen_t length;
    char text[ADDRESS_BYTES];
    bool loopback;
    bool wildcard;
};

struct resolution {
    struct resolved_address items[RESOLVED_MAX];
    size_t count;
};

bool address_resolve(const char *text, struct resolution *resolution, struct error *error);

/* Tries to bind the address, and lets it go again. Returns 0 or the errno. */
int address_probe(const struct resolved_address *address);

/* Whether one of this host's interfaces has it, whatever the port. */
bool address_is_local(const struct resolved_address *address);

/* Picks a free loopback port, which no other process is handed while *socket_fd stays open. A
 * server may still listen on it, since the socket is bound with SO_REUSEADDR and never listens. */
bool address_reserve_port(int *socket_fd, uint16_t *port, struct error *error);

/* Returns a socket that is bound to it, or -1 with errno set. */
int address_bind(const struct resolved_address *address);

struct address_text {
    char text[ADDRESS_BYTES];
};

/* An IPv6 host gets its brackets. */
struct address_text address_format(struct span host, uint64_t port);

/* `text` has passed address_parse(). */
struct address_text address_shift_port(const char *text, uint64_t shift);
