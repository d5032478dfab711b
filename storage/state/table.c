#include "storage/state/table.h"

#include "storage/keys.h"

/* A record without a value marks the edge of a stretch that is known. The one with the empty key is always there. */
struct record {
    struct key key;
    struct record *previous, *next;
    RB_ENTRY(record) node;
    uint8_t *value;
    uint32_t value_size;
    uint32_t generation; /* in which it, or the gap after it, last changed */
    bool gap_known;      /* there is no record between this one and the next in the tree */
    bool stored, dirty, used, in_transaction;
    bool assumed;  /* made in this transaction, with nothing known of what the storage has */
    bool unlinked; /* deleted in this transaction, and kept only for its undoing */
    TAILQ_ENTRY(record) dirty_link;
};

enum { FINGER_STEPS = 2, ISLANDS_PER_LOAD = 256 };

struct undo {
    struct record *record;
    uint8_t *value;
    uint32_t value_size;
    bool first; /* of this transaction's changes to the record */
};

static int record_compare(const struct record *a, const struct record *b)
{
    return key_compare(&a->key, &b->key);
}

TREE_GENERATE(record_tree, record, node, record_compare)

static struct record **finger_of(struct table *table, const struct key *key)
{
    uint8_t kind = key->bytes[0];
    return &table->fingers[(kind + (kind >= KIND_LOCAL) * TABLE_FINGERS / 2) % TABLE_FINGERS];
}

/* A finger points at a record of its own kinds or at none, so that a record that goes knows which to move. */
static struct record *if_same_kind(struct record *record, const struct key *key)
{
    return record != NULL && record->key.bytes[0] == key->bytes[0] ? record : NULL;
}

/* Queues are worked at their ends, so the record wanted is nearly always beside the last one of its kind. */
static struct record *find_near(struct record *record, const struct key *key, bool *exact)
{
    if (record == NULL)
        return NULL;
    int order = key_compare(key, &record->key);
    for (int step = 0; order < 0; step++) {
        if (step == FINGER_STEPS)
            return NULL;
        record = record->previous;
        order = key_compare(key, &record->key);
        if (order > 0)
            return record;
    }
    for (int step = 0; order > 0; step++) {
        order = record->next != NULL ? key_compare(key, &record->next->key) : -1;
        if (order < 0)
            return record;
        if (step == FINGER_STEPS)
            return NULL;
        record = record->next;
    }
    *exact = true;
    return record;
}

static struct record *find_in_tree(struct table *table, const struct key *key, bool *exact)
{
    struct record *floor = NULL;
    for (struct record *record = RB_ROOT(&table->records); record != NULL && !*exact;) {
        int order = key_compare(key, &record->key);
        if (order >= 0)
            floor = record;
        *exact = order == 0;
        record = order < 0 ? RB_LEFT(record, node) : RB_RIGHT(record, node);
    }
    CHECK(floor != NULL);
    return floor;
}

/* The last record at or before the key. */
static struct record *find_floor(struct table *table, const struct key *key, bool *exact)
{
    struct record **finger = finger_of(table, key);
    *exact = false;
    struct record *floor = find_near(*finger, key, exact);
    if (floor == NULL)
        floor = find_in_tree(table, key, exact);
    *finger = if_same_kind(floor, key) != NULL ? floor : if_same_kind(floor->next, key);
    floor->used = true;
    return floor;
}

/* Of two neighbours, one has a free place for a child on the side of the other. */
static void link_after(struct table *table, struct record *previous, struct record *record)
{
    record->previous = previous;
    record->next = previous->next;
    previous->next = record;
    if (record->next != NULL)
        record->next->previous = record;
    struct record *parent = RB_RIGHT(previous, node) == NULL ? previous : record->next;
    CHECK(parent != NULL);
    RB_SET(record, parent, node);
    *(parent == previous ? &RB_RIGHT(parent, node) : &RB_LEFT(parent, node)) = record;
    record_tree_RB_INSERT_COLOR(&table->records, record);
    *finger_of(table, &record->key) = record;
}

static void unlink_record(struct table *table, struct record *record)
{
    struct record **finger = finger_of(table, &record->key), *next = if_same_kind(record->next, &record->key);
    if (*finger == record)
        *finger = next != NULL ? next : if_same_kind(record->previous, &record->key);
    record->previous->next = record->next;
    if (record->next != NULL)
        record->next->previous = record->previous;
    RB_REMOVE(record_tree, &table->records, record);
}

static struct record *new_record(struct table *table, const struct key *key, uint32_t generation, bool gap_known)
{
    struct record *record = memory_allocate(sizeof *record);
    *record = (struct record){.key = *key, .generation = generation, .gap_known = gap_known, .used = true};
    table->bytes += sizeof *record;
    return record;
}

/* Splits the gap after `previous`. */
static struct record *insert_after(struct table *table, struct record *previous, const struct key *key)
{
    struct record *record = new_record(table, key, previous->generation, previous->gap_known);
    link_after(table, previous, record);
    return record;
}

static void free_record(struct table *table, struct record *record)
{
    table->bytes -= sizeof *record + record->value_size;
    free(record->value);
    free(record);
}

static void remove_record(struct table *table, struct record *record)
{
    unlink_record(table, record);
    free_record(table, record);
}

/* An edge with known gaps on both sides says nothing. */
static bool is_idle(const struct record *record)
{
    return record->value == NULL && record->gap_known && record->previous != NULL && record->previous->gap_known;
}

static void remove_if_idle(struct table *table, struct record *record)
{
    if (!is_idle(record))
        return;
    record->previous->generation = MAX(record->previous->generation, record->generation);
    remove_record(table, record);
}

/* The caller disposes of the old value. */
static void replace_value(struct table *table, struct record *record, uint8_t *value, size_t size)
{
    table->bytes = table->bytes - record->value_size + size;
    record->value = value;
    record->value_size = (uint32_t)size;
}

static uint8_t *copy_value(struct bytes value)
{
    uint8_t *copy = memory_allocate(value.size);
    bytes_copy(copy, value);
    return copy;
}

static void set_dirty(struct table *table, struct record *record, bool dirty)
{
    if (dirty && !record->dirty)
        TAILQ_INSERT_TAIL(&table->dirty, record, dirty_link);
    else if (!dirty && record->dirty)
        TAILQ_REMOVE(&table->dirty, record, dirty_link);
    record->dirty = dirty;
}

void table_init(struct table *table, bool empty)
{
    *table = (struct table){.generation = 1};
    TAILQ_INIT(&table->dirty);
    RB_INSERT(record_tree, &table->records, new_record(table, &(struct key){0}, 0, empty));
}

void table_free(struct table *table)
{
    for (struct record *record = RB_MIN(record_tree, &table->records), *next; record != NULL; record = next) {
        next = record->next;
        free_record(table, record);
    }
    buffer_free(&table->deleted);
    buffer_free(&table->undo);
}

static enum lookup miss(struct table *table, const struct key *key)
{
    table->missed = *key;
    return LOOKUP_MISS;
}

static enum lookup found(struct record *record, struct bytes *value)
{
    record->used = true;
    *value = bytes_of(record->value, record->value_size);
    return LOOKUP_FOUND;
}

enum lookup table_get(struct table *table, const struct key *key, struct bytes *value)
{
    bool exact;
    struct record *record = find_floor(table, key, &exact);
    if (exact && record->value != NULL)
        return found(record, value);
    return exact || record->gap_known ? LOOKUP_ABSENT : miss(table, key);
}

enum lookup table_seek(struct table *table, struct key *key, const struct key *prefix, struct bytes *value)
{
    bool exact;
    struct record *record = find_floor(table, key, &exact);
    while (!exact || record->value == NULL) {
        if (!record->gap_known)
            return miss(table, exact ? &record->key : key);
        record = record->next;
        if (record == NULL || !bytes_start_with(key_bytes(&record->key), key_bytes(prefix)))
            return LOOKUP_ABSENT;
        exact = true;
    }
    *key = record->key;
    return found(record, value);
}

enum lookup table_set(struct table *table, const struct key *key, const struct bytes *value)
{
    bool exact;
    struct record *record = find_floor(table, key, &exact);
    if (!exact && !record->gap_known)
        return miss(table, key);
    bool existed = exact && record->value != NULL;
    if (!existed && value == NULL && !(exact && record->assumed))
        return LOOKUP_ABSENT;
    if (!exact)
        record = insert_after(table, record, key);

    struct undo undo = {record, record->value, record->value_size, !record->in_transaction};
    buffer_put(&table->undo, bytes_of(&undo, sizeof undo));
    record->in_transaction = true;
    replace_value(table, record, value != NULL ? copy_value(*value) : NULL, value != NULL ? value->size : 0);
    /* At once, or each seek from the head of a queue would walk over all that the transaction has taken from it. */
    if (is_idle(record)) {
        record->previous->generation = table->generation;
        record->unlinked = true;
        unlink_record(table, record);
    }
    return existed ? LOOKUP_FOUND : LOOKUP_ABSENT;
}

void table_assume(struct table *table, const struct key *key)
{
    bool exact;
    struct record *record = find_floor(table, key, &exact);
    if (exact || record->gap_known)
        return;
    record = insert_after(table, record, key);
    record->assumed = record->stored = true;
}

/* Newest first, so that a record's first change comes last and may remove it. */
static bool pop_undo(struct table *table, struct undo *undo)
{
    if (table->undo.size == 0)
        return false;
    table->undo.size -= sizeof *undo;
    memcpy(undo, table->undo.data + table->undo.size, sizeof *undo);
    undo->record->in_transaction = !undo->first;
    return true;
}

void table_commit(struct table *table)
{
    for (struct undo undo; pop_undo(table, &undo);) {
        struct record *record = undo.record;
        free(undo.value);
        if (!undo.first)
            continue;
        record->generation = table->generation;
        record->assumed = false;
        set_dirty(table, record, record->value != NULL);
        if (record->value == NULL && record->stored) {
            buffer_put_sized(&table->deleted, key_bytes(&record->key));
            record->stored = false;
        }
        if (record->unlinked)
            free_record(table, record);
        else
            remove_if_idle(table, record);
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
        if (undo.record->unlinked)
            link_after(table, find_floor(table, &undo.record->key, &exact), undo.record);
        undo.record->unlinked = false;
        free(undo.record->value);
        replace_value(table, undo.record, undo.value, undo.value_size);
        if (undo.first && undo.record->assumed)
            remove_record(table, undo.record);
        else if (undo.first)
            remove_if_idle(table, undo.record);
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
    const struct record *next = find_floor(table, &table->missed, &exact)->next;
    for (size_t passed = 0; next != NULL && !next->gap_known && passed < ISLANDS_PER_LOAD; passed++)
        next = next->next;
    return next != NULL && key_compare(&next->key, &end) < 0 ? next->key : end;
}

static struct record *ensure_edge(struct table *table, const struct key *key)
{
    bool exact;
    struct record *record = find_floor(table, key, &exact);
    return exact ? record : insert_after(table, record, key);
}

/* Moves on to the last record at or before the key, and marks the gaps on the way as known. */
static struct record *pass_known(struct record *record, const struct key *key)
{
    for (; record->next != NULL && key_compare(&record->next->key, key) <= 0; record = record->next)
        record->gap_known = true;
    return record;
}

static struct record *insert_known(struct table *table, struct record *previous, const struct key *key)
{
    struct record *record = insert_after(table, previous, key);
    previous->gap_known = true;
    return record;
}

void table_fill(struct table *table, const struct key *from, const struct key *end, struct bytes records)
{
    bool had_first;
    find_floor(table, from, &had_first);
    struct record *first = ensure_edge(table, from), *last = first;
    for (struct reader reader = reader_of(records); reader_has_more(&reader);) {
        struct key key = key_from_bytes(reader_sized(&reader));
        struct bytes value = reader_sized(&reader);
        last = pass_known(last, &key);
        if (key_compare(&key, &last->key) != 0)
            last = insert_known(table, last, &key);
        else if (last != first || had_first)
            continue; /* Memory has the newer word on it. */
        replace_value(table, last, copy_value(value), value.size);
        last->stored = true;
    }
    if (end != NULL) {
        last = pass_known(last, end);
        if (key_compare(end, &last->key) != 0)
            last = insert_known(table, last, end);
    }
    for (struct record *record = first, *stop = last->next, *next; record != stop; record = next) {
        next = record->next;
        remove_if_idle(table, record);
    }
}

void table_flush(struct table *table, uint64_t store, struct storage_batch *batch)
{
    /* Deletes go first: a key may have been deleted and then made again. */
    for (struct reader reader = reader_of(buffer_bytes(&table->deleted)); reader_has_more(&reader);) {
        struct storage_key key = record_key(store, reader_sized(&reader));
        batch_delete(batch, STORAGE_STATE, storage_key_bytes(&key));
    }
    buffer_free(&table->deleted);
    for (struct record *record; (record = TAILQ_FIRST(&table->dirty)) != NULL;) {
        struct storage_key key = record_key(store, key_bytes(&record->key));
        batch_put(batch, STORAGE_STATE, storage_key_bytes(&key), bytes_of(record->value, record->value_size));
        record->stored = true;
        set_dirty(table, record, false);
    }
    table->generation++;
}

void table_flushed(struct table *table)
{
    table->written_generation = table->generation - 1;
}

static void sweep(struct table *table, size_t bytes)
{
    struct record *previous = RB_MIN(record_tree, &table->records);
    for (struct record *record = previous->next, *next; record != NULL && table->bytes > bytes; record = next) {
        next = record->next;
        /* Forgetting a record makes both its gaps unknown, so neither may hide a delete that is not written. */
        if (record->used || MAX(record->generation, previous->generation) > table->written_generation) {
            record->used = false;
            previous = record;
        } else {
            previous->gap_known = false;
            remove_record(table, record);
        }
    }
}

void table_shrink(struct table *table, size_t bytes)
{
    sweep(table, bytes);
    sweep(table, bytes);
    buffer_free(&table->undo);
}
