#include "broker/cli/relay/uplink.h"

#include "proto/atom/xml.h"

enum {
    UPGRADE_MS = 40 * 1000,          /* longer than a listener may take to accept */
    LISTENER_SILENCE_MS = 50 * 1000, /* a node pings after 20 s */
};

static void draw(struct uplink *uplink, void *bytes, size_t size)
{
    uplink->agent->loop.platform.random(&uplink->agent->loop.platform, bytes, size);
}

void uplink_send(struct uplink *uplink, enum frame_opcode opcode, struct bytes message)
{
    if (!uplink->is_open || uplink->has_sent_close)
        return;
    uint8_t mask[4];
    draw(uplink, mask, sizeof mask);
    frame_write(&uplink->transport->output, &(struct fragment){opcode, true, message, {0}}, mask);
    uplink->transport->flush(uplink->transport);
    uplink->has_sent_close = opcode == OPCODE_CLOSE;
}

void uplink_send_close(struct uplink *uplink, enum close_code code)
{
    uint8_t payload[2];
    store_u16(payload, (uint16_t)code);
    uplink_send(uplink, OPCODE_CLOSE, bytes_of(payload, sizeof payload));
}

static const uint8_t *find(struct bytes bytes, const char *text)
{
    return memmem(bytes.data, bytes.size, text, strlen(text));
}

/* A node writes its explanation together with the head. A listener has only the status line for one. */
static void take_refusal(struct uplink *uplink, struct bytes head, struct bytes body)
{
    struct bytes line = http_take_element(&head, '\r');
    http_take_element(&line, ' ');
    char *status = bytes_to_text(line);
    struct xml_element *root = NULL;
    struct bytes detail = {0};
    if (body.size > 0 && xml_parse(body, &root, &(struct error){0}) == RB_OK)
        detail = xml_token(xml_child(root, "Detail"));
    uplink->refusal = (unsigned)strtoul(status, NULL, 10);
    uplink->reason = text_format("%s%s%.*s", status, detail.size > 0 ? ": " : "", BYTES_FORMAT(detail));
    xml_free(root);
    free(status);
    stream_abort(uplink->transport, NULL);
}

static size_t take_answer(struct uplink *uplink, struct bytes input)
{
    const uint8_t *end = find(input, "\r\n\r\n");
    if (end == NULL && input.size > HTTP_HEAD_BYTES_MAX)
        stream_abort(uplink->transport, "it does not speak HTTP");
    if (end == NULL)
        return 0;
    struct bytes head = bytes_of(input.data, (size_t)(end - input.data) + 4);
    if (!bytes_start_with(head, bytes_of_text("HTTP/1.1 101 ")) || find(head, uplink->proof.text) == NULL) {
        take_refusal(uplink, head, bytes_after(input, head.size));
        return input.size;
    }
    uplink->is_open = true;
    uplink->opened(uplink);
    return head.size;
}

static size_t received(struct transport_handler *handler, struct bytes input)
{
    struct uplink *uplink = CONTAINER_OF(handler, struct uplink, handler);
    struct bytes rest = uplink->is_open ? input : bytes_after(input, take_answer(uplink, input));
    if (!uplink->is_open)
        return input.size - rest.size;
    timer_stop(&uplink->silence);
    if (uplink->silence_ms_max > 0)
        timer_start(&uplink->silence, uplink->silence_ms_max);
    struct fragment fragment;
    enum frame_progress progress;
    while ((progress = frame_read(&uplink->reader, &rest, &fragment)) == FRAME_READ) {
        if (fragment.opcode == OPCODE_CLOSE && fragment.payload.size > 2 && uplink->reason == NULL)
            uplink->reason = bytes_to_text(bytes_after(fragment.payload, 2));
        if (fragment.opcode == OPCODE_PING && !transport_is_congested(uplink->transport))
            uplink_send(uplink, OPCODE_PONG, fragment.payload);
        else if (fragment.opcode <= OPCODE_CLOSE)
            uplink->received(uplink, &fragment);
    }
    if (progress == FRAME_MALFORMED)
        stream_abort(uplink->transport, "it sent a frame that is not valid");
    return input.size - rest.size;
}

static void writable(struct transport_handler *handler)
{
    struct uplink *uplink = CONTAINER_OF(handler, struct uplink, handler);
    if (uplink->wrote != NULL)
        uplink->wrote(uplink);
}

static void end(struct uplink *uplink, const char *failure)
{
    char *reason = uplink->reason;
    timer_stop(&uplink->silence);
    buffer_free(&uplink->upgrade);
    uplink->transport = NULL;
    uplink->is_open = false;
    uplink->closed(uplink, uplink->refusal,
                   reason != NULL    ? reason
                   : failure != NULL ? failure
                                     : "the connection was closed");
    free(reason);
}

static void closed(struct transport_handler *handler)
{
    struct uplink *uplink = CONTAINER_OF(handler, struct uplink, handler);
    end(uplink, stream_failure(uplink->transport));
}

static void give_up(struct timer *timer)
{
    stream_abort(CONTAINER_OF(timer, struct uplink, silence)->transport, "it does not answer");
}

static void on_dialled(struct dial *dial, struct transport *transport, const char *failure)
{
    struct uplink *uplink = CONTAINER_OF(dial, struct uplink, dial);
    if (transport == NULL) {
        end(uplink, failure);
        return;
    }
    uplink->transport = transport;
    transport->handler = &uplink->handler;
    if (uplink->agent->destination.tls != NULL)
        stream_start_tls_to(transport, uplink->agent->destination.tls, uplink->node->host);
    buffer_put(&transport->output, buffer_bytes(&uplink->upgrade));
    transport->flush(transport);
    timer_start(&uplink->silence, UPGRADE_MS);
}

static void start(struct uplink *uplink, struct agent *agent, const struct endpoint *node, const char *target,
                  const char *headers)
{
    *uplink = (struct uplink){.opened = uplink->opened,
                              .received = uplink->received,
                              .wrote = uplink->wrote,
                              .closed = uplink->closed,
                              .agent = agent,
                              .node = node,
                              .dial.done = on_dialled,
                              .handler = {received, writable, closed}};
    timer_init(&uplink->silence, &agent->loop.scheduler, give_up);
    uint8_t nonce[WEBSOCKET_NONCE_BYTES];
    draw(uplink, nonce, sizeof nonce);
    uplink->proof = websocket_request_write(&uplink->upgrade, endpoint_format(node).text, target, headers, nonce);
    agent_dial(agent, node, &uplink->dial);
}

void uplink_open(struct uplink *uplink, struct agent *agent, const char *action)
{
    char *token = destination_token(&agent->destination, &agent->loop.platform);
    char *target = text_format("/$hc/%s?sb-hc-action=%s", agent->destination.relay, action);
    char *headers = text_format("ServiceBusAuthorization: %s\r\n", token);
    start(uplink, agent, agent_node(agent), target, headers);
    uplink->silence_ms_max = strcmp(action, "listen") == 0 ? LISTENER_SILENCE_MS : 0;
    free(headers);
    free(target);
    free(token);
}

void uplink_open_address(struct uplink *uplink, struct agent *agent, const struct endpoint *node, const char *address)
{
    const char *authority = strstr(address, "://"), *target = authority != NULL ? strchr(authority + 3, '/') : NULL;
    start(uplink, agent, node, target != NULL ? target : "/", "");
}
