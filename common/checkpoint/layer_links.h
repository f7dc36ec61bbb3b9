/* An incremental checkpoint has its older layers in its own folder, so that it needs no other. */
#pragma once

#include "common/checkpoint/checkpoint.h"

/* Gives `folder` every layer of `parent`, as hard links or, where there are none, as copies. */
bool layers_inherit(const struct checkpoint *parent, const char *folder, struct error *error);
