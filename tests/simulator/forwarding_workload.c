/* A chain of forwarding queues and subscriptions, whose end may be disabled, full or deleted, and forwards its own
 * dead letters. Each letter arrives once and in order, or is dead-lettered once where it got stuck. */
#include "tests/simulator/post.h"

enum trouble { TROUBLE_NONE, TROUBLE_DISABLED, TROUBLE_FULL, TROUBLE_DELETED };
static const char *const REASONS[] = {"", "MessagingEntityDisabled", "MaxEntitySizeExceeded",
                                      "MessagingEntityNotFound"};
static const char *const HOPS[] = {"hop-1", "hop-2", "hop-3", "hop-4", "hop-5"};

struct chain {
    struct post post;
    enum trouble trouble;
    size_t length, large_letters;
    struct address first;
    struct tray *stuck; /* the last hop's dead letters */
    struct tray *end, *rejects, *morgue;
    struct dial dial;
};

static void handle_at_end(struct copy *copy, const struct outgoing_message *message, uint32_t node)
{
    if (post_chance(copy->tray->post, 30))
        post_settle(copy, node, SETTLE_DEAD_LETTER, message->token);
    else
        tray_complete_mostly(copy, message, node);
}

static void act(struct post *post, uint32_t node)
{
    struct chain *chain = (struct chain *)post;
    if (chain->trouble == TROUBLE_DISABLED && post_chance(post, 8)) {
        dial_status(post, &chain->dial, node, chain->end->address.entity, STATUS_SEND_DISABLED);
    } else if (chain->trouble == TROUBLE_DELETED && chain->dial.change == NULL && post_chance(post, 2)) {
        start_delete(post->world, node, chain->end->address.entity, &dial_turn(post, &chain->dial, 1)->operation);
        chain->end->may_lose = chain->rejects->may_lose = true;
    } else if (post_chance(post, 50)) {
        tray_stir(chain->end, node);
    } else {
        struct chore *chore = post_chore(post, NULL);
        bool large = chain->trouble == TROUBLE_FULL && chain->large_letters < 3 && post_chance(post, 20);
        chain->large_letters += large;
        for (uint64_t count = large || post_chance(post, 80) ? 1 : 3; count > 0; count--)
            chore_write(chore, (struct letter_form){.size = large ? 400 * KIB : 30});
        chore_send(chore, node, chain->first, false);
    }
}

/* Returns where its dead letters lie. */
static struct address create_hop(struct post *post, const char *name, const char *target)
{
    struct settings settings = post_settings();
    settings_set_text(&settings, SETTING_FORWARD_TO, bytes_of_text(target));
    if (post_chance(post, 65))
        return post_create(post, ENTITY_QUEUE, name, &settings);
    return post_subscribe(post, post_create(post, ENTITY_TOPIC, name, NULL), "onward", &settings, NULL);
}

static void *start(struct simulation *simulation)
{
    static const size_t lengths[] = {1, 1, FORWARD_HOPS_MAX + 1, 2, 2, 2, FORWARD_HOPS_MAX, FORWARD_HOPS_MAX + 1};
    struct chain *chain = post_new(sizeof *chain, simulation, "forwarding", act);
    struct post *post = &chain->post;
    chain->length = lengths[post_between(post, 0, ARRAY_LENGTH(lengths) - 1)];
    chain->trouble = chain->length > 2 ? TROUBLE_NONE : (enum trouble)post_between(post, TROUBLE_NONE, TROUBLE_DELETED);

    struct settings settings = post_settings();
    struct address morgue = post_create(post, ENTITY_QUEUE, "morgue", &settings), hops[ARRAY_LENGTH(HOPS)] = {0};
    settings_set_text(&settings, SETTING_FORWARD_DEAD_LETTERS_TO, bytes_of_text("morgue"));
    settings.values[SETTING_MAX_SIZE_MB] = 1;
    struct address end = post_create(post, ENTITY_QUEUE, "end", &settings);
    for (size_t i = chain->length; i-- > 0;)
        hops[i] = create_hop(post, HOPS[i], i + 1 < chain->length ? HOPS[i + 1] : "end");
    chain->first = main_queue(hops[0].entity);
    for (size_t i = 0; i < chain->length; i++) {
        chain->stuck = post_add_tray(post, HOPS[i], hops[i], SUBQUEUE_DEAD_LETTER);
        chain->stuck->unread = i + 1 < chain->length;
    }
    chain->end = post_add_tray(post, "end", end, SUBQUEUE_MAIN);
    chain->end->handle = handle_at_end;
    chain->end->unread = chain->trouble == TROUBLE_FULL;
    chain->rejects = post_add_tray(post, "rejects", end, SUBQUEUE_DEAD_LETTER);
    chain->morgue = post_add_tray(post, "morgue", morgue, SUBQUEUE_MAIN);
    return post_start(post);
}

static void review_stuck(struct chain *chain, const struct copy *stuck)
{
    static const enum covered covered[] = {COVERED_HOP_LIMITS, COVERED_TARGETS_DISABLED, COVERED_TARGETS_FULL,
                                           COVERED_TARGETS_DELETED};
    const char *reason = chain->length > FORWARD_HOPS_MAX ? "MaxTransferHopCountExceeded" : REASONS[chain->trouble];
    if (reason[0] == '\0' || !bytes_equal(amended_text(stuck->amendments, "DeadLetterReason"), bytes_of_text(reason)))
        post_fail(&chain->post, stuck->letter, "was dead-lettered for the wrong reason");
    post_count(&chain->post, covered[chain->trouble]);
}

/* Returns how many copies its dead-lettering has made. At the hop limit it is not forwarded. */
static size_t review_arrived(struct chain *chain, const struct copy *arrived)
{
    struct post *post = &chain->post;
    size_t dead = letter_copies(arrived->letter, chain->length < FORWARD_HOPS_MAX ? chain->morgue : chain->rejects);
    bool must = arrived->removed == SETTLE_DEAD_LETTER && !arrived->tray->may_lose;
    bool may = arrived->removed != SETTLE_COMPLETE && arrived->removals > 0 && !arrived->left;
    if (dead < must || dead > may)
        post_fail(post, arrived->letter, "has become %zu dead letters", dead);
    if (chain->length > FORWARD_HOPS_MAX)
        post_fail(post, arrived->letter, "has passed the hop limit");
    post_count(post, dead > 0 && chain->length < FORWARD_HOPS_MAX ? COVERED_DEAD_LETTERS_FORWARDED : COVERED_FORWARDED);
    return dead;
}

static size_t places_of(const struct chain *chain, const struct letter *letter)
{
    return (size_t)(letter_copy(letter, chain->stuck) != NULL) + (letter_copy(letter, chain->end) != NULL);
}

/* When a target is deleted, nobody can tell whether it had taken what was on its way. */
static void review(struct chain *chain, const struct letter *letter)
{
    struct post *post = &chain->post;
    const struct copy *stuck = letter_copy(letter, chain->stuck), *arrived = letter_copy(letter, chain->end);
    size_t places = places_of(chain, letter);
    uint64_t deleted;
    if (stuck != NULL)
        review_stuck(chain, stuck);
    post_expect(post, letter, NULL, places + (arrived != NULL ? review_arrived(chain, arrived) : 0));
    if (!chain->end->may_lose && places != (letter->outcome == RB_OK || places_of(chain, letter->batch) > 0))
        post_fail(post, letter, "has ended in %zu places", places);
    if (chain->end->may_lose && post->simulation->gentle && dial_read(&chain->dial, letter, &deleted) && deleted)
        post_expect(post, letter, chain->stuck, 1);
}

static void finish(void *context)
{
    struct chain *chain = context;
    post_empty(&chain->post);
    FOR_LETTERS (letter, &chain->post)
        review(chain, letter);
    tray_expect_order(chain->end, true);
}

const struct workload FORWARDING_WORKLOAD = {start, post_stop, finish, post_free};
