#pragma once

#include <jansson.h>

/* The summary of sounder evaluate, as lines on standard output. */
void evaluate_print(json_t *summary);
