#include "broker/model/amendments.h"

struct amendment {
    struct bytes name;
    struct bytes value;
    size_t place;
};

void amendment_put_field(struct buffer *amendments, enum amended_field field, struct bytes value)
{
    const uint8_t name[] = {AMENDMENT_FIELD_MARK, (uint8_t)field};
    amendment_put(amendments, bytes_of(name, sizeof name), value);
}

struct bytes amendments_get_field(struct bytes amendments, enum amended_field field)
{
    struct bytes found = {0};
    struct reader reader = reader_of(amendments);
    for (struct bytes name, value; amendment_next(&reader, &name, &value);)
        if (amendment_field(name) == field)
            found = value;
    return found;
}

static void collect(struct buffer *list, struct bytes amendments)
{
    struct reader reader = reader_of(amendments);
    for (struct amendment next; amendment_next(&reader, &next.name, &next.value);) {
        next.place = list->size;
        buffer_put(list, bytes_of(&next, sizeof next));
    }
}

static int compare_places(const void *left, const void *right)
{
    const struct amendment *a = left, *b = right;
    return (a->place > b->place) - (a->place < b->place);
}

static int compare_names(const void *left, const void *right)
{
    int order = bytes_compare(((const struct amendment *)left)->name, ((const struct amendment *)right)->name);
    return order != 0 ? order : compare_places(left, right);
}

void amendments_merge(struct buffer *out, struct bytes earlier, struct bytes later)
{
    struct buffer list = {0};
    collect(&list, earlier);
    collect(&list, later);
    if (list.data == NULL)
        return;

    /* By sorting, since clients choose the names and there may be thousands. */
    struct amendment *all = (void *)list.data;
    size_t count = list.size / sizeof *all, kept = 0;
    qsort(all, count, sizeof *all, compare_names);
    for (size_t i = 0; i < count; i++)
        if (i + 1 == count || !bytes_equal(all[i].name, all[i + 1].name))
            all[kept++] = all[i];
    qsort(all, kept, sizeof *all, compare_places);
    for (size_t i = 0; i < kept; i++)
        amendment_put(out, all[i].name, all[i].value);
    buffer_free(&list);
}
