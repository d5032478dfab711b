#include "broker/gateway/routes.h"

#include "broker/catalog/pairing.h"
#include "broker/model/envelope.h"

enum { NO_PARTITION = UINT8_MAX };

const struct entity *route_entity(struct gateway *gateway, struct address address, struct error *error)
{
    const struct entity *entity = catalog_entity(gateway_catalog(gateway), address.entity);
    if (entity == NULL || catalog_settings(entity, address.subscription) == NULL) {
        gateway_entity_gone(error);
        return NULL;
    }
    if (entity->space->pairing == NULL || entity->space->pairing->tail == TAIL_NONE)
        return entity;
    error_set(error, RB_BUSY,
              "This region is fenced, because the namespace was promoted in the other. It passes requests "
              "on again when it has become the secondary.");
    return NULL;
}

const struct entity *route_session(struct gateway *gateway, struct address address, struct bytes session,
                                   struct error *error)
{
    if (session.size <= SESSION_ID_BYTES_MAX)
        return route_entity(gateway, address, error);
    error_set(error, RB_INVALID, "a session id has at most %d bytes, not %zu", SESSION_ID_BYTES_MAX, session.size);
    return NULL;
}

static bool strip_suffix(struct bytes *path, const char *text)
{
    struct bytes suffix = bytes_of_text(text);
    if (path->size < suffix.size || !bytes_equal_ignoring_case(bytes_after(*path, path->size - suffix.size), suffix))
        return false;
    path->size -= suffix.size;
    return true;
}

static bool find_address(const struct name_space *space, struct bytes path, struct address *address)
{
    *address = (struct address){.subqueue = SUBQUEUE_MAIN};
    if (strip_suffix(&path, "/$DeadLetterQueue"))
        address->subqueue = strip_suffix(&path, "/$Transfer") ? SUBQUEUE_TRANSFER_DEAD_LETTER : SUBQUEUE_DEAD_LETTER;
    const struct entity *entity = catalog_find_messaging_entity(space, path);
    const uint8_t *slash = entity == NULL && path.size > 0 ? memrchr(path.data, '/', path.size) : NULL;
    if (slash != NULL) {
        struct bytes topic = bytes_of(path.data, (size_t)(slash - path.data)), name = bytes_after(path, topic.size + 1);
        entity = strip_suffix(&topic, "/Subscriptions") ? catalog_find_entity(space, topic) : NULL;
        const struct subscription *subscription = entity != NULL ? catalog_find_subscription(entity, name) : NULL;
        if (subscription == NULL)
            return false;
        address->subscription = subscription->number;
    }
    address->entity = entity != NULL ? entity->id : 0;
    return entity != NULL;
}

enum status gateway_resolve(struct gateway *gateway, uint64_t namespace_id, struct bytes path, struct address *address,
                            struct error *error)
{
    const struct name_space *space = catalog_namespace(gateway_catalog(gateway), namespace_id);
    if (space != NULL && find_address(space, path, address))
        return RB_OK;
    path.size = MIN(path.size, ERROR_TEXT_BYTES_MAX - 100); /* The SDKs look for the end of the sentence. */
    return error_set(error, RB_NOT_FOUND, "The messaging entity '%.*s' could not be found.", BYTES_FORMAT(path));
}

enum status gateway_check_use(struct gateway *gateway, struct address address, enum use use, struct error *error)
{
    const struct entity *entity = route_entity(gateway, address, error);
    if (entity == NULL)
        return error->code;
    return settings_check_use(catalog_settings(entity, address.subscription),
                              address.subscription != 0 ? ENTITY_SUBSCRIPTION : entity->kind, address.subqueue, use,
                              error);
}

enum status gateway_check_send(struct gateway *gateway, struct address address, const struct address *via,
                               struct error *error)
{
    enum status status = gateway_check_use(gateway, address, USE_SEND, error);
    return status == RB_DISABLED && via != NULL && via->entity != address.entity ? RB_OK : status;
}

uint32_t partition_full_node(const struct gateway *gateway, const struct partition_placement *partition)
{
    for (size_t i = 0; i < partition->members.count; i++)
        if (peers_is_full(gateway->peers, partition->members.list[i].node))
            return partition->members.list[i].node;
    return 0;
}

uint32_t partner_full_node(const struct gateway *gateway, uint32_t partner)
{
    uint32_t last = MIN(foreign_node(partner, NODES_MAX), gateway->peers->highest_foreign);
    for (uint32_t node = foreign_node(partner, 1); node <= last; node++)
        if (peers_is_full(gateway->peers, node))
            return node_at_home(node);
    return 0;
}

/* Which nodes hold the entity there is not known here, so any counts. */
static enum status check_disks_abroad(const struct gateway *gateway, const struct pairing *pairing, struct error *error)
{
    if (pairing == NULL || (pairing_is_primary(pairing) && !accord_ships(&pairing->accord)))
        return RB_OK;
    uint32_t node = partner_full_node(gateway, pairing->partner);
    if (node == 0)
        return RB_OK;
    return error_set(error, RB_QUOTA,
                     "the disk of node %" PRIu32 " in the other region is nearly full, so the namespace takes no "
                     "messages until it has room%s",
                     node, pairing_is_primary(pairing) ? ", or an operator runs `raftbus geo suspend`" : "");
}

static enum status check_disks(const struct gateway *gateway, const struct entity *entity, struct error *error)
{
    for (size_t i = 0; i < entity->partition_count; i++) {
        uint32_t node = partition_full_node(gateway, &entity->partitions[i]);
        if (node != 0)
            return error_set(error, RB_QUOTA,
                             "the disk of node %" PRIu32 " is nearly full, so the entity takes no messages until some "
                             "have been received",
                             node);
    }
    return check_disks_abroad(gateway, entity->space->pairing, error);
}

static enum status check_other_region(const struct gateway *gateway, const struct pairing *pairing, struct error *error)
{
    if (pairing == NULL || !pairing_stops_sends(pairing, peers_absent_ms(gateway->peers, pairing->partner)))
        return RB_OK;
    if (!pairing_is_primary(pairing))
        return error_set(error, RB_BUSY,
                         "The namespace's primary region cannot be reached. If it is lost, an operator can "
                         "run `raftbus geo promote --force`.");
    return error_set(error, RB_BUSY,
                     "The namespace's secondary region %s. Sends resume when it returns, or when an operator runs "
                     "`raftbus geo suspend`.",
                     pairing->accord.mode == GEO_SYNC ? "cannot be reached, and the mode is sync"
                                                      : "has been away for as long as the lag cap allows");
}

enum status gateway_check_disks(struct gateway *gateway, struct address address, struct error *error)
{
    const struct entity *entity = route_entity(gateway, address, error);
    return entity != NULL ? check_disks(gateway, entity, error) : error->code;
}

enum status gateway_check_storage(struct gateway *gateway, struct address address, struct error *error)
{
    const struct entity *entity = route_entity(gateway, address, error);
    if (entity == NULL || check_disks(gateway, entity, error) != RB_OK)
        return error->code;
    return meter_check_storage(meters_find(&gateway->meters, entity->namespace_id), error);
}

/* A majority of its replicas is reachable, and it is not known to be silent. */
static bool partition_is_up(struct gateway *gateway, const struct partition_placement *partition)
{
    size_t alive = 0;
    for (size_t i = 0; i < partition->members.count; i++)
        alive += peers_is_alive(gateway->peers, partition->members.list[i].node);
    const struct channel *channel = channel_find(gateway, partition->group);
    return 2 * alive > partition->members.count && (channel == NULL || !channel_is_stalled(channel));
}

static uint8_t next_partition(struct gateway *gateway, const struct entity *entity)
{
    struct channel *first = channel_to(gateway, entity->partitions[0].group);
    for (size_t tried = 0; tried < entity->partition_count; tried++) {
        first->next_keyless = (uint8_t)((first->next_keyless + 1U) % entity->partition_count);
        if (partition_is_up(gateway, &entity->partitions[first->next_keyless]))
            break;
    }
    return first->next_keyless;
}

static uint8_t keyless_partition(struct gateway *gateway, const struct entity *entity, const struct bulk *bulk)
{
    if (bulk != NULL && bulk_group(bulk) - entity->id < entity->partition_count)
        return (uint8_t)(bulk_group(bulk) - entity->id);
    return next_partition(gateway, entity);
}

static enum status route_by_key(const struct entity *entity, struct bytes encoded, uint8_t *partition,
                                struct error *error)
{
    struct envelope envelope = envelope_of(encoded, (struct bytes){0});
    if (envelope_check_sent(&envelope, &entity->settings, error) != RB_OK)
        return error->code;
    struct bytes key = envelope_key(&envelope, entity->settings.values[SETTING_DUPLICATE_DETECTION] != 0);
    *partition = key.size > 0 ? (uint8_t)key_partition(key, entity->partition_count) : NO_PARTITION;
    return RB_OK;
}

static enum status check_messages(uint64_t limit_kb, const struct incoming_message *messages, size_t count,
                                  struct error *error)
{
    uint64_t bytes = 0;
    if (count > BATCH_MESSAGES_MAX)
        return error_set(error, RB_TOO_LARGE, "a batch holds at most %d messages, not %zu", BATCH_MESSAGES_MAX, count);
    for (size_t i = 0; i < count; i++) {
        bytes += messages[i].encoded.size + bulk_size(messages[i].bulk);
        if (bulk_failure(messages[i].bulk) != NULL) {
            *error = *bulk_failure(messages[i].bulk);
            return error->code;
        }
    }
    if (count > 1 && limit_kb * KIB > BATCH_BYTES_MAX && bytes > BATCH_BYTES_MAX)
        return error_set(error, RB_TOO_LARGE, "a batch has at most %d bytes, not %" PRIu64, BATCH_BYTES_MAX, bytes);
    if (bytes > limit_kb * KIB)
        return error_set(error, RB_TOO_LARGE,
                         "%" PRIu64 " bytes were sent, and the entity takes at most %" PRIu64 " KB", bytes, limit_kb);
    return RB_OK;
}

enum status route_messages(struct gateway *gateway, struct address address, const struct incoming_message *messages,
                           size_t count, uint8_t *partitions, bool *mixed, struct error *error)
{
    const struct entity *entity = route_entity(gateway, address, error);
    if (entity == NULL || check_messages(entity_message_kb(entity), messages, count, error) != RB_OK ||
        check_disks(gateway, entity, error) != RB_OK ||
        check_other_region(gateway, entity->space->pairing, error) != RB_OK)
        return error->code;
    *mixed = false;
    memset(partitions, 0, MAX(count, 1));
    if (entity->partition_count == 1 && !entity->settings.values[SETTING_REQUIRES_SESSION])
        return RB_OK;

    uint8_t common = NO_PARTITION;
    for (size_t i = 0; i < count; i++) {
        if (route_by_key(entity, messages[i].encoded, &partitions[i], error) != RB_OK)
            return error->code;
        common = common != NO_PARTITION ? common : partitions[i];
        *mixed |= partitions[i] != NO_PARTITION && partitions[i] != common;
    }
    common = common != NO_PARTITION ? common : keyless_partition(gateway, entity, count > 0 ? messages[0].bulk : NULL);
    for (size_t i = 0; i < count; i++)
        partitions[i] = partitions[i] != NO_PARTITION ? partitions[i] : common;
    return RB_OK;
}

uint32_t route_token(const struct entity *entity, const struct lock_token *token)
{
    uint64_t index = load_u32(token->bytes) - entity->alias;
    return index < entity->partition_count ? (uint32_t)index : 0;
}

uint32_t route_sequence(const struct entity *entity, uint64_t sequence)
{
    uint64_t index = sequence >> SEQUENCE_PARTITION_SHIFT;
    return index < entity->partition_count ? (uint32_t)index : 0;
}

enum status check_schedulable(struct address address, struct error *error)
{
    if (address.subscription != 0 || address.subqueue != SUBQUEUE_MAIN)
        return error_set(error, RB_NOT_ALLOWED, "messages are scheduled, and cancelled, on a queue or a topic");
    return RB_OK;
}

enum status check_item_count(size_t count, const char *items, struct error *error)
{
    if (count < 1 || count > TOKENS_PER_REQUEST_MAX)
        return error_set(error, RB_INVALID, "a request takes 1 to %d %s, not %zu", TOKENS_PER_REQUEST_MAX, items,
                         count);
    return RB_OK;
}

enum status check_amendments(struct bytes amendments, struct error *error)
{
    if (amendments.size > PROPERTIES_BYTES_MAX)
        return error_set(error, RB_TOO_LARGE, "the modified properties exceed %d bytes", PROPERTIES_BYTES_MAX);
    return RB_OK;
}

enum status check_content(struct bytes encoded, struct error *error)
{
    if (encoded.size > BATCH_BYTES_MAX)
        return error_set(error, RB_TOO_LARGE, "a changed message has at most %d bytes, not %zu", BATCH_BYTES_MAX,
                         encoded.size);
    return RB_OK;
}

size_t write_tokens(struct buffer *operation, const struct entity *entity, uint32_t partition,
                    const struct lock_token *tokens, size_t count)
{
    size_t written = 0;
    for (size_t i = 0; i < count; i++) {
        if (route_token(entity, &tokens[i]) == partition) {
            buffer_put(operation, bytes_of(tokens[i].bytes, sizeof tokens[i].bytes));
            written++;
        }
    }
    return written;
}

size_t write_settlement(struct buffer *operation, const struct entity *entity, uint32_t partition,
                        struct address address, enum settlement settlement, const struct lock_token *tokens,
                        size_t count, struct bytes amendments)
{
    buffer_put_varint(operation, queue_number(address));
    buffer_put_u8(operation, (uint8_t)settlement);
    buffer_put_sized(operation, amendments);
    return write_tokens(operation, entity, partition, tokens, count);
}

size_t write_sequences(struct buffer *operation, const struct entity *entity, uint32_t partition,
                       const uint64_t *sequences, size_t count)
{
    size_t written = 0;
    for (size_t i = 0; i < count; i++) {
        if (route_sequence(entity, sequences[i]) == partition) {
            buffer_put_varint(operation, sequences[i]);
            written++;
        }
    }
    return written;
}

void answer_with_message(struct call *call, struct reader *content, struct bytes body, struct bulk *bulk)
{
    struct peek_call *peek = CONTAINER_OF(call, struct peek_call, call);
    struct outgoing_message message = message_facts_read(content, body);
    message.bulk = bulk;
    peek->found(peek, &message);
}

void answer_with_deadline(struct call *call, struct reader *result)
{
    CONTAINER_OF(call, struct renew_call, call)->locked_until_ms = reader_varint(result);
}
