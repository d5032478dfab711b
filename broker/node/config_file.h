/* A libconfuse file, as a flat list of what it assigns and on which line. It knows no key's meaning. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

struct config_key {
    const char *section; /* NULL at the top level. A section has a title, and may be repeated. */
    const char *name;
    bool list;
};

/* A list gives one for each of its elements. */
struct assignment {
    size_t key;  /* its index among those given to `config_file_read` */
    char *title; /* of its section, or NULL */
    char *value;
    int line;
};

struct assignments {
    struct assignment *list;
    size_t count;
};

/* An error starts with "PATH:LINE: ". Refuses an unknown key, and one that is given twice. After success, the caller
 * frees the assignments. */
enum status config_file_read(const char *path, const struct config_key *keys, size_t key_count,
                             struct assignments *assignments, struct error *error);
void assignments_free(struct assignments *assignments);

/* Writes a line that assigns exactly this text. */
void config_file_put(struct buffer *text, const char *key, const char *value);
