/* The connections on which peers send to this node. */
#include "replication/links/terminal.h"

enum { STRANGERS_MAX = 2 * NODES_MAX }; /* on each shard; the oldest makes way */

struct caller {
    struct transport_handler handler;
    struct terminal *terminal;
    struct transport *transport;
    uint32_t partner; /* to which it says that it belongs */
    uint32_t node;    /* 0 until it has proven itself */
    bool stranger;    /* it has not, and has not been sent away */
    uint64_t tls_generation;
    unsigned silent_sweeps;
    TAILQ_ENTRY(caller) link;
};

static void set_stranger(struct caller *caller, bool stranger)
{
    caller->terminal->stranger_count += (size_t)stranger - (size_t)caller->stranger;
    caller->stranger = stranger;
}

static size_t pass_to_its_shard(struct transport_handler *handler, struct bytes input)
{
    struct caller *caller = CONTAINER_OF(handler, struct caller, handler);
    struct peer_links *links = caller->terminal->links;
    size_t shard = input.data[0] % links->crew->count;
    if (!links->stopped)
        listener_hand_over(&links->terminals[shard].listener, links->crew, shard, caller->transport,
                           bytes_after(input, 1));
    return input.size;
}

/* The side that answers greets second, so no link comes up unless both sides are satisfied. */
static bool admit(struct caller *caller, struct reader *input)
{
    uint32_t node = take_greeting(caller->terminal, caller->partner, caller->transport, input);
    if (node == 0)
        return false;
    if (is_revoked(caller->terminal, caller->transport, node)) {
        buffer_put(&caller->transport->output, bytes_of_text(DISMISSAL));
        caller->transport->close(caller->transport);
        return false;
    }
    caller->node = node;
    set_stranger(caller, false);
    send_greeting(caller->transport);
    dialing_hurry(caller->terminal, caller->node);
    return true;
}

static size_t take_packets(struct transport_handler *handler, struct bytes input)
{
    struct caller *caller = CONTAINER_OF(handler, struct caller, handler);
    struct reader reader = reader_of(input);
    if (caller->terminal->links->stopped || (caller->node == 0 && !admit(caller, &reader)))
        return 0;
    caller->silent_sweeps = 0;
    struct network_handler *host = caller->terminal->network.handler;
    for (;;) {
        size_t used = input.size - reader.rest.size;
        uint32_t size = reader_u32(&reader);
        if (size > PACKET_BYTES_MAX) {
            stream_abort(caller->transport, "it sent a packet that is too large");
            return used;
        }
        struct bytes packet = reader_take(&reader, size);
        if (reader.failed)
            return used;
        /* Another cluster knows nothing of this one's injected faults, and goes on sending. */
        if (caller->partner == 0 || !links_are_isolated_from(caller->terminal->links, caller->node))
            host->received(host, caller->node, packet);
    }
}

static size_t take_origin(struct caller *caller, struct bytes input)
{
    struct reader reader = reader_of(bytes_after(input, 1));
    struct bytes name = reader_take(&reader, reader_u8(&reader));
    if (reader.failed)
        return 0;
    for (uint32_t partner = 1; partner <= PARTNERS_MAX; partner++)
        if (caller->terminal->partners[partner].name != NULL &&
            bytes_equal_text(name, caller->terminal->partners[partner].name))
            caller->partner = partner;
    if (caller->partner == 0)
        stream_abort(caller->transport, "nothing is paired with its cluster");
    return input.size - reader.rest.size;
}

static size_t start_tls(struct transport_handler *handler, struct bytes input)
{
    struct caller *caller = CONTAINER_OF(handler, struct caller, handler);
    bool is_foreign = input.data[0] == FOREIGN_MARK;
    size_t used = is_foreign ? take_origin(caller, input) : 0;
    if (is_foreign && caller->partner == 0)
        return used;
    caller->tls_generation = start_peer_tls(caller->terminal, caller->partner, caller->transport);
    handler->received = take_packets;
    return used;
}

static void closed(struct transport_handler *handler)
{
    struct caller *caller = CONTAINER_OF(handler, struct caller, handler);
    set_stranger(caller, false);
    TAILQ_REMOVE(&caller->terminal->callers, caller, link);
    free(caller);
}

static void answer(struct terminal *terminal, struct transport *transport, struct transport_handler handler)
{
    struct caller *caller;
    TAILQ_FOREACH (caller, &terminal->callers, link) {
        if (terminal->stranger_count < STRANGERS_MAX)
            break;
        if (caller->stranger)
            stream_abort(caller->transport, NULL);
        set_stranger(caller, false);
    }
    caller = NEW(struct caller);
    *caller = (struct caller){.handler = handler, .terminal = terminal, .transport = transport};
    transport->handler = &caller->handler;
    set_stranger(caller, true);
    TAILQ_INSERT_TAIL(&terminal->callers, caller, link);
}

void answer_door(struct listener *door, struct transport *transport)
{
    answer(CONTAINER_OF(door, struct peer_links, door)->terminals, transport,
           (struct transport_handler){pass_to_its_shard, NULL, closed});
}

void answer_handed_over(struct listener *listener, struct transport *transport)
{
    answer(CONTAINER_OF(listener, struct terminal, listener), transport,
           (struct transport_handler){start_tls, NULL, closed});
}

void answering_sweep(struct terminal *terminal)
{
    struct caller *caller;
    TAILQ_FOREACH (caller, &terminal->callers, link) {
        if (++caller->silent_sweeps > SILENT_SWEEPS_MAX ||
            (caller->node != 0 && is_revoked(terminal, caller->transport, caller->node))) {
            stream_abort(caller->transport, NULL);
        } else if (caller->node != 0) {
            review_trust(terminal, caller->node, caller->transport, &caller->tls_generation);
            buffer_put_u8(&caller->transport->output, 0);
            caller->transport->flush(caller->transport);
        }
    }
}
