/* What a request's path names. */
#pragma once

#include "broker/admin/target.h"

struct atom_path {
    struct resource_path whole;
    enum target_kind kind;
    bool is_list;                    /* of the things of that kind */
    struct bytes names[LEVEL_COUNT]; /* borrowed from `whole`; the namespace's is empty */
};

/* RB_INVALID if it is too long or badly encoded. It checks no name. */
enum status atom_path_parse(struct bytes encoded, struct atom_path *path, struct error *error);
