#include "common/base/address.h"

#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_host(struct span host, bool bracketed)
{
    for (size_t i = 0; i < host.length; i++) {
        char c = host.bytes[i];
        if (!isalnum((unsigned char)c) && !strchr(bracketed ? ":.%-_" : ".-_", c)) {
            return false;
        }
    }
    return host.length > 0 && host.length < HOST_BYTES;
}

bool address_parse(struct span text, struct address *address, struct error *error)
{
    const char *colon = memrchr(text.bytes, ':', text.length);
    struct span host = {text.bytes, colon ? (size_t)(colon - text.bytes) : 0};
    bool bracketed = host.length >= 2 && host.bytes[0] == '[' && host.bytes[host.length - 1] == ']';
    if (bracketed) {
        host = (struct span){host.bytes + 1, host.length - 2};
    }
    if (!colon || !is_host(host, bracketed)) {
        return FAIL(error, STATUS_INVALID, "%s is not HOST:PORT (an IPv6 address is [::1]:PORT)",
                    span_quote(text).text);
    }
    struct span digits = {colon + 1, (size_t)(text.bytes + text.length - colon - 1)};
    uint64_t port;
    if (!span_to_unsigned(digits, &port) || port < 1 || port > UINT16_MAX) {
        return FAIL(error, STATUS_INVALID, "the port of %s is not from 1 to 65535",
                    span_quote(text).text);
    }
    text_format(address->host, sizeof address->host, "%.*s", (int)host.length, host.bytes);
    address->port = (uint16_t)port;
    return true;
}

static struct resolved_address describe(const struct addrinfo *found, uint16_t port)
{
    struct resolved_address address = {.length = found->ai_addrlen};
    memcpy(&address.socket_address, found->ai_addr, found->ai_addrlen);
    char host[HOST_BYTES] = "";
    getnameinfo(found->ai_addr, found->ai_addrlen, host, sizeof host, NULL, 0, NI_NUMERICHOST);
    bool ipv6 = found->ai_family == AF_INET6;
    text_format(address.text, sizeof address.text, ipv6 ? "[%s]:%u" : "%s:%u", host, port);
    address.loopback = strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0 ||
                       strncmp(host, "::ffff:127.", 11) == 0;
    address.wildcard = strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0;
    return address;
}

static void add_once(struct resolution *resolution, const struct resolved_address *address)
{
    for (size_t i = 0; i < resolution->count; i++) {
        if (strcmp(resolution->items[i].text, address->text) == 0) {
            return;
        }
    }
    if (resolution->count < RESOLVED_MAX) {
        resolution->items[resolution->count++] = *address;
    }
}

bool address_resolve(const char *text, struct resolution *resolution, struct error *error)
{
    struct address address;
    TRY(address_parse(span_of(text), &address, error));
    char port[8];
    text_format(port, sizeof port, "%u", address.port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    int failure = getaddrinfo(address.host, port, &hints, &found);
    if (failure) {
        return FAIL(error, STATUS_FAILED, "cannot resolve %s: %s", address.host,
                    gai_strerror(failure));
    }
    resolution->count = 0;
    for (const struct addrinfo *each = found; each; each = each->ai_next) {
        struct resolved_address resolved = describe(each, address.port);
        add_once(resolution, &resolved);
    }
    freeaddrinfo(found);
    return true;
}

/* Returns the socket, or -1 with errno set. */
static int bound_socket(const struct sockaddr *address, socklen_t length)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int on = 1;
    if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
                    bind(fd, address, length) != 0)) {
        int cause = errno;
        close(fd);
        errno = cause;
        return -1;
    }
    return fd;
}

int address_probe(const struct resolved_address *address)
{
    int fd = address_bind(address);
    if (fd < 0) {
        return errno;
    }
    close(fd);
    return 0;
}

bool address_is_local(const struct resolved_address *address)
{
    struct resolved_address any_port = *address;
    if (any_port.socket_address.ss_family == AF_INET6) {
        ((struct sockaddr_in6 *)&any_port.socket_address)->sin6_port = 0;
    } else {
        ((struct sockaddr_in *)&any_port.socket_address)->sin_port = 0;
    }
    return address_probe(&any_port) == 0;
}

bool address_reserve_port(int *socket_fd, uint16_t *port, struct error *error)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    *socket_fd = bound_socket((struct sockaddr *)&address, length);
    if (*socket_fd < 0 || getsockname(*socket_fd, (struct sockaddr *)&address, &length) != 0) {
        return FAIL(error, STATUS_FAILED, "cannot find a free port on 127.0.0.1: %s",
                    strerror(errno));
    }
    *port = ntohs(address.sin_port);
    return true;
}

int address_bind(const struct resolved_address *address)
{
    return bound_socket((const struct sockaddr *)&address->socket_address, address->length);
}

struct address_text address_format(struct span host, uint64_t port)
{
    struct address_text out;
    bool bare_ipv6 = memchr(host.bytes, ':', host.length) && host.bytes[0] != '[';
    text_format(out.text, sizeof out.text, bare_ipv6 ? "[%.*s]:%ju" : "%.*s:%ju", (int)host.length,
                host.bytes, (uintmax_t)port);
    return out;
}

struct address_text address_shift_port(const char *text, uint64_t shift)
{
    const char *colon = strrchr(text, ':');
    return address_format((struct span){text, (size_t)(colon - text)},
                          strtoull(colon + 1, NULL, 10) + shift);
}

bool address_host_is_name(const char *host)
{
    return host[strspn(host, "0123456789.")] && !strchr(host, ':');
}
