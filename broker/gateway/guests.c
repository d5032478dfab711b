#include "broker/gateway/core.h"

bool gateway_is_draining(struct gateway *gateway)
{
    return peers_is_draining(gateway->peers, gateway->peers->self);
}

void gateway_keep_guest(struct gateway *gateway, struct guest *guest)
{
    LIST_INSERT_HEAD(&gateway->guests.list, guest, link);
    gateway->guests.count++;
    guest->listed = true;
}

bool gateway_add_guest(struct gateway *gateway, struct guest *guest)
{
    if (gateway_is_draining(gateway))
        return false;
    gateway_keep_guest(gateway, guest);
    return true;
}

void gateway_remove_guest(struct gateway *gateway, struct guest *guest)
{
    if (!guest->listed)
        return;
    LIST_REMOVE(guest, link);
    gateway->guests.count--;
    guest->listed = false;
}

void gateway_begin_request(struct gateway *gateway)
{
    gateway->guests.requests++;
}

void gateway_end_request(struct gateway *gateway)
{
    gateway->guests.requests--;
}
