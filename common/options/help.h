/* COMMAND --help: a screen of examples and the main options. */
#pragma once

/* `command` is "trainer", "pserver" or the word after "sounder". `usage` follows the examples. */
void help_print(const char *command, const char *usage);
