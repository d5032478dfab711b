#include "tests/simulator/post.h"

#include "tests/simulator/bulks.h"

#include <stdarg.h>
#include <stdio.h>

void *post_allocate(struct post *post, size_t size)
{
    void *memory = memory_zeroed(1, size);
    buffer_put(&post->allocations, bytes_of((void *)&memory, sizeof memory));
    return memory;
}

uint64_t post_between(struct post *post, uint64_t low, uint64_t high)
{
    return timeline_between(&post->world->timeline, low, high);
}

bool post_chance(struct post *post, unsigned percent)
{
    return timeline_chance(&post->world->timeline, percent);
}

void post_count(struct post *post, enum covered covered)
{
    simulation_count(post->simulation, covered);
}

void post_fail(struct post *post, const struct letter *letter, const char *format, ...)
{
    char text[ERROR_TEXT_BYTES_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (letter != NULL)
        timeline_fail(&post->world->timeline, "%s: letter %" PRIu64 " %s", post->name, letter->form.serial, text);
    else
        timeline_fail(&post->world->timeline, "%s: %s", post->name, text);
}

static void take_turn(struct timer *timer)
{
    struct post *post = CONTAINER_OF(timer, struct post, next);
    uint32_t node = simulation_pick_node(post->simulation);
    if (node != 0 && post_chance(post, 35))
        tray_stir(&post->trays[post_between(post, 0, post->tray_count - 1)], node);
    else if (node != 0)
        post->act(post, node);
    timer_start(timer, post_between(post, 0, post_chance(post, 40) ? 1 : 200));
}

void *post_new(size_t size, struct simulation *simulation, const char *name,
               void (*act)(struct post *post, uint32_t node))
{
    struct post *post = memory_zeroed(1, size);
    *post = (struct post){.simulation = simulation, .world = simulation->world, .name = name, .act = act};
    post->letters = (struct letter **)memory_zeroed(2, sizeof(struct letter *));
    timer_init(&post->next, &simulation->timeline->scheduler, take_turn);
    timeline_note(simulation->timeline, "the workload of %s starts", name);
    return post;
}

void *post_start(struct post *post)
{
    timer_start(&post->next, 0);
    return post;
}

void post_stop(void *context)
{
    struct post *post = context;
    timer_stop(&post->next);
    for (size_t i = 0; i < post->tray_count; i++)
        inbox_close(&post->trays[i].inbox);
    for (struct chore *chore = post->chores; chore != NULL; chore = chore->next)
        operation_await(post->world, &chore->operation);
    world_run_for(post->world, POST_LOCK_MS + SECOND_MS);
}

void post_free(void *context)
{
    struct post *post = context;
    FOR_LETTERS (letter, post)
        buffer_free(&letter->encoded);
    for (struct chore *chore = post->chores; chore != NULL; chore = chore->next)
        messages_free(&chore->operation.peeked);
    for (size_t i = 0; i < post->allocations.size / sizeof(void *); i++)
        free(((void **)post->allocations.data)[i]);
    buffer_free(&post->allocations);
    free((void *)post->letters);
    free(post);
}

struct settings post_settings(void)
{
    struct settings settings;
    settings_init(&settings);
    settings.values[SETTING_LOCK_DURATION] = POST_LOCK_MS;
    settings.values[SETTING_MAX_DELIVERY_COUNT] = INT32_MAX;
    return settings;
}

void post_await(struct post *post, struct chore *chore, const char *what)
{
    if (operation_await(post->world, &chore->operation) != RB_OK)
        post_fail(post, NULL, "%s failed in a whole cluster: %s", what, chore->operation.outcome.text);
}

struct address post_create(struct post *post, enum entity_kind kind, const char *name, const struct settings *settings)
{
    struct address address = client_create(post->world, kind, name, settings);
    if (address.entity == 0)
        post_fail(post, NULL, "a whole cluster does not create %s", name);
    return address;
}

struct address post_subscribe(struct post *post, struct address topic, const char *name,
                              const struct settings *settings, const struct rule *rule)
{
    struct address address = client_subscribe(post->world, topic.entity, name, settings, rule);
    if (address.subscription == 0)
        post_fail(post, NULL, "a whole cluster does not create the subscription %s", name);
    return address;
}

static void note_removal(struct chore *chore, enum status outcome)
{
    struct copy *copy = chore->copy;
    copy->removals -= outcome != RB_OK && outcome != RB_TIMEOUT;
    if (outcome != RB_OK)
        return;
    if (copy->removed != 0)
        post_fail(chore->post, copy->letter, "was removed from %s twice", copy->tray->name);
    copy->removed = chore->removal;
}

static void on_finished(struct operation *operation)
{
    struct chore *chore = CONTAINER_OF(operation, struct chore, operation);
    uint64_t moment = ++chore->post->moment;
    for (size_t i = 0; i < chore->letter_count; i++) {
        chore->letters[i]->outcome = operation->outcome.code;
        chore->letters[i]->answered = moment;
        timeline_note(&chore->post->world->timeline, "%s: letter %" PRIu64 " has the outcome %d", chore->post->name,
                      chore->letters[i]->form.serial, operation->outcome.code);
    }
    if (chore->removal != 0)
        note_removal(chore, operation->outcome.code);
    if (chore->then != NULL)
        chore->then(chore);
}

struct chore *post_chore(struct post *post, void (*then)(struct chore *chore))
{
    struct chore *chore = post_allocate(post, sizeof *chore);
    *chore = (struct chore){.operation.finished = on_finished, .post = post, .then = then, .next = post->chores};
    operation_call(&chore->operation);
    return post->chores = chore;
}

struct letter *chore_write(struct chore *chore, struct letter_form form)
{
    struct post *post = chore->post;
    struct letter *letter = post_allocate(post, sizeof *letter);
    form.serial = ++post->letter_count;
    if (chore->letter_count == 0 && post_chance(post, 15))
        form.bulk_bytes = post_between(post, 1, 7 * SMALL_PIECE_BYTES);
    post->letters = (struct letter **)memory_resize((void *)post->letters, form.serial + 2, sizeof(struct letter *));
    post->letters[form.serial] = letter;
    post->letters[form.serial + 1] = NULL;
    CHECK(chore->letter_count < POST_BATCH_MAX);
    chore->letters[chore->letter_count++] = letter;
    *letter = (struct letter){
        .form = form, .batch = chore->letters[0], .outcome = RB_TIMEOUT, .sent = ++post->moment, .answered = NEVER};
    letter_encode(&letter->encoded, &form);
    return letter;
}

void chore_remove(struct chore *chore, struct copy *copy, enum settlement removal)
{
    chore->copy = copy;
    chore->removal = removal;
    copy->removals++;
}

static void on_numbered(struct schedule_call *call, uint64_t sequence)
{
    struct chore *chore = CONTAINER_OF(call, struct chore, operation.schedule);
    CHECK(chore->numbered < chore->letter_count);
    chore->letters[chore->numbered++]->number = sequence;
}

void chore_send(struct chore *chore, uint32_t node, struct address address, bool tells_numbers)
{
    struct gateway *gateway = world_gateway(chore->post->world, node);
    struct incoming_message messages[POST_BATCH_MAX] = {0};
    for (size_t i = 0; i < chore->letter_count; i++)
        messages[i] = bulks_upload(gateway, address, NULL, NULL, buffer_bytes(&chore->letters[i]->encoded));
    chore->operation.schedule.numbered = on_numbered;
    if (tells_numbers)
        gateway_schedule(gateway, address, messages, chore->letter_count, &chore->operation.schedule);
    else
        gateway_send(gateway, address, messages, chore->letter_count, chore_call(chore));
    for (size_t i = 0; i < chore->letter_count; i++)
        bulk_release(messages[i].bulk);
}

struct chore *post_settle(struct copy *copy, uint32_t node, enum settlement settlement, struct lock_token token)
{
    struct chore *chore = post_chore(copy->tray->post, NULL);
    chore->copy = copy;
    if (settlement == SETTLE_COMPLETE || settlement == SETTLE_DEAD_LETTER)
        chore_remove(chore, copy, settlement);
    start_settle(chore->post->world, node, copy->tray->address, settlement, token, &chore->operation);
    return chore;
}

static void on_turned(struct chore *chore)
{
    struct dial *dial = chore->subject;
    bool was_certain = chore->value != 0;
    if (chore->operation.outcome.code == RB_OK && was_certain && dial->era_count < ERAS_MAX) {
        dial->eras[dial->era_count++] = (struct era){chore->post->moment, NEVER, dial->value};
        dial->in_doubt = false;
    }
}

struct chore *dial_turn(struct post *post, struct dial *dial, uint64_t value)
{
    if (dial->change != NULL && call_is_running(chore_call(dial->change)))
        return NULL;
    if (dial->change == NULL)
        dial->eras[dial->era_count++] = (struct era){0, NEVER, 0};
    struct era *last = &dial->eras[dial->era_count - 1];
    last->until = MIN(last->until, post->moment + 1);
    post->moment++;
    dial->value = value;
    dial->change = post_chore(post, on_turned);
    dial->change->subject = dial;
    dial->change->value = !dial->in_doubt;
    dial->in_doubt = true;
    return dial->change;
}

bool dial_read(const struct dial *dial, const struct letter *letter, uint64_t *value)
{
    *value = 0;
    for (const struct era *era = dial->eras; letter->outcome == RB_OK && era < dial->eras + dial->era_count; era++) {
        if (era->from < letter->sent && letter->answered < era->until) {
            *value = era->value;
            return true;
        }
    }
    return dial->change == NULL;
}

static void change_status(struct chore *chore, uint32_t node, uint64_t id, enum entity_status status)
{
    struct gateway *gateway = world_gateway(chore->post->world, node);
    struct settings settings = catalog_entity(gateway_catalog(gateway), id)->settings;
    settings.values[SETTING_STATUS] = status;
    manage_update_entity(gateway, id, 0, &settings, NULL, chore_call(chore));
}

void dial_status(struct post *post, struct dial *dial, uint32_t node, uint64_t entity, enum entity_status status)
{
    status = dial->value == STATUS_ACTIVE ? status : STATUS_ACTIVE;
    bool known = catalog_entity(gateway_catalog(world_gateway(post->world, node)), entity) != NULL;
    struct chore *chore = known ? dial_turn(post, dial, status) : NULL;
    if (chore != NULL)
        change_status(chore, node, entity, status);
}

void post_enable(struct post *post, uint64_t entity)
{
    struct chore *chore = post_chore(post, NULL);
    change_status(chore, 1, entity, STATUS_ACTIVE);
    post_await(post, chore, "enabling");
}
