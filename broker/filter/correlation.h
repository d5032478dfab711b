/* Finds the correlation filters that a message satisfies, without looking at the others. */
#pragma once

#include "broker/filter/view.h"

struct correlation_index;

/* A filter's place in the index, for its owner to embed. */
struct correlation_entry {
    struct correlation_node *node;
    LIST_ENTRY(correlation_entry) link;
};

struct correlation_index *correlation_index_new(void);
/* Every entry must have been removed. */
void correlation_index_free(struct correlation_index *index);

/* The rule has passed `rule_check`, and is not kept. */
void correlation_add(struct correlation_index *index, struct correlation_entry *entry, const struct rule *rule);
void correlation_remove(struct correlation_index *index, struct correlation_entry *entry);

/* Calls `found` once for each filter that matches, in no order that may be relied on. Returns how many steps the
 * search took. */
size_t correlation_match(struct correlation_index *index, struct view *view,
                         void (*found)(void *context, struct correlation_entry *entry), void *context);
