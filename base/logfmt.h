/* The form of the log: `name=value` pairs on one line. A value that is not one plain word is quoted as in JSON, so
 * users' text stays readable, and can neither add a field nor start a line. */
#pragma once

#include "base/bytes.h"

/* Keeps the line NUL-terminated beyond its size. A value is cut at 1 KiB, and one that is empty is left out. */
void logfmt_put(struct buffer *line, const char *name, struct bytes value);

/* Writes the time, the level and the pairs to standard error, as one line. */
void logfmt_print(const char *level, const char *pairs);
