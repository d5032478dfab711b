#include "broker/relay/sender.h"

#include "broker/relay/headers.h"
#include "broker/relay/invitation.h"
#include "broker/relay/joint.h"

enum { ACCEPT_MS = 30 * 1000 };

struct sender {
    struct joint joint;
    struct invitation invitation;
};

static struct sender *sender_of(struct party *party)
{
    return CONTAINER_OF(party, struct sender, joint.party);
}

static void on_claimed(struct invitation *invitation, const struct claim *claim)
{
    struct party *party = invitation->party;
    if (claim->refusal == 0) {
        joint_open(&sender_of(party)->joint, claim->text);
        return;
    }
    headers_write_status(&party->transport->output, claim->refusal, claim->text);
    buffer_put_format(&party->transport->output, "Content-Length: 0\r\nConnection: close\r\n\r\n");
    party_close(party);
}

static void on_failed(struct invitation *invitation, const struct error *cause)
{
    joint_dismiss(invitation->party, CLOSE_POLICY_VIOLATION, cause);
}

static void time_out(struct party *party)
{
    joint_dismiss(party, CLOSE_GOING_AWAY, &(struct error){RB_TIMEOUT, "the listener did not accept within 30 s"});
}

static void stop(struct party *party)
{
    invitation_stop(&sender_of(party)->invitation);
}

static void sender_free(struct party *party)
{
    joint_free(&sender_of(party)->joint);
    free(sender_of(party));
}

static const struct party_class SENDER = {.received = joint_received,
                                          .wrote = joint_wrote,
                                          .dismiss = joint_dismiss,
                                          .time_out = time_out,
                                          .stop = stop,
                                          .free = sender_free};

static json_object *describe(const struct sender *sender, const struct exchange *exchange)
{
    struct buffer target = {0}, id = address_parameter(exchange->request, "sb-hc-id");
    address_put_target(&target, exchange->request);
    json_object *description =
        invitation_describe(&sender->invitation, exchange, buffer_bytes(&target), buffer_bytes(&id));
    json_set(description, "connectHeaders", headers_describe(exchange, NULL));
    buffer_free(&target);
    buffer_free(&id);
    return description;
}

void sender_serve(struct exchange *exchange, struct warrant *warrant)
{
    struct sender *sender = NEW(struct sender);
    struct party *party = &sender->joint.party;
    sender->invitation = (struct invitation){.party = party,
                                             .action = ACTION_ACCEPT,
                                             .handler = &sender->joint.handler,
                                             .claimed = on_claimed,
                                             .failed = on_failed};
    invitation_init(&sender->invitation, exchange);
    json_object *description = describe(sender, exchange);
    joint_take(&sender->joint, &SENDER, exchange);
    if (party_admit(party, warrant)) {
        timer_start(&party->deadline, ACCEPT_MS);
        invitation_send(&sender->invitation, json_object_get(description), (struct bytes){0});
    }
    json_object_put(description);
}
