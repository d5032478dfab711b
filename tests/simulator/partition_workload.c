/* A partitioned queue whose status changes: a key keeps its partition and its order, a batch with several keys is
 * whole, and nothing is taken or handed out while that is disabled. */
#include "tests/simulator/post.h"

static const char *const KEYS[] = {NULL, NULL, "north", "south", "east", "west", "up"};

struct spread {
    struct post post;
    struct tray *main, *refused;
    struct dial status;
    bool changes_status;
};

/* A sender that waits for each answer, and sends the next at once. */
static void send_follower(struct chore *chore)
{
    struct post *post = chore->post;
    if (chore->operation.outcome.code != RB_OK || !timer_is_running(&post->next))
        return;
    struct chore *next = post_chore(post, NULL);
    chore_write(next,
                (struct letter_form){.partition_key = chore->letters[chore->letter_count - 1]->form.partition_key});
    chore_send(next, (uint32_t)chore->value, post->trays[0].address, false);
}

static void on_peeked(struct chore *chore)
{
    struct letter span = {
        .outcome = chore->operation.outcome.code, .sent = chore->value, .answered = chore->post->moment};
    uint64_t status;
    if (dial_read(&((struct spread *)chore->post)->status, &span, &status) && status & STATUS_RECEIVE_DISABLED)
        post_fail(chore->post, NULL, "a queue was read while that was disabled");
}

static void act(struct post *post, uint32_t node)
{
    struct spread *spread = (struct spread *)post;
    if (spread->changes_status && post_chance(post, 8)) {
        dial_status(post, &spread->status, node, spread->main->address.entity,
                    (enum entity_status)post_between(post, STATUS_SEND_DISABLED, STATUS_DISABLED));
    } else if (post_chance(post, 8)) {
        struct chore *chore = post_chore(post, on_peeked);
        chore->value = ++post->moment;
        start_peek(post->world, node, spread->main->address, 0, 2, &chore->operation);
    } else if (post_chance(post, 40)) {
        tray_stir(spread->main, node);
    } else {
        struct chore *chore = post_chore(post, post_chance(post, 40) ? send_follower : NULL);
        chore->value = node;
        for (uint64_t count = post_chance(post, 60) ? 1 : 3; count > 0; count--)
            chore_write(chore, (struct letter_form){
                                   .partition_key = KEYS[post_between(post, 0, ARRAY_LENGTH(KEYS) - 1)], .size = 40});
        chore_send(chore, node, spread->main->address, false);
    }
}

static void *start(struct simulation *simulation)
{
    struct spread *spread = post_new(sizeof *spread, simulation, "partitions", act);
    struct post *post = &spread->post;
    struct settings settings = post_settings();
    settings.values[SETTING_PARTITIONS] = post_between(post, 2, 4);
    spread->changes_status = post_chance(post, 50);
    spread->main = post_add_tray(post, "spread", post_create(post, ENTITY_QUEUE, "spread", &settings), SUBQUEUE_MAIN);
    spread->refused = post_add_tray(post, "refused", spread->main->address, SUBQUEUE_TRANSFER_DEAD_LETTER);
    spread->refused->unread = true;
    return post_start(post);
}

static void finish(void *context)
{
    struct spread *spread = context;
    struct post *post = context;
    post_enable(post, spread->main->address.entity);
    post_empty(post);
    FOR_LETTERS (letter, post) {
        uint64_t status;
        if (letter->outcome == RB_DISABLED)
            post_count(post, COVERED_SENDS_DISABLED);
        if (dial_read(&spread->status, letter, &status) && status & STATUS_SEND_DISABLED)
            post_fail(post, letter, "was taken while sending was disabled");
        if (post_expect_once(post, letter, spread->main) && letter->copies != NULL && letter->batch->copies != NULL &&
            (letter->copies->sequence ^ letter->batch->copies->sequence) >> SEQUENCE_PARTITION_SHIFT != 0)
            post_count(post, COVERED_MIXED_BATCHES);
    }
    tray_expect_order(spread->main, false);
}

const struct workload PARTITION_WORKLOAD = {start, post_stop, finish, post_free};
