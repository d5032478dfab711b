/*     roster   version | count | (node | state: 1 | sized address | sized zone | replaces | removed at)... */
#include "broker/catalog/roster.h"

static void replace_text(char **text, struct bytes replacement)
{
    char *copy = bytes_to_text(replacement);
    free(*text);
    *text = copy;
}

void roster_describe(struct roster *roster, uint32_t node, struct bytes address, struct bytes zone)
{
    replace_text(&roster->nodes[node].address, address);
    replace_text(&roster->nodes[node].zone, zone);
}

void roster_free(struct roster *roster)
{
    for (uint32_t node = 1; node <= NODES_MAX; node++) {
        free(roster->nodes[node].address);
        free(roster->nodes[node].zone);
    }
    *roster = (struct roster){0};
}

bool roster_share_zone(const struct roster *roster, uint32_t a, uint32_t b)
{
    return roster->nodes[a].zone[0] != '\0' && strcmp(roster->nodes[a].zone, roster->nodes[b].zone) == 0;
}

uint64_t roster_in_state(const struct roster *roster, enum node_state state)
{
    uint64_t nodes = 0;
    for (uint32_t node = 1; node <= NODES_MAX; node++)
        nodes |= roster->nodes[node].state == state ? node_bit(node) : 0;
    return nodes;
}

void roster_write(struct buffer *buffer, const struct roster *roster)
{
    buffer_put_varint(buffer, roster->version);
    buffer_put_varint(buffer, (uint64_t)__builtin_popcountll(~roster_in_state(roster, NODE_UNKNOWN)));
    for (uint32_t id = 1; id <= NODES_MAX; id++) {
        const struct roster_node *node = &roster->nodes[id];
        if (node->state == NODE_UNKNOWN)
            continue;
        buffer_put_varint(buffer, id);
        buffer_put_u8(buffer, (uint8_t)node->state);
        buffer_put_sized(buffer, bytes_of_text(node->address));
        buffer_put_sized(buffer, bytes_of_text(node->zone));
        buffer_put_varint(buffer, node->replaces);
        buffer_put_varint(buffer, node->removed_ms);
    }
}

void roster_read(struct reader *reader, struct roster *roster)
{
    roster_free(roster);
    roster->version = reader_varint(reader);
    for (uint64_t count = reader_varint(reader); count > 0; count--) {
        uint32_t id = reader_varint32(reader);
        uint8_t state = reader_u8(reader);
        struct bytes address = reader_sized(reader), zone = reader_sized(reader);
        uint32_t replaces = reader_varint32(reader);
        if (reader->failed || id == 0 || id > NODES_MAX || state > NODE_REMOVED || replaces > NODES_MAX) {
            reader_fail(reader);
            return;
        }
        roster_describe(roster, id, address, zone);
        roster->nodes[id].state = state;
        roster->nodes[id].replaces = replaces;
        roster->nodes[id].removed_ms = reader_varint(reader);
    }
}

const char *node_state_name(enum node_state state)
{
    static const char *const names[] = {"unknown", "joining", "member", "leaving", "departing", "removed"};
    return names[state];
}

enum status zone_check(struct bytes zone, struct error *error)
{
    bool fits = zone.size <= ZONE_LENGTH_MAX;
    for (size_t i = 0; fits && i < zone.size; i++) {
        uint8_t letter = zone.data[i] | 0x20, character = zone.data[i];
        fits = (letter >= 'a' && letter <= 'z') || (character >= '0' && character <= '9') || character == '-' ||
               character == '_' || character == '.';
    }
    if (!fits)
        return error_set(error, RB_INVALID, "a zone's name has up to %d letters, digits, '-', '_' and '.'",
                         ZONE_LENGTH_MAX);
    return RB_OK;
}
