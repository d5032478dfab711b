/* Each distinct condition (a field or property, and its value) is kept once, in a hash table. A filter is a path of
 * conditions in a tree, and sits at the path's end. A message looks up each of its own values to learn which conditions
 * it meets, and then walks only the branches that those label. */
#include "broker/filter/correlation.h"

#include "base/containers.h"
#include <math.h>
#include <sodium.h>

#include "broker/filter/number.h"
#include "broker/filter/unicode.h"

struct condition {
    UT_hash_handle hh;
    size_t uses;                /* by nodes */
    uint64_t met_in;            /* the last search whose message met it */
    struct condition *next_met; /* in that search */
    uint8_t key[];
};

struct branch {
    struct correlation_node *parent;
    struct condition *condition;
};

struct correlation_node {
    UT_hash_handle hh;
    struct branch branch;
    LIST_HEAD(, correlation_entry) entries;
    LIST_HEAD(, correlation_node) children;
    size_t child_count;
    LIST_ENTRY(correlation_node) sibling;
    struct correlation_node *next_pending; /* in a search */
};

struct correlation_index {
    uint8_t hash_key[crypto_shorthash_KEYBYTES];
    struct condition *conditions;
    struct correlation_node *nodes; /* all but the root, by branch */
    struct correlation_node root;
    uint64_t searches;
    struct buffer key;
};

struct search {
    struct condition *met;
    size_t met_count;
    struct correlation_node *pending;
};

struct correlation_index *correlation_index_new(void)
{
    struct correlation_index *index = NEW(struct correlation_index);
    /* No result depends on the key, so replicas need not agree on it. */
    arc4random_buf(index->hash_key, sizeof index->hash_key);
    return index;
}

void correlation_index_free(struct correlation_index *index)
{
    CHECK(index->nodes == NULL && index->conditions == NULL);
    buffer_free(&index->key);
    free(index);
}

/* Equal values get the same form. Numbers are equal across types, because the JavaScript SDK sends a filter's 1 as a
 * double and a message's 1 as an integer. */
static struct value canonical(struct value value)
{
    if (value.type == VALUE_DECIMAL) {
        wide_int whole = decimal_round(value.decimal);
        if (decimal_compare(value.decimal, (struct decimal){whole, 0}) == 0)
            return value_of_integer(VALUE_LONG, whole);
    }
    if (value_is_integer(value.type))
        return value_of_integer(VALUE_LONG, value.integer);
    if (value_is_number(value.type)) {
        double real = number_to_real(value);
        bool is_whole = fabs(real) < 0x1p100 && real == trunc(real);
        return is_whole ? value_of_integer(VALUE_LONG, (wide_int)real) : value_of_real(VALUE_DOUBLE, real);
    }
    return value_is_time(value.type) ? value_of_integer(VALUE_DATE_TIME, value.integer) : value;
}

/*     field: 1 | sized folded name | type: 1 | value      A property's field is CORRELATION_FIELD_COUNT. */
static void put_key(struct buffer *out, size_t field, struct bytes name, struct value value)
{
    value = canonical(value);
    buffer_put_u8(out, (uint8_t)field);
    buffer_put_sized(out, name);
    buffer_put_u8(out, (uint8_t)value.type);
    if (value_has_bytes(value.type))
        buffer_put(out, value.bytes);
    else if (value.type == VALUE_DOUBLE)
        value_put_amqp(out, value);
    else if (value.type != VALUE_NULL)
        buffer_put(out, bytes_of(&value.integer, sizeof value.integer));
}

static unsigned hash_of(const struct correlation_index *index, struct bytes key)
{
    uint8_t hash[crypto_shorthash_BYTES];
    crypto_shorthash(hash, key.data, key.size, index->hash_key);
    return load_u32(hash);
}

static struct condition *find_condition(struct correlation_index *index, struct bytes key)
{
    struct condition *condition;
    unsigned hash = hash_of(index, key);
    HASH_FIND_BYHASHVALUE(hh, index->conditions, key.data, key.size, hash, condition);
    return condition;
}

static struct correlation_node *find_node(struct correlation_index *index, struct branch branch)
{
    struct correlation_node *node;
    unsigned hash = hash_of(index, bytes_of(&branch, sizeof branch));
    HASH_FIND_BYHASHVALUE(hh, index->nodes, &branch, sizeof branch, hash, node);
    return node;
}

static struct condition *ensure_condition(struct correlation_index *index, struct bytes key)
{
    struct condition *condition = find_condition(index, key);
    if (condition != NULL)
        return condition;
    condition = memory_zeroed(1, sizeof *condition + key.size);
    bytes_copy(condition->key, key);
    unsigned hash = hash_of(index, key);
    HASH_ADD_KEYPTR_BYHASHVALUE(hh, index->conditions, condition->key, key.size, hash, condition);
    return condition;
}

static struct correlation_node *ensure_node(struct correlation_index *index, struct branch branch)
{
    struct correlation_node *node = find_node(index, branch);
    if (node != NULL)
        return node;
    node = NEW(struct correlation_node);
    node->branch = branch;
    unsigned hash = hash_of(index, bytes_of(&branch, sizeof branch));
    HASH_ADD_BYHASHVALUE(hh, index->nodes, branch, sizeof branch, hash, node);
    LIST_INSERT_HEAD(&branch.parent->children, node, sibling);
    branch.parent->child_count++;
    branch.condition->uses++;
    return node;
}

static struct bytes keep_key(struct correlation_index *index, struct arena *arena, size_t field, struct bytes name,
                             struct value value)
{
    index->key.size = 0;
    put_key(&index->key, field, unicode_fold(arena, name), value);
    return arena_copy(arena, buffer_bytes(&index->key));
}

static int compare_keys(const void *left, const void *right)
{
    return bytes_compare(*(const struct bytes *)left, *(const struct bytes *)right);
}

void correlation_add(struct correlation_index *index, struct correlation_entry *entry, const struct rule *rule)
{
    struct arena arena = {0};
    struct amqp_value map = amqp_decode(rule->properties);
    struct bytes *keys = arena_allocate(&arena, (CORRELATION_FIELD_COUNT + map.count / 2) * sizeof *keys);
    size_t count = 0;
    for (size_t field = 0; field < CORRELATION_FIELD_COUNT; field++)
        if (rule->fields[field].size > 0)
            keys[count++] =
                keep_key(index, &arena, field, (struct bytes){0}, value_of_bytes(VALUE_STRING, rule->fields[field]));
    struct amqp_cursor cursor = amqp_elements(map);
    for (struct amqp_value name, value; amqp_next_pair(&cursor, &name, &value);)
        keys[count++] = keep_key(index, &arena, CORRELATION_FIELD_COUNT, name.bytes, value_of_amqp(value));

    /* In one order, so that filters with the same conditions share a path. */
    qsort(keys, count, sizeof *keys, compare_keys);
    entry->node = &index->root;
    for (size_t i = 0; i < count; i++)
        entry->node = ensure_node(index, (struct branch){entry->node, ensure_condition(index, keys[i])});
    LIST_INSERT_HEAD(&entry->node->entries, entry, link);
    arena_free(&arena);
}

static void release_condition(struct correlation_index *index, struct condition *condition)
{
    if (--condition->uses > 0)
        return;
    CHECK(index->conditions != NULL);
    HASH_DELETE(hh, index->conditions, condition);
    free(condition);
}

void correlation_remove(struct correlation_index *index, struct correlation_entry *entry)
{
    LIST_REMOVE(entry, link);
    struct correlation_node *node = entry->node;
    while (node != &index->root && LIST_EMPTY(&node->entries) && node->child_count == 0) {
        struct branch branch = node->branch;
        CHECK(index->nodes != NULL);
        HASH_DELETE(hh, index->nodes, node);
        LIST_REMOVE(node, sibling);
        free(node);
        release_condition(index, branch.condition);
        branch.parent->child_count--;
        node = branch.parent;
    }
}

static void offer(struct correlation_index *index, struct search *search, size_t field, struct bytes name,
                  struct value value)
{
    index->key.size = 0;
    put_key(&index->key, field, name, value);
    struct condition *condition = find_condition(index, buffer_bytes(&index->key));
    if (condition == NULL || condition->met_in == index->searches)
        return;
    condition->met_in = index->searches;
    condition->next_met = search->met;
    search->met = condition;
    search->met_count++;
}

static void find_met_conditions(struct correlation_index *index, struct search *search, struct view *view)
{
    for (size_t field = 0; field < CORRELATION_FIELD_COUNT; field++) {
        struct value value = view_system(view, (enum system_property)field);
        if (value.type != VALUE_NULL)
            offer(index, search, field, (struct bytes){0}, value);
    }
    size_t count;
    const struct view_property *properties = view_properties(view, &count);
    for (size_t i = 0; i < count; i++)
        offer(index, search, CORRELATION_FIELD_COUNT, properties[i].name.folded, view_property_value(&properties[i]));
}

static void add_pending(struct search *search, struct correlation_node *node)
{
    if (node == NULL)
        return;
    node->next_pending = search->pending;
    search->pending = node;
}

/* Goes through the node's children or the met conditions, whichever are fewer, and returns their number. */
static size_t follow_branches(struct correlation_index *index, struct search *search, struct correlation_node *node)
{
    if (node->child_count > search->met_count) {
        for (struct condition *condition = search->met; condition != NULL; condition = condition->next_met)
            add_pending(search, find_node(index, (struct branch){node, condition}));
        return search->met_count;
    }
    struct correlation_node *child;
    LIST_FOREACH (child, &node->children, sibling)
        if (child->branch.condition->met_in == index->searches)
            add_pending(search, child);
    return node->child_count;
}

size_t correlation_match(struct correlation_index *index, struct view *view,
                         void (*found)(void *context, struct correlation_entry *entry), void *context)
{
    if (index->nodes == NULL)
        return 0;
    index->searches++;
    struct search search = {0};
    find_met_conditions(index, &search, view);
    size_t steps = 0;
    for (add_pending(&search, &index->root); search.pending != NULL;) {
        struct correlation_node *node = search.pending;
        search.pending = node->next_pending;
        struct correlation_entry *entry;
        LIST_FOREACH (entry, &node->entries, link)
            found(context, entry);
        steps += follow_branches(index, &search, node);
    }
    return steps;
}
