/* Duplicate detection: an id is stored once in a window, whichever nodes its repeats go through. */
#include "tests/simulator/post.h"

#include <stdio.h>

enum { WINDOW_MS = 20000, ID_BYTES = 24 };

static void write_letter(struct chore *chore)
{
    struct post *post = chore->post;
    if (post->letter_count > 0 && post_chance(post, 50)) {
        chore_write(chore,
                    (struct letter_form){.id = post->letters[post_between(post, 1, post->letter_count)]->form.id});
        return;
    }
    char *id = post_allocate(post, ID_BYTES);
    snprintf(id, ID_BYTES, "id-%zu", post->letter_count);
    chore_write(chore, (struct letter_form){.id = id});
}

static void act(struct post *post, uint32_t node)
{
    struct chore *chore = post_chore(post, NULL);
    for (uint64_t count = post_chance(post, 80) ? 1 : 4; count > 0; count--)
        write_letter(chore);
    chore_send(chore, node, post->trays[0].address, chore->letter_count == 1);
}

static void *start(struct simulation *simulation)
{
    struct post *post = post_new(sizeof *post, simulation, "duplicates", act);
    struct settings settings = post_settings();
    settings.values[SETTING_DUPLICATE_DETECTION] = true;
    settings.values[SETTING_DUPLICATE_WINDOW] = WINDOW_MS;
    settings.values[SETTING_PARTITIONS] = post_chance(post, 30) ? 2 : 1;
    post_add_tray(post, "unique", post_create(post, ENTITY_QUEUE, "unique", &settings), SUBQUEUE_MAIN);
    return post_start(post);
}

static void review(struct post *post, const struct letter *repeat)
{
    const struct copy *own = repeat->copies;
    bool survived = false;
    post_expect(post, repeat, NULL, own != NULL);
    FOR_LETTERS (letter, post) {
        const struct copy *other = letter->form.id == repeat->form.id ? letter->copies : NULL;
        if (other == NULL)
            continue;
        survived |= repeat->number == 0 || repeat->number == other->sequence;
        if (own != NULL && own != other && own->enqueued_ms >= other->enqueued_ms &&
            own->enqueued_ms < other->enqueued_ms + WINDOW_MS)
            post_fail(post, repeat, "was stored within the window of letter %" PRIu64, letter->form.serial);
    }
    if (repeat->outcome == RB_OK && !survived)
        post_fail(post, repeat, "was acknowledged, and nothing with its id and number was stored");
    if (repeat->outcome == RB_OK && own == NULL)
        post_count(post, COVERED_DUPLICATES);
}

static void finish(void *context)
{
    struct post *post = context;
    world_run_for(post->world, WINDOW_MS);
    struct chore *late = post_chore(post, NULL);
    const struct letter *again =
        chore_write(late, (struct letter_form){.id = post->letter_count > 0 ? post->letters[1]->form.id : "id"});
    chore_send(late, 1, post->trays[0].address, false);
    post_await(post, late, "a send");
    post_empty(post);
    post_expect(post, again, NULL, 1);
    FOR_LETTERS (letter, post)
        review(post, letter);
}

const struct workload DUPLICATE_WORKLOAD = {start, post_stop, finish, post_free};
