/* Which connections a server accepts, on all of its ports. */
#pragma once

/* Connections are closed at once while the process has about `count` descriptors open, or half of
 * `ulimit -n`. Call it before listening. Without it, only `ulimit -n` bounds them. */
void accept_limit_connections(int count);

/* Lifts that limit from one listening socket, whose server has a limit of its own. */
void accept_exempt_listener(int fd);
