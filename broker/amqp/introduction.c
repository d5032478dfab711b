#include <stdio.h>

#include "broker/amqp/link.h"

/* Links to $cbs and $management are the SDKs' own business. */
static struct guest_card introduce(struct guest *guest)
{
    struct client *client = CONTAINER_OF(guest, struct client, farewell.guest);
    struct guest_card card = {.namespace_id = client->credentials.namespace_id,
                              .connected_ms = client->introduction.opened_ms,
                              .address = bytes_of_text(client->transport->peer_address),
                              .product = bytes_of_text(client->introduction.product),
                              .encrypted = client->transport->encrypted};
    struct link *link;
    LIST_FOREACH (link, &client->links, in_client) {
        if (link->route.kind != &SEND_LINK && link->route.kind != &RECEIVE_LINK)
            continue;
        if (card.link_count < CARD_LINKS_MAX) {
            card.links[card.link_count].receives = link->route.kind == &RECEIVE_LINK;
            card.links[card.link_count].address = link->entity_path;
        }
        card.link_count++;
    }
    return card;
}

void introduction_note_open(struct client *client, const struct amqp_open *open)
{
    struct introduction *introduction = &client->introduction;
    struct bytes name = amqp_text(amqp_map_get(open->properties, "product"));
    struct bytes version = amqp_text(amqp_map_get(open->properties, "version"));
    introduction->opened_ms = gateway_time_ms(client->gateway);
    snprintf(introduction->product, sizeof introduction->product, "%.*s%s%.*s", BYTES_FORMAT(name),
             version.size > 0 ? " " : "", BYTES_FORMAT(version));
    client->farewell.guest.introduce = introduce;
    /* Two threads of the Python SDK read its socket. If the keep-alive thread is the one to get a close, it frees the
     * socket under the other, whose error is not retried; nor is the one that a WebSocket's closing frame causes. Both
     * threads survive a hang-up. A client that is turned away at once has one thread reading, and can be told why. */
    client->wire.hangs_up_when_forced =
        bytes_equal_text(name, "azsdk-python-servicebus") && client->farewell.stage == FAREWELL_NONE;
}
