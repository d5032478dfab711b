/* uthash's hash tables and BSD's red-black trees. Include them through this file.
 *
 * clang's analyzer follows their macros without knowing their invariants, and reports faults on paths that cannot be
 * taken. So it is shown each operation as a call that it cannot see into, and still checks all the code around. */
#pragma once

#include <bsd/sys/tree.h>
#include <uthash.h>

#ifndef __clang_analyzer__

/* Defines a tree's functions for this file alone. */
#define TREE_GENERATE(name, type, field, compare)                                                                      \
    RB_GENERATE_INTERNAL(name, type, field, compare, __attribute__((unused)) static)

#else

#define TREE_GENERATE(name, type, field, compare)                                                                      \
    RB_PROTOTYPE(name, type, field, compare)                                                                           \
    int (*const name##_compare)(const struct type *, const struct type *) = compare;

void *opaque_hash_find(const void *head, const void *key, size_t key_size);
void *opaque_hash_change(void *head, void *item, size_t key_size);

#undef HASH_FIND
#undef HASH_ADD_KEYPTR
#undef HASH_DELETE
#define HASH_FIND(hh, head, key, key_size, found) ((found) = opaque_hash_find(head, key, key_size))
#define HASH_ADD_KEYPTR(hh, head, key, key_size, item) ((head) = opaque_hash_change(head, item, key_size))
#define HASH_DELETE(hh, head, item) ((head) = opaque_hash_change(head, item, 0))

#endif
