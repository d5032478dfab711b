/* Those whom a node must see off before it stops: connections that last, and requests that are being answered. */
#pragma once

#include "broker/gateway/gateway.h"

enum { CARD_LINKS_MAX = 8 };

/* What is shown of a client. It borrows from the guest. */
struct guest_card {
    uint64_t namespace_id; /* 0 until it has shown a credential */
    uint64_t connected_ms;
    struct bytes address, product;
    bool encrypted;
    size_t link_count;
    struct {
        bool receives;
        struct bytes address;
    } links[CARD_LINKS_MAX];
};

/* Embedded in a client's connection. */
struct guest {
    /* Finish what is in flight, and close within that time. It may be asked again, with less. */
    void (*ask_to_leave)(struct guest *guest, uint64_t within_ms);
    /* May be NULL. Pass each link to `gateway_check_new_faults`. No guest may be removed meanwhile. */
    void (*meet_faults)(struct guest *guest);
    /* May be NULL, for one that is not shown. */
    struct guest_card (*introduce)(struct guest *guest);
    bool listed;
    LIST_ENTRY(guest) link;
};

struct guests {
    LIST_HEAD(, guest) list;
    size_t count;
    size_t requests; /* of protocols whose idle connections can simply be closed */
};

/* While true, turn new clients away. */
bool gateway_is_draining(struct gateway *gateway);
/* False, and does nothing, while the node drains. */
bool gateway_add_guest(struct gateway *gateway, struct guest *guest);
/* For one that takes over from another guest, even while the node drains. It is then not asked to leave. */
void gateway_keep_guest(struct gateway *gateway, struct guest *guest);
/* Does nothing to one that was not added. */
void gateway_remove_guest(struct gateway *gateway, struct guest *guest);

void gateway_begin_request(struct gateway *gateway);
void gateway_end_request(struct gateway *gateway);
