/* One spelling for text that Unicode can write in several ways. */
#pragma once

#include "common/base/text.h"

/* Writes UTF-8 text as a string in Unicode's composed form, and case-folded if asked. False if it
 * is not UTF-8, holds a zero byte or does not fit. */
bool text_normalize(struct span text, bool folds, char *string, size_t capacity);
