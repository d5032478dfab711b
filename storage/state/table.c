#include "storage/state/table.h"

#include "storage/keys.h"

/* A row without records marks the edge of a stretch that is known. The one with the empty key is always there. */
struct row {
    struct key key;
    struct row *previous, *next;
    RB_ENTRY(row) node;
    struct cells cells;
    uint32_t counted_bytes; /* of those, in the table's */
    uint32_t generation;    /* in which it, or the gap after it, last changed */
    bool gap_known;         /* there is no row between this one and the next in the tree */
    bool stored, dirty, used, in_transaction;
    bool assumed;  /* made in this transaction, with nothing known of what the storage has */
    bool unlinked; /* deleted in this transaction, and kept only for its undoing */
    TAILQ_ENTRY(row) dirty_link;
};

/* A queue is read in order, by which time its records have left the processor's cache. */
enum { PREFETCH_BYTES = 160 };
enum { FINGER_STEPS = 2, ISLANDS_PER_LOAD = 256 };

struct undo {
    struct row *row;
    const struct cell *cell;
    unsigned slot;
    bool first; /* of this transaction's changes to the row */
};

static int row_compare(const struct row *a, const struct row *b)
{
    return key_compare(&a->key, &b->key);
}

TREE_GENERATE(row_tree, row, node, row_compare)

static struct row **finger_of(struct table *table, const struct key *key)
{
    uint8_t kind = (uint8_t)key_word(key, 0);
    return &table->fingers[(kind + (kind >= KIND_LOCAL) * TABLE_FINGERS / 2) % TABLE_FINGERS];
}

/* A finger points at a row of its own kinds or at none, so that a row that goes knows which to move. */
static struct row *if_same_kind(struct row *row, const struct key *key)
{
    return row != NULL && row->key.bytes[0] == key->bytes[0] ? row : NULL;
}

/* Queues are worked at their ends, so the row wanted is nearly always beside the last one of its kind. */
static struct row *find_near(struct row *row, const struct key *key, bool *exact)
{
    if (row == NULL)
        return NULL;
    int order = key_compare(key, &row->key);
    for (int step = 0; order < 0; step++) {
        if (step == FINGER_STEPS)
            return NULL;
        row = row->previous;
        order = key_compare(key, &row->key);
        if (order > 0)
            return row;
    }
    for (int step = 0; order > 0; step++) {
        order = row->next != NULL ? key_compare(key, &row->next->key) : -1;
        if (order < 0)
            return row;
        if (step == FINGER_STEPS)
            return NULL;
        row = row->next;
    }
    *exact = true;
    return row;
}

static struct row *find_in_tree(struct table *table, const struct key *key, bool *exact)
{
    struct row *floor = NULL;
    for (struct row *row = RB_ROOT(&table->rows); row != NULL && !*exact;) {
        int order = key_compare(key, &row->key);
        if (order >= 0)
            floor = row;
        *exact = order == 0;
        row = order < 0 ? RB_LEFT(row, node) : RB_RIGHT(row, node);
    }
    CHECK(floor != NULL);
    return floor;
}

static struct row *search(struct table *table, const struct key *key, bool *exact)
{
    struct row **finger = finger_of(table, key);
    *exact = false;
    struct row *floor = find_near(*finger, key, exact);
    if (floor == NULL)
        floor = find_in_tree(table, key, exact);
    *finger = if_same_kind(floor, key) != NULL ? floor : if_same_kind(floor->next, key);
    floor->used = true;
    return floor;
}

/* The last row at or before the key. */
KEY_INLINE struct row *find_floor(struct table *table, const struct key *key, bool *exact)
{
    struct row *row = *finger_of(table, key);
    if (row == NULL || key_compare(key, &row->key) != 0)
        return search(table, key, exact);
    *exact = row->used = true;
    return row;
}

/* Of two neighbours, one has a free place for a child on the side of the other. */
static void link_after(struct table *table, struct row *previous, struct row *row)
{
    row->previous = previous;
    row->next = previous->next;
    previous->next = row;
    if (row->next != NULL)
        row->next->previous = row;
    struct row *parent = RB_RIGHT(previous, node) == NULL ? previous : row->next;
    CHECK(parent != NULL);
    RB_SET(row, parent, node);
    *(parent == previous ? &RB_RIGHT(parent, node) : &RB_LEFT(parent, node)) = row;
    row_tree_RB_INSERT_COLOR(&table->rows, row);
    *finger_of(table, &row->key) = row;
}

static void unlink_row(struct table *table, struct row *row)
{
    struct row **finger = finger_of(table, &row->key), *next = if_same_kind(row->next, &row->key);
    if (*finger == row)
        *finger = next != NULL ? next : if_same_kind(row->previous, &row->key);
    row->previous->next = row->next;
    if (row->next != NULL)
        row->next->previous = row->previous;
    RB_REMOVE(row_tree, &table->rows, row);
}

static void recount(struct table *table, struct row *row)
{
    table->bytes = table->bytes - row->counted_bytes + row->cells.held_bytes;
    row->counted_bytes = row->cells.held_bytes;
}

static struct row *new_row(struct table *table, const struct key *key, uint32_t generation, bool gap_known)
{
    struct row *row = memory_allocate(sizeof *row);
    *row = (struct row){.key = *key, .generation = generation, .gap_known = gap_known, .used = true};
    table->bytes += sizeof *row;
    return row;
}

/* Splits the gap after `previous`. */
static struct row *insert_after(struct table *table, struct row *previous, const struct key *key)
{
    struct row *row = new_row(table, key, previous->generation, previous->gap_known);
    link_after(table, previous, row);
    return row;
}

static void free_row(struct table *table, struct row *row)
{
    table->bytes -= sizeof *row + row->counted_bytes;
    cells_free(&row->cells);
    free(row);
}

static void remove_row(struct table *table, struct row *row)
{
    unlink_row(table, row);
    free_row(table, row);
}

/* An edge with known gaps on both sides says nothing. */
static bool is_idle(const struct row *row)
{
    return row->cells.present == 0 && row->gap_known && row->previous != NULL && row->previous->gap_known;
}

static void remove_if_idle(struct table *table, struct row *row)
{
    if (!is_idle(row))
        return;
    row->previous->generation = MAX(row->previous->generation, row->generation);
    remove_row(table, row);
}

static void set_dirty(struct table *table, struct row *row, bool dirty)
{
    if (dirty && !row->dirty)
        TAILQ_INSERT_TAIL(&table->dirty, row, dirty_link);
    else if (!dirty && row->dirty)
        TAILQ_REMOVE(&table->dirty, row, dirty_link);
    row->dirty = dirty;
}

void table_init(struct table *table, bool empty)
{
    *table = (struct table){.generation = 1};
    TAILQ_INIT(&table->dirty);
    RB_INSERT(row_tree, &table->rows, new_row(table, &(struct key){0}, 0, empty));
}

void table_free(struct table *table)
{
    for (struct row *row = RB_MIN(row_tree, &table->rows), *next; row != NULL; row = next) {
        next = row->next;
        free_row(table, row);
    }
    buffer_free(&table->deleted);
    buffer_free(&table->undo);
}

static enum lookup miss(struct table *table, const struct key *key)
{
    table->missed = *key;
    return LOOKUP_MISS;
}

static enum lookup found(struct row *row, unsigned slot, struct bytes *value)
{
    row->used = true;
    *value = cell_bytes(cells_at(&row->cells, slot));
    __builtin_prefetch(value->data + PREFETCH_BYTES);
    return LOOKUP_FOUND;
}

enum lookup table_get(struct table *table, const struct key *key, struct bytes *value)
{
    bool exact;
    struct key wanted = row_key(key);
    struct row *row = find_floor(table, &wanted, &exact);
    if (exact && cells_have(&row->cells, row_slot(key)))
        return found(row, row_slot(key), value);
    return exact || row->gap_known ? LOOKUP_ABSENT : miss(table, &wanted);
}

enum lookup table_seek(struct table *table, struct key *key, const struct key *prefix, struct bytes *value)
{
    bool exact, is_whole = key->size > prefix->size;
    struct key wanted = is_whole ? row_key(key) : *key;
    struct row *row = find_floor(table, &wanted, &exact);
    uint64_t slots = exact ? row->cells.present & UINT64_MAX << (is_whole ? row_slot(key) : 0) : 0;
    for (; slots == 0; exact = true) {
        if (!row->gap_known)
            return miss(table, exact ? &row->key : &wanted);
        row = row->next;
        if (row == NULL || !bytes_start_with(key_bytes(&row->key), key_bytes(prefix)))
            return LOOKUP_ABSENT;
        slots = row->cells.present;
    }
    *key = row_member(&row->key, first_slot(slots));
    return found(row, first_slot(slots), value);
}

enum lookup table_set(struct table *table, const struct key *key, const struct bytes *value)
{
    bool exact;
    struct key wanted = row_key(key);
    unsigned slot = row_slot(key);
    struct row *row = find_floor(table, &wanted, &exact);
    if (!exact && !row->gap_known)
        return miss(table, &wanted);
    if (value == NULL && !(exact && (cells_have(&row->cells, slot) || row->assumed)))
        return LOOKUP_ABSENT;
    if (!exact)
        row = insert_after(table, row, &wanted);
    const struct cell *old = cells_swap(&row->cells, slot, value != NULL ? cells_add(&row->cells, *value) : NULL);
    *(struct undo *)buffer_extend(&table->undo, sizeof(struct undo)) =
        (struct undo){row, old, slot, !row->in_transaction};
    row->in_transaction = true;
    /* At once, or each seek from the head of a queue would walk over all that the transaction has taken from it. */
    if (is_idle(row)) {
        row->previous->generation = table->generation;
        row->unlinked = true;
        unlink_row(table, row);
    }
    return old != NULL ? LOOKUP_FOUND : LOOKUP_ABSENT;
}

void table_assume(struct table *table, const struct key *key)
{
    bool exact;
    struct key wanted = row_key(key);
    struct row *row = find_floor(table, &wanted, &exact);
    if (exact || row->gap_known)
        return;
    row = insert_after(table, row, &wanted);
    row->assumed = row->stored = true;
}

/* Newest first, so that a row's first change comes last and may remove it. */
static bool pop_undo(struct table *table, struct undo *undo)
{
    if (table->undo.size == 0)
        return false;
    table->undo.size -= sizeof *undo;
    memcpy(undo, table->undo.data + table->undo.size, sizeof *undo);
    undo->row->in_transaction = !undo->first;
    return true;
}

void table_commit(struct table *table)
{
    for (struct undo undo; pop_undo(table, &undo);) {
        struct row *row = undo.row;
        if (!undo.first)
            continue;
        row->generation = table->generation;
        row->assumed = false;
        if (!row->unlinked)
            cells_tidy(&row->cells);
        recount(table, row);
        set_dirty(table, row, row->cells.present != 0);
        if (row->cells.present == 0 && row->stored) {
            buffer_put(&table->deleted, bytes_of(&row->key, sizeof row->key));
            row->stored = false;
        }
        if (row->unlinked)
            free_row(table, row);
        else
            remove_if_idle(table, row);
    }
}

size_t table_mark(const struct table *table)
{
    return table->undo.size;
}

void table_undo(struct table *table, size_t mark)
{
    for (struct undo undo; table->undo.size > mark && pop_undo(table, &undo);) {
        bool exact;
        if (undo.row->unlinked)
            link_after(table, find_floor(table, &undo.row->key, &exact), undo.row);
        undo.row->unlinked = false;
        cells_swap(&undo.row->cells, undo.slot, undo.cell);
        recount(table, undo.row);
        if (undo.first && undo.row->assumed)
            remove_row(table, undo.row);
        else if (undo.first)
            remove_if_idle(table, undo.row);
    }
}

void table_rollback(struct table *table)
{
    table_undo(table, 0);
}

struct key table_miss_end(struct table *table)
{
    bool exact;
    struct key end = key_of((uint8_t)(table->missed.bytes[0] + 1));
    const struct row *next = find_floor(table, &table->missed, &exact)->next;
    for (size_t passed = 0; next != NULL && !next->gap_known && passed < ISLANDS_PER_LOAD; passed++)
        next = next->next;
    return next != NULL && key_compare(&next->key, &end) < 0 ? next->key : end;
}

static struct row *ensure_edge(struct table *table, const struct key *key)
{
    bool exact;
    struct row *row = find_floor(table, key, &exact);
    return exact ? row : insert_after(table, row, key);
}

/* Moves on to the last row at or before the key, and marks the gaps on the way as known. */
static struct row *pass_known(struct row *row, const struct key *key)
{
    for (; row->next != NULL && key_compare(&row->next->key, key) <= 0; row = row->next)
        row->gap_known = true;
    return row;
}

static struct row *insert_known(struct table *table, struct row *previous, const struct key *key)
{
    struct row *row = insert_after(table, previous, key);
    previous->gap_known = true;
    return row;
}

void table_fill(struct table *table, const struct key *from, const struct key *end, struct bytes rows)
{
    bool had_first;
    find_floor(table, from, &had_first);
    struct row *first = ensure_edge(table, from), *last = first;
    for (struct reader reader = reader_of(rows); reader_has_more(&reader);) {
        struct key key = key_from_bytes(reader_sized(&reader));
        struct bytes stored = reader_sized(&reader);
        last = pass_known(last, &key);
        if (key_compare(&key, &last->key) != 0)
            last = insert_known(table, last, &key);
        else if (last != first || had_first)
            continue; /* Memory has the newer word on it. */
        cells_read(&last->cells, stored);
        recount(table, last);
        last->stored = true;
    }
    if (end != NULL) {
        last = pass_known(last, end);
        if (key_compare(end, &last->key) != 0)
            last = insert_known(table, last, end);
    }
    for (struct row *row = first, *stop = last->next, *next; row != stop; row = next) {
        next = row->next;
        remove_if_idle(table, row);
    }
}

static int compare_keys(const void *a, const void *b)
{
    return key_compare(a, b);
}

static void flush_deletes(struct table *table, uint64_t store, struct storage_batch *batch)
{
    struct key *keys = (struct key *)table->deleted.data;
    size_t count = table->deleted.size / sizeof *keys;
    if (count > 0)
        qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++) {
        struct storage_key key = record_key(store, key_bytes(&keys[i]));
        batch_delete(batch, STORAGE_STATE, storage_key_bytes(&key));
    }
    buffer_free(&table->deleted);
}

static int compare_rows(const void *a, const void *b)
{
    return row_compare(*(struct row *const *)a, *(struct row *const *)b);
}

static void flush_rows(struct table *table, uint64_t store, struct storage_batch *batch)
{
    struct buffer list = {0}, encoded = {0};
    for (struct row *row; (row = TAILQ_FIRST(&table->dirty)) != NULL; set_dirty(table, row, false))
        buffer_put(&list, bytes_of((void *)&row, sizeof(struct row *)));
    struct row **rows = (struct row **)list.data;
    size_t count = list.size / sizeof(struct row *);
    if (count > 0)
        qsort((void *)rows, count, sizeof(struct row *), compare_rows);
    for (size_t i = 0; i < count; i++, encoded.size = 0) {
        struct storage_key key = record_key(store, key_bytes(&rows[i]->key));
        cells_write(&rows[i]->cells, &encoded);
        batch_put(batch, STORAGE_STATE, storage_key_bytes(&key), buffer_bytes(&encoded));
        rows[i]->stored = true;
    }
    buffer_free(&encoded);
    buffer_free(&list);
}

/* Deletes go first: a row may have been deleted and then made again. The storage takes keys much faster in order. */
void table_flush(struct table *table, uint64_t store, struct storage_batch *batch)
{
    flush_deletes(table, store, batch);
    flush_rows(table, store, batch);
    table->generation++;
}

void table_flushed(struct table *table)
{
    table->written_generation = table->generation - 1;
}

static void sweep(struct table *table, size_t bytes)
{
    struct row *previous = RB_MIN(row_tree, &table->rows);
    for (struct row *row = previous->next, *next; row != NULL && table->bytes > bytes; row = next) {
        next = row->next;
        /* Forgetting a row makes both its gaps unknown, so neither may hide a delete that is not written. */
        if (row->used || MAX(row->generation, previous->generation) > table->written_generation) {
            row->used = false;
            previous = row;
        } else {
            previous->gap_known = false;
            remove_row(table, row);
        }
    }
}

void table_shrink(struct table *table, size_t bytes)
{
    sweep(table, bytes);
    sweep(table, bytes);
    buffer_free(&table->undo);
}
