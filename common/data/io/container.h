/* What a file's first bytes show it to be. */
#pragma once

#include "common/base/text.h"

bool container_is_parquet(struct span start);

/* Whether it starts with a JSON object. */
bool container_is_json_lines(struct span start);

/* Fails, naming a converter, if it is of a kind that is not text. */
bool container_refuse(struct span start, struct error *error);
