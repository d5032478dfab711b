/* Scheduling and cancelling, time to live, and deferral in one queue; deleting in batches from another. */
#include "tests/simulator/post.h"

enum { DELAY_MS_MAX = 6000, LIFE_MS_MAX = 3000, DELETE_MAX = 4 };

struct timing {
    struct post post;
    struct tray *main, *dead, *pile;
    struct copy *deferred[8];
    uint64_t deleted, perhaps_deleted;
};

/* All times here are the partition's own, and a lock's deadline tells when it was granted. */
static void check_times(const struct copy *copy, const struct outgoing_message *message)
{
    struct post *post = copy->tray->post;
    const struct letter_form *form = &copy->letter->form;
    uint64_t granted_ms = message->locked_until_ms - POST_LOCK_MS;
    bool expired = form->time_to_live_ms != 0 && granted_ms >= message->enqueued_ms + form->time_to_live_ms;
    if (granted_ms < form->due_ms)
        post_fail(post, copy->letter, "was delivered before it was due");
    if (expired != (copy->tray->address.subqueue == SUBQUEUE_DEAD_LETTER))
        post_fail(post, copy->letter, expired ? "was delivered after it had expired" : "expired early");
}

static void on_deferred(struct chore *chore)
{
    struct timing *timing = (struct timing *)chore->post;
    if (chore->operation.outcome.code != RB_OK)
        return;
    timing->deferred[post_between(chore->post, 0, ARRAY_LENGTH(timing->deferred) - 1)] = chore->copy;
    chore->copy->letter->value = MAX(chore->copy->letter->value, chore->value);
}

/* A letter's value is the deadline of a lock under which it was deferred. */
static void handle(struct copy *copy, const struct outgoing_message *message, uint32_t node)
{
    struct post *post = copy->tray->post;
    bool in_main = copy->tray->address.subqueue == SUBQUEUE_MAIN;
    check_times(copy, message);
    if (in_main && message->state == VISIBLE_ACTIVE && copy->letter->value != 0 &&
        message->locked_until_ms > copy->letter->value)
        post_fail(post, copy->letter, "was deferred, and delivered unasked");
    if (!in_main || post_chance(post, 70)) {
        tray_complete_mostly(copy, message, node);
        return;
    }
    struct chore *chore = post_settle(copy, node, SETTLE_DEFER, message->token);
    chore->then = on_deferred;
    chore->value = message->locked_until_ms;
}

static void on_fetched(struct chore *chore)
{
    const struct messages *found = &chore->operation.peeked;
    if (chore->operation.outcome.code != RB_OK)
        return;
    if (found->count != 1 || tray_note(chore->copy->tray, &found->list[0]) != chore->copy ||
        found->list[0].state != VISIBLE_DEFERRED) {
        post_fail(chore->post, chore->copy->letter, "was fetched, and something else came");
        return;
    }
    post_count(chore->post, COVERED_FETCHED);
    check_times(chore->copy, &found->list[0]);
    /* After the workload has stopped, the lock is left to lapse. */
    if (timer_is_running(&chore->post->next))
        handle(chore->copy, &found->list[0], (uint32_t)chore->value);
}

static void fetch(struct timing *timing, uint32_t node)
{
    struct copy *copy = timing->deferred[post_between(&timing->post, 0, ARRAY_LENGTH(timing->deferred) - 1)];
    if (copy == NULL)
        return;
    struct chore *chore = post_chore(&timing->post, on_fetched);
    chore->copy = copy;
    chore->value = node;
    start_fetch(timing->post.world, node, timing->main->address, RECEIVE_PEEK_LOCK, &copy->sequence, 1,
                &chore->operation);
}

static void on_cancelled(struct chore *chore)
{
    struct letter *letter = chore->subject;
    enum status outcome = chore->operation.outcome.code;
    if (outcome == RB_OK && letter->cancelled)
        post_fail(chore->post, letter, "was cancelled twice");
    letter->cancelled |= outcome == RB_OK;
    letter->cancels -= outcome != RB_OK && outcome != RB_TIMEOUT;
}

static void cancel(struct timing *timing, uint32_t node)
{
    struct post *post = &timing->post;
    struct letter *letter =
        post->letters[post->letter_count - post_between(post, 0, MIN(post->letter_count, (size_t)20))];
    if (letter == NULL || letter->outcome != RB_OK || letter->number == 0)
        return;
    struct chore *chore = post_chore(post, on_cancelled);
    chore->subject = letter;
    letter->cancels++;
    gateway_cancel_scheduled(world_gateway(post->world, node), timing->main->address, &letter->number, 1,
                             chore_call(chore));
}

static void on_batch_deleted(struct chore *chore)
{
    struct timing *timing = (struct timing *)chore->post;
    if (chore->operation.outcome.code == RB_TIMEOUT)
        return;
    timing->perhaps_deleted -= DELETE_MAX;
    timing->deleted += chore->operation.count.count;
}

static void send_timed(struct timing *timing, uint32_t node)
{
    struct post *post = &timing->post;
    struct chore *chore = post_chore(post, NULL);
    bool schedules = post_chance(post, 50);
    for (uint64_t count = post_chance(post, 80) ? 1 : 3; count > 0; count--) {
        struct letter_form form = {.partition_key = post_chance(post, 50) ? "tick" : "tock"};
        form.due_ms =
            schedules ? timeline_unix_ms(&post->world->timeline) + post_between(post, 0, DELAY_MS_MAX) - 500 : 0;
        form.time_to_live_ms = post_chance(post, 50) ? (uint32_t)post_between(post, 1, LIFE_MS_MAX) : 0;
        chore_write(chore, form);
    }
    chore_send(chore, node, timing->main->address, schedules && post_chance(post, 80));
}

static void act(struct post *post, uint32_t node)
{
    struct timing *timing = (struct timing *)post;
    uint64_t choice = post_between(post, 1, 100);
    if (choice <= 45) {
        send_timed(timing, node);
    } else if (choice <= 65) {
        cancel(timing, node);
    } else if (choice <= 82) {
        fetch(timing, node);
    } else if (choice <= 96) {
        struct chore *chore = post_chore(post, NULL);
        chore_write(chore, (struct letter_form){.subject = "pile"});
        chore_send(chore, node, timing->pile->address, false);
    } else {
        timing->perhaps_deleted += DELETE_MAX;
        gateway_delete_batch(world_gateway(post->world, node), timing->pile->address, (struct bytes){0}, DELETE_MAX,
                             NEVER, &post_chore(post, on_batch_deleted)->operation.count);
    }
}

static void *start(struct simulation *simulation)
{
    struct timing *timing = post_new(sizeof *timing, simulation, "timing", act);
    struct post *post = &timing->post;
    struct settings settings = post_settings();
    timing->pile = post_add_tray(post, "pile", post_create(post, ENTITY_QUEUE, "pile", &settings), SUBQUEUE_MAIN);
    timing->pile->unread = true;
    settings.values[SETTING_DEAD_LETTER_EXPIRED] = true;
    settings.values[SETTING_PARTITIONS] = post_chance(post, 25) ? 3 : 1;
    timing->main = post_add_tray(post, "timed", post_create(post, ENTITY_QUEUE, "timed", &settings), SUBQUEUE_MAIN);
    timing->dead = post_add_tray(post, "expired", timing->main->address, SUBQUEUE_DEAD_LETTER);
    timing->main->handle = timing->dead->handle = handle;
    timing->main->may_lose = true;
    return post_start(post);
}

static void review(struct timing *timing, const struct letter *letter)
{
    struct post *post = &timing->post;
    const struct copy *alive = letter_copy(letter, timing->main), *dead = letter_copy(letter, timing->dead);
    if (letter->cancelled) {
        post_expect(post, letter, NULL, 0);
        post_count(post, COVERED_CANCELLED);
        return;
    }
    post_expect(post, letter, NULL, (size_t)(alive != NULL) + (dead != NULL));
    if (letter->copies == NULL) {
        if (letter->outcome == RB_OK && letter->cancels == 0)
            post_fail(post, letter, "was lost");
        return;
    }
    if (letter->copies->enqueued_ms < letter->form.due_ms)
        post_fail(post, letter, "was enqueued before it was due");
    if (alive != NULL && (dead != NULL ? alive->left || alive->removed != 0 || alive->sequence != dead->sequence
                                       : !alive->left && alive->removals == 0))
        post_fail(post, letter, dead != NULL ? "has expired, and lived on" : "has vanished");
    if (dead != NULL &&
        (letter->form.time_to_live_ms == 0 ||
         !bytes_equal(amended_text(dead->amendments, "DeadLetterReason"), bytes_of_text("TTLExpiredException"))))
        post_fail(post, letter, "was dead-lettered without cause");
    if (alive != NULL && alive->left && letter->form.time_to_live_ms != 0)
        post_fail(post, letter, "never expired");
    if (letter->form.due_ms != 0)
        post_count(post, COVERED_SCHEDULED);
    if (dead != NULL)
        post_count(post, COVERED_OUTLIVED);
}

static void finish(void *context)
{
    struct timing *timing = context;
    struct post *post = context;
    uint64_t missing = 0, perhaps_missing = 0;
    post_await_calm(post);
    world_run_for(post->world, LIFE_MS_MAX + SECOND_MS);
    post_empty(post);
    FOR_LETTERS (letter, post) {
        if (letter->form.subject == NULL)
            review(timing, letter);
        else if (letter->copies != NULL)
            post_expect(post, letter, NULL, 1);
        else
            *(letter->outcome == RB_OK ? &missing : &perhaps_missing) += 1;
    }
    if (missing > timing->deleted + timing->perhaps_deleted || missing + perhaps_missing < timing->deleted)
        post_fail(post, NULL, "%" PRIu64 " letters were deleted in batches, and %" PRIu64 " are gone", timing->deleted,
                  missing);
    post->simulation->coverage->counts[COVERED_BATCH_DELETED] += timing->deleted;
}

const struct workload TIMING_WORKLOAD = {start, post_stop, finish, post_free};
