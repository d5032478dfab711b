#include "broker/admin/atom/path.h"

/* A topic's name may have any number of segments, so a path is read from its end. */
static struct bytes take_last(struct bytes *path)
{
    const uint8_t *slash = path->size > 0 ? memrchr(path->data, '/', path->size) : NULL;
    struct bytes last = slash != NULL ? bytes_after(*path, (size_t)(slash - path->data) + 1) : *path;
    path->size -= last.size + (slash != NULL);
    return last;
}

static bool is(struct bytes text, const char *word)
{
    return bytes_equal_ignoring_case(text, bytes_of_text(word));
}

/* TOPIC/Subscriptions[/NAME[/Rules[/NAME]]], with `depth` segments after the topic's name. */
static bool parse_below_topic(struct atom_path *path, size_t depth)
{
    struct bytes rest = bytes_of_text(path->whole.text), segments[4] = {0};
    for (size_t i = depth; i > 0; i--)
        segments[i - 1] = take_last(&rest);
    if (rest.size == 0 || !is(segments[0], "Subscriptions") || (depth > 2 && !is(segments[2], "Rules")))
        return false;
    path->kind = depth > 2 ? TARGET_RULE : TARGET_SUBSCRIPTION;
    path->is_list = depth % 2 == 1;
    path->names[LEVEL_ENTITY] = rest;
    path->names[LEVEL_SUBSCRIPTION] = segments[1];
    path->names[LEVEL_RULE] = segments[3];
    return true;
}

enum status atom_path_parse(struct bytes encoded, struct atom_path *path, struct error *error)
{
    *path = (struct atom_path){.kind = TARGET_ENTITY};
    if (!resource_path_of_address(encoded, &path->whole))
        return error_set(error, RB_INVALID, "the path is badly escaped, or longer than %d bytes",
                         RESOURCE_PATH_BYTES_MAX);
    struct bytes whole = bytes_of_text(path->whole.text);
    if (is(whole, "$namespaceinfo")) {
        path->kind = TARGET_NAMESPACE;
        return RB_OK;
    }
    if (is(whole, "$Resources/Queues") || is(whole, "$Resources/Topics")) {
        path->kind = is(take_last(&whole), "Queues") ? TARGET_QUEUE : TARGET_TOPIC;
        path->is_list = true;
        return RB_OK;
    }
    for (size_t depth = 4; depth > 0; depth--)
        if (parse_below_topic(path, depth))
            return RB_OK;
    path->names[LEVEL_ENTITY] = whole;
    return RB_OK;
}
