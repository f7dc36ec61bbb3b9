/* Which connections a server accepts, on all of its ports. */
#pragma once

/* Connections are closed at once while the process has about `count` descriptors open. Call it
 * before listening. Without it, only `ulimit -n` bounds them. */
void accept_limit_connections(int count);
