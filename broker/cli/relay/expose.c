/* `raftbus relay expose`: listens on a relay, and joins each sender to a TCP service. */
#include "broker/cli/relay/bridge.h"
#include "broker/cli/relay/uplink.h"

enum { PAUSE_MS_MIN = 50, PAUSE_MS_MAX = 5000, NOTICE_BYTES_MAX = 1024 * 1024 };

struct exposure {
    struct agent agent;
    struct endpoint service;
    struct uplink control;
    struct buffer notice;
    struct timer timer; /* renews the token while it listens, and otherwise ends the pause */
    uint64_t pause_ms;
    size_t failures; /* in a row */
    bool has_listened;
    struct error failure;
};

static struct exposure *exposure_of(struct uplink *uplink)
{
    return CONTAINER_OF(uplink, struct exposure, control);
}

/* Takes the details over. */
static void send_command(struct exposure *exposure, const char *name, json_object *details)
{
    json_object *command = json_object_new_object();
    json_set(command, name, details);
    uplink_send(&exposure->control, OPCODE_TEXT, bytes_of_text(json_text(command)));
    json_object_put(command);
}

static void take_notice(struct exposure *exposure, const json_object *notice)
{
    const char *address = json_member_text(json_member(notice, "accept", json_type_object), "address");
    const char *request = json_member_text(json_member(notice, "request", json_type_object), "id");
    if (address[0] != '\0') {
        bridge_expose(&exposure->agent, exposure->control.node, address, &exposure->service);
    } else if (request[0] != '\0') {
        json_object *response = json_object_new_object();
        json_set_text(response, "requestId", request);
        json_set_number(response, "statusCode", 501);
        json_set_text(response, "statusDescription", "This listener takes only WebSockets");
        send_command(exposure, "response", response);
    }
}

static void received(struct uplink *uplink, const struct fragment *fragment)
{
    struct exposure *exposure = exposure_of(uplink);
    if (fragment->opcode == OPCODE_CLOSE || exposure->notice.size > NOTICE_BYTES_MAX) {
        uplink_send_close(uplink, CLOSE_NORMAL);
        uplink->transport->close(uplink->transport);
        return;
    }
    buffer_put(&exposure->notice, fragment->payload);
    if (!fragment->is_last)
        return;
    json_object *notice;
    if (uplink->reader.in_text &&
        json_parse_object(buffer_bytes(&exposure->notice), &notice, &(struct error){0}) == RB_OK) {
        take_notice(exposure, notice);
        json_object_put(notice);
    }
    exposure->notice.size = 0;
}

static void opened(struct uplink *uplink)
{
    struct exposure *exposure = exposure_of(uplink);
    exposure->has_listened = true;
    exposure->failures = 0;
    exposure->pause_ms = PAUSE_MS_MIN;
    timer_start(&exposure->timer, TOKEN_LIFE_MS / 4);
    terminal_line(stdout, "Exposing %s as the relay %s, through %s.", endpoint_format(&exposure->service).text,
                  exposure->agent.destination.relay, endpoint_format(uplink->node).text);
    fflush(stdout);
}

/* Once it has worked it never gives up. Until then, a refusal or a cluster out of reach is taken for a mistake. */
static void closed(struct uplink *uplink, unsigned refusal, const char *reason)
{
    struct exposure *exposure = exposure_of(uplink);
    struct agent *agent = &exposure->agent;
    exposure->notice.size = 0;
    timer_stop(&exposure->timer);
    if (agent->is_stopping)
        return;
    struct error failure;
    error_set(&failure, RB_IO, "cannot listen on the relay %s through %s: %s", agent->destination.relay,
              endpoint_format(uplink->node).text, reason);
    bool has_tried_all = ++exposure->failures >= agent->destination.endpoint_count;
    if (!exposure->has_listened && (has_tried_all || refusal / 100 == 4)) {
        exposure->failure = failure;
        uv_stop(&agent->loop.uv);
        return;
    }
    terminal_line(stderr, "raftbus: %s; trying again", failure.text);
    agent_shun_node(agent, uplink->node);
    timer_start(&exposure->timer, exposure->pause_ms);
    exposure->pause_ms = MIN(2 * exposure->pause_ms, (uint64_t)PAUSE_MS_MAX);
}

static void listen_or_renew(struct timer *timer)
{
    struct exposure *exposure = CONTAINER_OF(timer, struct exposure, timer);
    if (!exposure->control.is_open) {
        uplink_open(&exposure->control, &exposure->agent, "listen");
        return;
    }
    char *token = destination_token(&exposure->agent.destination, &exposure->agent.loop.platform);
    json_object *renewal = json_object_new_object();
    json_set_text(renewal, "token", token);
    send_command(exposure, "renewToken", renewal);
    free(token);
    timer_start(timer, TOKEN_LIFE_MS / 4);
}

enum status relay_expose_run(const struct invocation *invocation, struct error *error)
{
    struct exposure exposure = {.control = {.opened = opened, .received = received, .closed = closed},
                                .pause_ms = PAUSE_MS_MIN};
    if (endpoint_parse(invocation->words.list[3], &exposure.service, error) != RB_OK)
        return error->code;
    if (agent_init(&exposure.agent, invocation, RIGHT_LISTEN, error) != RB_OK) {
        exposure.failure = *error;
    } else {
        timer_init(&exposure.timer, &exposure.agent.loop.scheduler, listen_or_renew);
        listen_or_renew(&exposure.timer);
        loop_run_until_signal(&exposure.agent.loop);
        timer_stop(&exposure.timer);
    }
    agent_free(&exposure.agent);
    buffer_free(&exposure.notice);
    *error = exposure.failure;
    return error->code;
}
