#include "broker/gateway/core.h"

bool gateway_is_draining(struct gateway *gateway)
{
    return peers_is_draining(gateway->peers, gateway->peers->self);
}

bool gateway_add_guest(struct gateway *gateway, struct guest *guest)
{
    if (gateway_is_draining(gateway))
        return false;
    LIST_INSERT_HEAD(&gateway->guests.list, guest, link);
    gateway->guests.count++;
    guest->listed = true;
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
