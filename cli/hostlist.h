/* Slurm's notation for hosts and their tasks. */
#pragma once

#include "common/base/array.h"

/* Adds the hosts of a list such as "gpu1,node[01-03,7]", in order. Spaces or line breaks may
 * stand for the outer commas. */
bool hostlist_expand(const char *list, struct strings *hosts, struct error *error);

/* Adds the numbers of a list such as "2(x3),1", in order. */
bool hostlist_expand_counts(const char *list, struct indexes *counts, struct error *error);
