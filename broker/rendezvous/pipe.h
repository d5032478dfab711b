/* A pipe carries messages both ways between any two shards of the cluster: once, in order, and no faster than the other
 * end has room for them. It rides on parcels, and resends what a broken link has lost. Nothing is stored, so it ends
 * with either node. */
#pragma once

#include "base/containers.h"

#include "replication/peers.h"

enum {
    PIPE_SECRET_BYTES = 16,
    PIPE_ROOM_BYTES = 512 * 1024, /* enough to keep one busy */
    /* A shard's pipes to one node stop when this much is on its way, so Raft's packets never wait behind more. */
    LANE_BYTES = 512 * 1024,
};

/* It cannot be guessed. Being all bytes, it is written and compared as it stands. */
struct port_address {
    uint8_t node, shard;
    uint8_t number[8];
    uint8_t secret[PIPE_SECRET_BYTES];
};

struct pipe;

/* Where pipes can be opened to. Embedded in its owner. */
struct port {
    /* With a new pipe's first message. To take the pipe, adopt it. Otherwise it is refused. */
    void (*called)(struct port *port, struct pipe *pipe, uint8_t kind, struct bytes message);
    struct port_address address;
    struct pipes *pipes; /* NULL unless it is open */
    UT_hash_handle hh;
};

enum pipe_ending {
    PIPE_CLOSED,      /* by the other end, all of whose messages have arrived */
    PIPE_REFUSED,     /* nobody took it */
    PIPE_UNREACHABLE, /* likewise, as the node did not answer */
    PIPE_LOST,        /* with the other node, or after ten seconds out of touch */
};

/* Never called from inside a call on the pipe. */
struct pipe_handler {
    void (*received)(struct pipe_handler *handler, uint8_t kind, struct bytes message);
    /* It is no longer congested, or all that it sent has arrived. May be NULL. */
    void (*writable)(struct pipe_handler *handler);
    /* The pipe is gone. */
    void (*ended)(struct pipe_handler *handler, enum pipe_ending ending);
};

/* One shard's. */
struct pipes {
    struct peers *peers;
    struct peer_listener listener;
    struct port *ports;
    struct pipe *by_id;
    struct lane {
        TAILQ_HEAD(, pipe) waiting; /* they take turns, a message each */
        uint64_t flying_bytes;
    } lanes[NODES_MAX + 1];
    struct task pump;
    uint64_t delivered_bytes;
};

void pipes_init(struct pipes *pipes, struct peers *peers);
/* Every port and pipe must have been closed. */
void pipes_free(struct pipes *pipes);

/* Draws its address. */
void port_open(struct pipes *pipes, struct port *port);
/* Pipes that were taken go on. Does nothing to one that is not open. */
void port_close(struct port *port);

/* Takes any address. The port hears of the pipe with its first message. */
struct pipe *pipe_open(struct pipes *pipes, const struct port_address *address, struct pipe_handler *handler);
void pipe_adopt(struct pipe *pipe, struct pipe_handler *handler);
/* Takes the buffer's memory, and leaves it empty. `kind` is not 0. */
void pipe_send(struct pipe *pipe, uint8_t kind, struct buffer *message);
/* Send no more until `writable`. */
bool pipe_is_congested(const struct pipe *pipe);
size_t pipe_queued_bytes(const struct pipe *pipe);
/* How much more may arrive, give or take a message. It holds until the next call, but what was allowed stays so. */
void pipe_set_room(struct pipe *pipe, size_t room_bytes);
/* Lets go of it. What was sent is still delivered, unless the other end takes nothing for a minute. Takes NULL. */
void pipe_close(struct pipe *pipe);
