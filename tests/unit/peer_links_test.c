#include <stdio.h>
#include <unistd.h>

#include "replication/links/links.h"
#include "tests/support/sandbox.h"

/* One node, and what its network has told it. */
struct host {
    struct network_handler handler;
    struct crew crew;
    struct tls_slot tls;
    struct peer_links *links;
    struct network *network;
    char events[32];       /* U, D, R and X, in order */
    struct buffer packets; /* each sized */
    size_t packet_count, writable_count;
};

struct pair {
    struct sandbox *sandbox;
    struct tls_authority *authority;
    struct peer_address addresses[2];
    struct host hosts[3]; /* by node */
};

static void received(struct network_handler *handler, uint32_t node, struct bytes packet)
{
    struct host *host = CONTAINER_OF(handler, struct host, handler);
    buffer_put_varint(&host->packets, node);
    buffer_put_sized(&host->packets, packet);
    host->packet_count++;
}

static void link_changed(struct network_handler *handler, uint32_t node, enum link_event event)
{
    (void)node;
    struct host *host = CONTAINER_OF(handler, struct host, handler);
    size_t count = strlen(host->events);
    assert_true(count + 1 < sizeof host->events);
    host->events[count] = "UDRX"[event];
}

static void writable(struct network_handler *handler, uint32_t node)
{
    (void)node;
    CONTAINER_OF(handler, struct host, handler)->writable_count++;
}

static void post_at_once(struct crew *crew, size_t loop, struct memo *memo)
{
    (void)crew, (void)loop;
    memo->arrive(memo, true);
}

static struct pair pair_new(void **state)
{
    struct pair pair = {.sandbox = *state, .authority = tls_authority_new("test")};
    pair.addresses[0] = (struct peer_address){1, sandbox_free_endpoint()};
    do
        pair.addresses[1] = (struct peer_address){2, sandbox_free_endpoint()};
    while (pair.addresses[1].endpoint.port == pair.addresses[0].endpoint.port);
    return pair;
}

static void give_certificate(struct host *host, const struct tls_authority *authority, const tls_certificates *trusted,
                             const char *cluster, uint32_t node)
{
    struct error error;
    char *uri = peer_identity(cluster, node), *names = text_format("URI:%s", uri);
    struct tls_identity identity = tls_authority_sign(authority, "node", names, UINT64_MAX);
    SSL_CTX_free(host->tls.context);
    assert_ok(tls_mutual_context(&identity, trusted, &host->tls.context, &error), &error);
    host->tls.generation++;
    tls_identity_free(&identity);
    free(names);
    free(uri);
}

/* Starts a node at the place of `place`, which may differ from what its certificate says. */
static void start_as(struct pair *pair, uint32_t place, const struct tls_authority *authority, const char *cluster,
                     uint32_t node)
{
    struct error error;
    struct host *host = &pair->hosts[place];
    *host = (struct host){.handler = {received, link_changed, writable}, .crew = {.count = 1, .post = post_at_once}};
    give_certificate(host, authority, pair->authority->identity.chain, cluster, node);
    struct peer_links_options options = {.crew = &host->crew,
                                         .loops = {&pair->sandbox->loop},
                                         .cluster = cluster,
                                         .node = node,
                                         .listen = pair->addresses[place - 1].endpoint,
                                         .peers = &pair->addresses[2 - place],
                                         .peer_count = 1,
                                         .tls = &host->tls};
    assert_ok(peer_links_open(&options, &host->links, &error), &error);
    host->network = peer_links_network(host->links, 0);
    host->network->handler = &host->handler;
}

static void start(struct pair *pair, uint32_t node)
{
    start_as(pair, node, pair->authority, "cluster", node);
}

static void stop(struct host *host)
{
    peer_links_stop(host->links);
    peer_links_free(host->links);
    SSL_CTX_free(host->tls.context);
    buffer_free(&host->packets);
}

static void pair_free(struct pair *pair)
{
    stop(&pair->hosts[1]);
    stop(&pair->hosts[2]);
    tls_authority_free(pair->authority);
}

static void await_events(struct pair *pair, uint32_t node, const char *expected)
{
    TURN_UNTIL(pair->sandbox, strlen(pair->hosts[node].events) >= strlen(expected));
    assert_string_equal(pair->hosts[node].events, expected);
}

static void link_up(struct pair *pair)
{
    start(pair, 1);
    start(pair, 2);
    await_events(pair, 1, "U");
    await_events(pair, 2, "U");
}

static void packets_of_any_size_arrive_whole_both_ways(void **state)
{
    static const size_t sizes[] = {0, 1, 16384, 100, PACKET_BYTES_MAX, 3};
    struct pair pair = pair_new(state);
    link_up(&pair);
    uint8_t *noise = memory_allocate(PACKET_BYTES_MAX);
    pair.sandbox->loop.platform.random(&pair.sandbox->loop.platform, noise, PACKET_BYTES_MAX);
    for (uint32_t from = 1, to = 2; from <= 2; from++, to--) {
        struct network *network = pair.hosts[from].network;
        for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++)
            network->send(network, to, bytes_of(noise, sizes[i]));
        assert_true(network->queued_bytes(network, to) > PACKET_BYTES_MAX);
        pair.hosts[from].writable_count = 0;
        TURN_UNTIL(pair.sandbox, pair.hosts[to].packet_count == ARRAY_LENGTH(sizes));
        TURN_UNTIL(pair.sandbox, pair.hosts[from].writable_count > 0 && network->queued_bytes(network, to) == 0);
        struct reader reader = reader_of(buffer_bytes(&pair.hosts[to].packets));
        for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++) {
            assert_int_equal(reader_varint(&reader), from);
            assert_true(bytes_equal(reader_sized(&reader), bytes_of(noise, sizes[i])));
        }
    }
    free(noise);
    pair_free(&pair);
}

static void either_side_learns_that_the_other_is_gone_and_links_again(void **state)
{
    for (uint32_t gone = 1, left = 2; gone <= 2; gone++, left--) {
        struct pair pair = pair_new(state);
        link_up(&pair);
        stop(&pair.hosts[gone]);
        await_events(&pair, left, "UDR");
        struct network *network = pair.hosts[left].network;
        network->send(network, gone, bytes_of_text("dropped"));
        assert_int_equal(network->queued_bytes(network, gone), 0);
        start(&pair, gone);
        await_events(&pair, left, "UDRU");
        pair_free(&pair);
    }
}

static void a_peer_is_found_by_name(void **state)
{
    struct pair pair = pair_new(state);
    start(&pair, 2);
    snprintf(pair.addresses[1].endpoint.host, sizeof pair.addresses[1].endpoint.host, "localhost");
    start(&pair, 1);
    await_events(&pair, 1, "U");
    pair_free(&pair);
}

static void a_silent_link_is_replaced(void **state)
{
    struct pair pair = pair_new(state);
    link_up(&pair);
    await_events(&pair, 1, "UDU");
    await_events(&pair, 2, "UDU");
    pair_free(&pair);
}

static void a_link_whose_queue_overflows_is_replaced(void **state)
{
    struct pair pair = pair_new(state);
    link_up(&pair);
    struct network *network = pair.hosts[1].network;
    uint8_t *zeros = memory_zeroed(PACKET_BYTES_MAX, 1);
    for (int i = 0; i < 2 * PEER_QUEUED_BYTES_MAX / PACKET_BYTES_MAX; i++) {
        network->send(network, 2, bytes_of(zeros, PACKET_BYTES_MAX));
        assert_true(network->queued_bytes(network, 2) <= PEER_QUEUED_BYTES_MAX);
    }
    free(zeros);
    assert_string_equal(pair.hosts[1].events, "U");
    await_events(&pair, 1, "UDU");
    assert_int_equal(pair.hosts[2].packet_count, 0);
    pair_free(&pair);
}

static void an_impostor_gets_no_link(void **state)
{
    static const struct {
        uint32_t node;
        const char *cluster;
        bool foreign_authority;
        const char *complaint; /* of node 1, which dials the impostor in node 2's place */
    } impostors[] = {
        {2, "cluster", true, "unable to get local issuer certificate"},
        {2, "other", false, "closed the connection"},
    };
    struct tls_authority *foreign = tls_authority_new("foreign");
    for (size_t i = 0; i < ARRAY_LENGTH(impostors); i++) {
        struct pair pair = pair_new(state);
        start(&pair, 1);
        start_as(&pair, 2, impostors[i].foreign_authority ? foreign : pair.authority, impostors[i].cluster,
                 impostors[i].node);
        pair.sandbox->log[0] = '\0';
        TURN_UNTIL(pair.sandbox, strstr(pair.sandbox->log, "no link to node 1") != NULL &&
                                     strstr(pair.sandbox->log, "no link to node 2") != NULL);
        assert_contains(pair.sandbox->log, impostors[i].complaint);
        assert_string_equal(pair.hosts[1].events, "");
        assert_string_equal(pair.hosts[2].events, "");
        pair_free(&pair);
    }
    tls_authority_free(foreign);
}

/* It may have joined while node 1 was away. */
static void an_unlisted_node_may_call_but_is_not_taken_for_another(void **state)
{
    struct pair pair = pair_new(state);
    start(&pair, 1);
    start_as(&pair, 2, pair.authority, "cluster", 3);
    await_events(&pair, 2, "U");
    TURN_UNTIL(pair.sandbox, strstr(pair.sandbox->log, "names another node or cluster") != NULL);
    assert_string_equal(pair.hosts[1].events, "");
    struct endpoint_text address = endpoint_format(&pair.addresses[1].endpoint);
    pair.hosts[1].network->list(pair.hosts[1].network, 3, &(struct peer_listing){true, .address = address.text});
    await_events(&pair, 1, "U");
    pair_free(&pair);
}

static void a_certificate_from_before_a_removal_is_refused_and_a_newer_one_is_not(void **state)
{
    struct pair pair = pair_new(state);
    struct platform *platform = &pair.sandbox->loop.platform;
    link_up(&pair);
    struct peer_listing listing = {.removed_ms = platform->wall_ms(platform)};
    struct network *network = pair.hosts[1].network;
    network->list(network, 2, &listing);
    TURN_UNTIL(pair.sandbox, strchr(pair.hosts[2].events, 'X') != NULL);
    stop(&pair.hosts[2]);

    struct endpoint_text address = endpoint_format(&pair.addresses[1].endpoint);
    network->list(network, 2, &(struct peer_listing){true, true, address.text, listing.removed_ms});
    start(&pair, 2);
    await_events(&pair, 2, "U");
    TURN_UNTIL(pair.sandbox, strchr(pair.hosts[1].events + 1, 'U') != NULL);
    pair_free(&pair);
}

static void strangers_do_not_keep_a_peer_out(void **state)
{
    struct pair pair = pair_new(state);
    start(&pair, 2);
    struct sockaddr_storage address;
    assert_true(endpoint_to_address(&pair.addresses[1].endpoint, &address));
    int strangers[200];
    for (size_t i = 0; i < ARRAY_LENGTH(strangers); i++) {
        strangers[i] = socket(AF_INET, SOCK_STREAM, 0);
        CHECK(strangers[i] >= 0 && connect(strangers[i], (struct sockaddr *)&address, sizeof address) == 0);
    }
    const char *forged = "raftbus peer 1\n\1\1\1\1 in plain text";
    assert_int_equal(write(strangers[ARRAY_LENGTH(strangers) - 1], forged, strlen(forged)), strlen(forged));
    start(&pair, 1);
    await_events(&pair, 1, "U");
    assert_int_equal(pair.hosts[2].packet_count, 0);
    char byte;
    assert_int_equal(recv(strangers[0], &byte, 1, MSG_DONTWAIT), 0);
    for (size_t i = 0; i < ARRAY_LENGTH(strangers); i++)
        close(strangers[i]);
    pair_free(&pair);
}

static void a_link_ends_when_the_ca_that_vouched_for_it_is_dropped(void **state)
{
    struct pair pair = pair_new(state);
    struct host *one = &pair.hosts[1], *two = &pair.hosts[2];
    link_up(&pair);
    struct tls_authority *next = tls_authority_new("next");
    tls_certificates *both = X509_chain_up_ref(pair.authority->identity.chain);
    tls_certificates_add(both, tls_identity_certificate(&next->identity));
    give_certificate(two, pair.authority, both, "cluster", 2);
    give_certificate(one, next, next->identity.chain, "cluster", 1);
    await_events(&pair, 1, "UD");
    await_events(&pair, 2, "UD"); /* the link on which node 1 only listens */
    assert_contains(pair.sandbox->log, "a CA that is no longer trusted");

    give_certificate(two, next, both, "cluster", 2);
    await_events(&pair, 1, "UDU");
    await_events(&pair, 2, "UDU");
    tls_certificates_free(both);
    tls_authority_free(next);
    pair_free(&pair);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandbox_test(packets_of_any_size_arrive_whole_both_ways),
        sandbox_test(either_side_learns_that_the_other_is_gone_and_links_again),
        sandbox_test(a_peer_is_found_by_name),
        sandbox_test(a_silent_link_is_replaced),
        sandbox_test(a_link_whose_queue_overflows_is_replaced),
        sandbox_test(an_impostor_gets_no_link),
        sandbox_test(an_unlisted_node_may_call_but_is_not_taken_for_another),
        sandbox_test(a_certificate_from_before_a_removal_is_refused_and_a_newer_one_is_not),
        sandbox_test(strangers_do_not_keep_a_peer_out),
        sandbox_test(a_link_ends_when_the_ca_that_vouched_for_it_is_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
