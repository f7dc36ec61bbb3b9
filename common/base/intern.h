/* Strings that last as long as the process, so that plain structs can hold and copy them. It is for
 * the few that a job has. */
#pragma once

/* Equal strings give the same pointer. NULL for NULL or "", or if memory has run out. Any thread
 * may call it. */
const char *intern(const char *string);
