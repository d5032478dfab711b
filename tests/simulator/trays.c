/* The receiving half of post.h. */
#include "tests/simulator/bulks.h"
#include "tests/simulator/post.h"

enum { CALM_LOOKS_MAX = 120 };

struct tray *post_add_tray(struct post *post, const char *name, struct address address, enum subqueue subqueue)
{
    CHECK(post->tray_count < TRAYS_MAX);
    address.subqueue = subqueue;
    post->trays[post->tray_count] = (struct tray){.post = post, .name = name, .address = address};
    return &post->trays[post->tray_count++];
}

struct copy *tray_note(struct tray *tray, const struct outgoing_message *message)
{
    struct post *post = tray->post;
    uint64_t serial = letter_serial(message->encoded);
    if (serial == 0 || serial > post->letter_count ||
        !bytes_equal(message->encoded, buffer_bytes(&post->letters[serial]->encoded))) {
        post_fail(post, NULL, "%s holds a message that nobody sent", tray->name);
        return NULL;
    }
    struct letter *letter = post->letters[serial];
    timeline_note(&post->world->timeline, "%s: letter %" PRIu64 " is seen in %s as %" PRIx64, post->name, serial,
                  tray->name, message->sequence);
    for (struct copy *copy = letter->copies; copy != NULL; copy = copy->next)
        if (copy->tray == tray && copy->sequence == message->sequence)
            return copy;
    uint8_t *amendments = post_allocate(post, message->amendments.size);
    bytes_copy(amendments, message->amendments);
    struct copy *copy = post_allocate(post, sizeof *copy);
    *copy = (struct copy){.letter = letter,
                          .tray = tray,
                          .sequence = message->sequence,
                          .enqueued_ms = message->enqueued_ms,
                          .amendments = bytes_of(amendments, message->amendments.size),
                          .next = letter->copies};
    return letter->copies = copy;
}

void tray_complete_mostly(struct copy *copy, const struct outgoing_message *message, uint32_t node)
{
    struct post *post = copy->tray->post;
    if (post_chance(post, 92))
        post_settle(copy, node, post_chance(post, 85) ? SETTLE_COMPLETE : SETTLE_ABANDON, message->token);
}

static bool on_offered(struct inbox *inbox, const struct outgoing_message *message)
{
    struct tray *tray = CONTAINER_OF(inbox, struct tray, inbox);
    struct copy *copy = tray_note(tray, message);
    if (copy != NULL)
        (tray->handle != NULL ? tray->handle : tray_complete_mostly)(copy, message, inbox->node);
    return true;
}

void tray_stir(struct tray *tray, uint32_t node)
{
    struct post *post = tray->post;
    struct inbox *inbox = &tray->inbox;
    uint32_t credit = (uint32_t)post_between(post, 0, 12);
    if (tray->has_sessions || tray->unread || (inbox->receiver != NULL && !world_is_running(post->world, inbox->node)))
        return;
    if (inbox->receiver == NULL) {
        inbox_open(inbox, post->world, node, tray->address, RECEIVE_PEEK_LOCK, credit);
        inbox->offered = on_offered;
    } else if (post_chance(post, 80)) {
        receiver_set_credit(inbox_receiver(inbox), credit);
    } else if (post_chance(post, 50)) {
        receiver_drain(inbox_receiver(inbox));
    } else {
        inbox_close(inbox);
    }
}

static bool exists(const struct tray *tray)
{
    const struct entity *entity =
        catalog_entity(gateway_catalog(world_gateway(tray->post->world, 1)), tray->address.entity);
    return entity != NULL && catalog_settings(entity, tray->address.subscription) != NULL;
}

static bool is_calm(struct post *post)
{
    for (const struct tray *tray = post->trays; tray < post->trays + post->tray_count; tray++) {
        if (!exists(tray))
            continue;
        struct entity_counts counts = client_counts(post->world, 1, tray->address.entity);
        if (counts.scheduled + counts.transferring > 0 ||
            (tray->address.subscription != 0 && client_counts_at(post->world, 1, tray->address).transferring > 0))
            return false;
    }
    return true;
}

/* Trays are in the order in which messages move, so none slips behind the search. */
void post_await_calm(struct post *post)
{
    for (unsigned looks = 0; !timeline_has_failed(&post->world->timeline) && !is_calm(post); looks++) {
        if (looks == CALM_LOOKS_MAX)
            post_fail(post, NULL, "messages stay scheduled, or on their way");
        world_run_for(post->world, SECOND_MS / 2);
    }
}

/* One that has expired is not found, and is dead-lettered by the attempt. */
static void take_deferred(struct tray *tray, struct copy *copy)
{
    struct chore *chore = post_chore(tray->post, NULL);
    start_fetch(tray->post->world, 1, tray->address, RECEIVE_AND_DELETE, &copy->sequence, 1, &chore->operation);
    enum status outcome = operation_await(tray->post->world, &chore->operation);
    copy->left = outcome == RB_OK && chore->operation.peeked.count == 1;
    if (!copy->left && (outcome != RB_MESSAGE_NOT_FOUND || copy->letter->form.time_to_live_ms == 0))
        post_fail(tray->post, copy->letter, "is deferred, and cannot be fetched");
}

/* With sessions, takes those of the next one. */
static size_t take_available(struct tray *tray, size_t count)
{
    struct world *world = tray->post->world;
    struct inbox inbox;
    uint32_t node = simulation_pick_node(tray->post->simulation);
    if (tray->has_sessions)
        inbox_open_session(&inbox, world, node, tray->address, RECEIVE_AND_DELETE, NULL, UINT32_MAX);
    else
        inbox_open(&inbox, world, node, tray->address, RECEIVE_AND_DELETE, UINT32_MAX);
    inbox_await(&inbox, tray->has_sessions ? 1 : count, 30 * SECOND_MS);
    bulks_await(world);
    world_run_for(world, 50);
    if (inbox.failure.code != RB_OK)
        post_fail(tray->post, NULL, "%s cannot be read: %s", tray->name, inbox.failure.text);
    size_t taken = inbox.taken.count;
    for (size_t i = 0; i < taken; i++) {
        const struct copy *copy = tray_note(tray, &inbox.taken.list[i]);
        if (copy != NULL && !copy->left)
            post_fail(tray->post, copy->letter, "is delivered from %s, where a peek did not show it", tray->name);
    }
    inbox_close(&inbox);
    return taken;
}

static void empty_tray(struct tray *tray)
{
    struct post *post = tray->post;
    struct entity_counts counts = client_counts_at(post->world, 1, tray->address);
    const uint64_t counted[] = {counts.active, counts.dead_lettered, counts.transfer_dead_lettered};
    struct messages contents = client_browse(post->world, 1, tray->address);
    size_t deferred = 0, taken = 0;
    for (size_t i = 0; i < contents.count; i++) {
        struct copy *copy = tray_note(tray, &contents.list[i]);
        if (copy == NULL)
            break;
        if (copy->removed != 0)
            post_fail(post, copy->letter, "was removed from %s, and is still there", tray->name);
        copy->left = true;
        if (contents.list[i].state == VISIBLE_DEFERRED) {
            take_deferred(tray, copy);
            deferred++;
        }
    }
    for (size_t more = 1; more > 0 && taken + deferred < contents.count; taken += more)
        more = take_available(tray, contents.count - deferred - taken);
    if (contents.count != counted[tray->address.subqueue] || taken + deferred != contents.count ||
        (tray->address.subqueue == SUBQUEUE_MAIN && deferred != counts.deferred))
        post_fail(post, NULL,
                  "%s counts %" PRIu64 " messages and %" PRIu64 " deferred, shows %zu and %zu, and delivers %zu",
                  tray->name, counted[tray->address.subqueue], counts.deferred, contents.count, deferred, taken);
    messages_free(&contents);
}

static void review_copies(struct post *post, const struct letter *letter)
{
    if (letter->copies != NULL && letter->outcome != RB_OK && letter->outcome != RB_TIMEOUT)
        post_fail(post, letter, "was refused or rolled back, and is in %s", letter->copies->tray->name);
    for (const struct copy *copy = letter->copies; copy != NULL; copy = copy->next)
        if (!copy->left && copy->removals == 0 && !copy->tray->may_lose)
            post_fail(post, letter, "has vanished from %s", copy->tray->name);
}

void post_empty(struct post *post)
{
    struct tray *end = post->trays + post->tray_count;
    post_await_calm(post);
    for (struct tray *tray = post->trays; tray < end && !timeline_has_failed(&post->world->timeline); tray++)
        if (exists(tray))
            empty_tray(tray);
    bulks_await(post->world); /* A large letter is deleted only once it has been read. */
    world_run_for(post->world, 100);
    for (struct tray *tray = post->trays; tray < end; tray++)
        if (exists(tray) && client_counts(post->world, 1, tray->address.entity).size_bytes != 0)
            post_fail(post, NULL, "%s is empty, and its entity counts bytes", tray->name);
    FOR_LETTERS (letter, post)
        review_copies(post, letter);
}

size_t letter_copies(const struct letter *letter, const struct tray *tray)
{
    size_t count = 0;
    for (const struct copy *copy = letter->copies; copy != NULL; copy = copy->next)
        count += tray == NULL || copy->tray == tray;
    return count;
}

const struct copy *letter_copy(const struct letter *letter, const struct tray *tray)
{
    const struct copy *copy = letter->copies;
    while (copy != NULL && copy->tray != tray)
        copy = copy->next;
    return copy;
}

void post_expect(struct post *post, const struct letter *letter, const struct tray *tray, size_t copies)
{
    if (letter_copies(letter, tray) != copies)
        post_fail(post, letter, "has %zu copies in %s, not %zu", letter_copies(letter, tray),
                  tray != NULL ? tray->name : "all", copies);
}

bool post_expect_once(struct post *post, const struct letter *letter, const struct tray *tray)
{
    bool stored = letter->outcome == RB_OK || letter_copies(letter->batch, tray) > 0;
    post_expect(post, letter, tray, stored);
    return stored;
}

static const char *key_of_letter(const struct letter *letter)
{
    return letter->form.session != NULL ? letter->form.session : letter->form.partition_key;
}

static bool went_first(const struct letter *a, const struct letter *b)
{
    return (a->outcome == RB_OK && a->answered < b->sent) || (a->batch == b->batch && a->sent < b->sent);
}

void tray_expect_order(struct tray *tray, bool keyless)
{
    struct post *post = tray->post;
    FOR_LETTERS (letter, post) {
        const struct copy *copy = letter_copy(letter, tray);
        if (copy == NULL || (key_of_letter(letter) == NULL && !keyless))
            continue;
        for (uint64_t serial = 1; serial < letter->form.serial; serial++) {
            const struct letter *earlier = post->letters[serial];
            const struct copy *other =
                key_of_letter(earlier) == key_of_letter(letter) ? letter_copy(earlier, tray) : NULL;
            if (other != NULL && (other->sequence ^ copy->sequence) >> SEQUENCE_PARTITION_SHIFT != 0)
                post_fail(post, letter, "has the key of letter %" PRIu64 ", and another partition", serial);
            if (other != NULL && went_first(earlier, letter) && other->sequence >= copy->sequence)
                post_fail(post, letter, "has overtaken letter %" PRIu64 " in %s", serial, tray->name);
        }
    }
}
