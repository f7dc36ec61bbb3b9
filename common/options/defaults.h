/* The defaults that follow from other options. The table describes each in its `derived` field. */
#pragma once

#include "common/options/given.h"

void defaults_derive(struct options *options);
