#include "broker/backup/translation.h"

#include "broker/machine/standing.h"
#include "broker/partition/outbox.h"
#include "broker/partition/revival.h"

static uint32_t new_group(const struct translation *translation, uint32_t alias)
{
    return translation->new_group(translation->context, catalog_alias_group(translation->space, alias));
}

/* Version 0 keeps it dormant. Its secret stays, since sessions and message ids are stored under it. */
static void translate_configuration(const struct translation *translation, struct bytes old, struct buffer *value)
{
    struct configuration configuration = configuration_read(old);
    configuration.version = 0;
    configuration.group = new_group(translation, configuration.group);
    configuration_write(value, &configuration);
}

static void translate_policy(const struct translation *translation, struct bytes old, struct buffer *value)
{
    struct reader reader = reader_of(old);
    struct policy policy;
    policy_read(&reader, &policy);
    policy.sealed = false;
    policy.forward.entity = new_group(translation, policy.forward.entity);
    policy.forward_dead_letters.entity = new_group(translation, policy.forward_dead_letters.entity);
    policy_write(value, &policy);
}

/* An output is for a gateway that is gone, but it holds its body. So it becomes a lent hold, under a number that none
 * has, which the revival lets go of. */
static bool translate_output(struct export_item *item, struct buffer *value)
{
    uint64_t body = output_read(item->value).body, hold = UINT64_C(1) << 63 | (2 * key_number(&item->key) + 1);
    item->key = key_numbered(KIND_HOLD, key_owner(&item->key), hold);
    buffer_put_varint(value, body);
    return body != 0;
}

/* Likewise a command that was yet to be shipped, under a registration that there never was. */
static void translate_journal(struct export_item *item, struct buffer *value)
{
    buffer_put_varint(value, journal_item_read(item->value).body);
    item->key = key_numbered(KIND_HOLD, UINT32_MAX, 2 * key_number(&item->key) + 1);
}

/* It ends the record, and would mean something else in another pairing. */
static void drop_trail(struct export_item *item)
{
    struct reader reader = reader_of(item->value);
    struct outbox_item read;
    if (item->key.bytes[0] == KIND_OUTBOX)
        outbox_item_read(&reader, &read);
    else
        message_read(&reader, &read.message);
    item->value.size -= read.message.trail.size;
}

/* For a key that starts with a group. False if that is not restored. */
static bool translate_key(const struct translation *translation, struct key *key)
{
    uint32_t group = new_group(translation, key_owner(key));
    store_u32(key->bytes + 1, group);
    return group != 0;
}

/* False if the item is dropped. Its value changes if anything is written to `value`. */
static bool translate(struct translation *translation, struct export_item *item, struct buffer *value)
{
    switch (item->key.bytes[0]) {
    case KIND_REGISTRATION:
    case KIND_STANDING:
    case KIND_FORK:
    case KIND_SYPHONED:
    case KIND_CUT:
    case KIND_SWEEP: /* A purge must not go on in the copy that is restored to undo it. */
    case KIND_RULE:  /* The new catalog gives the rules, under new ids. */
        return false;
    case KIND_OUTPUT:
        return translate_output(item, value);
    case KIND_CONFIGURATION:
        translate_configuration(translation, item->value, value);
        return true;
    case KIND_POLICY:
        translate_policy(translation, item->value, value);
        return true;
    case KIND_JOURNAL:
        translate_journal(item, value);
        return true;
    case KIND_MESSAGE:
        drop_trail(item);
        return true;
    case KIND_OUTBOX:
        drop_trail(item);
        if (!translate_key(translation, &item->key))
            item->key = key_numbered(KIND_OUTBOX, ORPHANS_TARGET, ++translation->orphans);
        return true;
    case KIND_OUTBOX_STREAM:
        return key_owner(&item->key) == FIRST_NUMBER_STREAM || translate_key(translation, &item->key);
    case KIND_INBOX_STREAM:
    case KIND_INBOX_REFUSAL:
        return translate_key(translation, &item->key);
    default:
        return true;
    }
}

void translation_add(struct translation *translation, struct export_item item, struct buffer *items)
{
    struct buffer value = {0};
    bool is_kept = translate(translation, &item, &value);
    if (value.size > 0)
        item.value = buffer_bytes(&value);
    if (is_kept)
        export_item_write(items, &item);
    buffer_free(&value);
}
