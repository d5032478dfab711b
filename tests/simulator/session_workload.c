/* Sessions, of a queue or a subscription: order, one holder at a time, and a state that only its holder can change.
 *
 * A holder reads the state, and writes one whose depth is one more. So two writes of one depth that both took effect
 * show two holders, and a read of less than a confirmed depth is stale. */
#include "broker/gateway/transaction.h"
#include "tests/simulator/post.h"

enum { HOLDERS = 3, DEPTH_MAX = 1024 };
static const char *const NAMES[] = {"ann", "bo", "cy", "di"};

struct session_history {
    uint64_t newest_hold_ms;     /* the first deadline of the newest holding */
    uint64_t depth;              /* the greatest that was confirmed or read */
    uint64_t writers[DEPTH_MAX]; /* the moment of the write that took effect */
    uint64_t newest_sequence;    /* that was delivered */
};

/* One receiver, from its opening to its close. */
struct holding {
    struct sessions *sessions;
    struct inbox inbox;
    enum receive_mode mode;
    struct session_history *history; /* once it has been accepted */
    uint64_t hold_ms, last_sequence;
    struct chore *errand;
    bool knows_depth;
    uint64_t depth;
    struct lock_token unsettled;
    bool has_unsettled;
};

struct sessions {
    struct post post;
    struct address entity;
    struct tray *tray;
    struct session_history histories[ARRAY_LENGTH(NAMES)];
    struct holding *holdings[HOLDERS], *past;
};

static bool is_stale(const struct holding *holding)
{
    return holding->history != NULL && holding->hold_ms < holding->history->newest_hold_ms;
}

static void on_accepted(struct receiver_handler *handler, struct bytes session, uint64_t locked_until_ms)
{
    struct holding *holding = CONTAINER_OF(handler, struct holding, inbox.handler);
    for (size_t i = 0; i < ARRAY_LENGTH(NAMES); i++)
        if (bytes_equal(session, bytes_of_text(NAMES[i])))
            holding->history = &holding->sessions->histories[i];
    CHECK(holding->history != NULL);
    holding->hold_ms = locked_until_ms;
    holding->history->newest_hold_ms = MAX(holding->history->newest_hold_ms, locked_until_ms);
    post_count(&holding->sessions->post, COVERED_SESSIONS_ACCEPTED);
}

static void check_delivery(struct holding *holding, const struct copy *copy, bool is_new)
{
    struct post *post = &holding->sessions->post;
    struct session_history *history = holding->history;
    if (history == NULL || copy->letter->form.session != NAMES[history - holding->sessions->histories]) {
        post_fail(post, copy->letter, "was delivered to the holder of another session");
        return;
    }
    /* A node that was cut off may hand out late what it had taken for deletion. */
    if (copy->sequence <= holding->last_sequence ||
        (is_new && !copy->tray->may_lose && copy->sequence < history->newest_sequence))
        post_fail(post, copy->letter, "was delivered out of its session's order");
    holding->last_sequence = copy->sequence;
    history->newest_sequence = MAX(history->newest_sequence, copy->sequence);
    post_count(post, COVERED_SESSION_DELIVERIES);
}

static bool on_offered(struct inbox *inbox, const struct outgoing_message *message)
{
    struct holding *holding = CONTAINER_OF(inbox, struct holding, inbox);
    struct post *post = &holding->sessions->post;
    uint64_t serial = letter_serial(message->encoded);
    if (post_chance(post, 5))
        return false;
    bool is_new = serial - 1 < post->letter_count && post->letters[serial]->copies == NULL;
    struct copy *copy = tray_note(holding->sessions->tray, message);
    if (copy == NULL)
        return true;
    check_delivery(holding, copy, is_new);
    if (holding->mode == RECEIVE_AND_DELETE) {
        copy->removals++;
    } else if (post_chance(post, 80)) {
        post_settle(copy, inbox->node, SETTLE_COMPLETE, message->token);
    } else {
        holding->unsettled = message->token;
        holding->has_unsettled = true;
    }
    if (post_chance(post, 5))
        inbox_close(inbox);
    return true;
}

static void open_holding(struct sessions *sessions, struct holding **place, uint32_t node, const char *name)
{
    struct post *post = &sessions->post;
    if (*place != NULL && (*place)->has_unsettled)
        sessions->past = *place;
    struct holding *holding = *place = post_allocate(post, sizeof *holding);
    holding->sessions = sessions;
    holding->mode = sessions->tray->may_lose && post_chance(post, 70) ? RECEIVE_AND_DELETE : RECEIVE_PEEK_LOCK;
    inbox_open_session(&holding->inbox, post->world, node, sessions->tray->address, holding->mode, name, 0);
    holding->inbox.offered = on_offered;
    holding->inbox.handler.accepted = on_accepted;
}

static void note_effect(struct holding *holding, uint64_t depth, uint64_t writer)
{
    struct session_history *history = holding->history;
    CHECK(depth < DEPTH_MAX);
    if (history->writers[depth] != 0 && history->writers[depth] != writer)
        post_fail(&holding->sessions->post, NULL, "two holders have changed the same state");
    history->writers[depth] = writer;
    history->depth = MAX(history->depth, depth);
    holding->depth = depth;
    holding->knows_depth = true;
}

static void on_read(struct chore *chore)
{
    const struct messages *found = &chore->operation.peeked;
    struct reader state = reader_of(found->count > 0 ? found->list[0].encoded : (struct bytes){0});
    uint64_t depth = reader_u64(&state);
    if (chore->operation.outcome.code != RB_OK)
        return;
    if (depth < chore->value)
        post_fail(chore->post, NULL, "a session's state has gone back");
    note_effect(chore->subject, depth, reader_u64(&state));
}

static void on_written(struct chore *chore)
{
    struct holding *holding = chore->subject;
    if (chore->operation.outcome.code != RB_OK)
        return;
    note_effect(holding, holding->depth + 1, chore->value);
    post_count(chore->post, COVERED_STATES_WRITTEN);
}

static void on_stale_answer(struct chore *chore)
{
    if (chore->operation.outcome.code == RB_OK)
        post_fail(chore->post, NULL, "a session obeyed a holder after the next had accepted it");
    else if (chore->operation.outcome.code == RB_SESSION_LOCK_LOST)
        post_count(chore->post, COVERED_STALE_HOLDERS);
}

static void write_state(struct holding *holding, struct chore *chore)
{
    struct post *post = chore->post;
    uint8_t bytes[16] = {0};
    const struct bytes state = bytes_of(bytes, sizeof bytes);
    chore->value = ++post->moment;
    store_u64(bytes, holding->depth + 1);
    store_u64(bytes + 8, chore->value);
    holding->knows_depth = false;
    if (post_chance(post, 70)) {
        session_set_state(inbox_receiver(&holding->inbox), &state, chore_call(chore));
        return;
    }
    struct error error;
    struct transaction *transaction = transaction_begin(world_gateway(post->world, holding->inbox.node));
    transaction_set_session_state(transaction, holding->inbox.receiver, &state, &error);
    transaction_commit(transaction, chore_call(chore));
}

static void use_state(struct holding *holding)
{
    if (holding->history == NULL || (holding->errand != NULL && call_is_running(chore_call(holding->errand))))
        return;
    bool writes = holding->knows_depth;
    struct chore *chore = post_chore(&holding->sessions->post, is_stale(holding) ? on_stale_answer
                                                               : writes          ? on_written
                                                                                 : on_read);
    holding->errand = chore;
    chore->subject = holding;
    chore->value = holding->history->depth;
    if (writes)
        write_state(holding, chore);
    else
        start_get_state(&holding->inbox, &chore->operation);
}

static void stir_holding(struct holding *holding)
{
    struct post *post = &holding->sessions->post;
    uint64_t choice = post_between(post, 1, 100);
    receiver_resume(inbox_receiver(&holding->inbox));
    if (choice <= 40)
        receiver_set_credit(holding->inbox.receiver, (uint32_t)post_between(post, 0, 8));
    else if (choice <= 80)
        use_state(holding);
    else if (choice <= 84)
        session_renew(holding->inbox.receiver,
                      &post_chore(post, is_stale(holding) ? on_stale_answer : NULL)->operation.renew);
    else if (choice <= 88)
        receiver_drain(holding->inbox.receiver);
    else
        inbox_close(&holding->inbox);
}

static void act(struct post *post, uint32_t node)
{
    struct sessions *sessions = (struct sessions *)post;
    struct holding **place = &sessions->holdings[post_between(post, 0, HOLDERS - 1)];
    const char *name = NAMES[post_between(post, 0, ARRAY_LENGTH(NAMES) - 1)];
    if (sessions->past != NULL && is_stale(sessions->past)) {
        start_settle(post->world, node, sessions->tray->address, SETTLE_COMPLETE, sessions->past->unsettled,
                     &post_chore(post, on_stale_answer)->operation);
        sessions->past = NULL;
    }
    if (post_chance(post, 40)) {
        struct chore *chore = post_chore(post, NULL);
        for (uint64_t count = post_chance(post, 70) ? 1 : 4; count > 0; count--)
            chore_write(chore, (struct letter_form){.session = post_chance(post, 80) ? name : NAMES[0], .size = 20});
        chore_send(chore, node, sessions->entity, false);
    }
    if (*place == NULL || (*place)->inbox.receiver == NULL)
        open_holding(sessions, place, node, post_chance(post, 50) ? name : NULL);
    else if (world_is_running(post->world, (*place)->inbox.node))
        stir_holding(*place);
}

static void *start(struct simulation *simulation)
{
    struct sessions *sessions = post_new(sizeof *sessions, simulation, "sessions", act);
    struct post *post = &sessions->post;
    struct settings own = post_settings(), topic;
    settings_init(&topic);
    own.values[SETTING_REQUIRES_SESSION] = true;
    bool subscribes = post_chance(post, 30);
    (subscribes ? &topic : &own)->values[SETTING_PARTITIONS] = post_chance(post, 30) ? 3 : 1;
    sessions->entity = post_create(post, subscribes ? ENTITY_TOPIC : ENTITY_QUEUE, "talks", subscribes ? &topic : &own);
    sessions->tray = post_add_tray(
        post, "talks", subscribes ? post_subscribe(post, sessions->entity, "ears", &own, NULL) : sessions->entity,
        SUBQUEUE_MAIN);
    sessions->tray->has_sessions = true;
    sessions->tray->may_lose = post_chance(post, 35);
    return post_start(post);
}

static void stop(void *context)
{
    struct sessions *sessions = context;
    for (size_t i = 0; i < HOLDERS; i++)
        if (sessions->holdings[i] != NULL)
            inbox_close(&sessions->holdings[i]->inbox);
    post_stop(context);
}

static bool is_accepted(void *holding)
{
    return ((const struct holding *)holding)->history != NULL;
}

static void read_and_clear_state(struct sessions *sessions, const char *name)
{
    struct post *post = &sessions->post;
    struct holding *holding = NULL;
    open_holding(sessions, &holding, 1, name);
    if (world_run_until(post->world, 3 * SECOND_MS, is_accepted, holding)) {
        use_state(holding);
        post_await(post, holding->errand, "reading a state");
        struct chore *chore = post_chore(post, NULL);
        session_set_state(inbox_receiver(&holding->inbox), NULL, chore_call(chore));
        post_await(post, chore, "clearing a state");
    } else {
        post_fail(post, NULL, "the session %s cannot be accepted: %s", name, holding->inbox.failure.text);
    }
    inbox_close(&holding->inbox);
}

static void finish(void *context)
{
    struct sessions *sessions = context;
    struct post *post = context;
    for (size_t i = 0; i < ARRAY_LENGTH(NAMES); i++)
        read_and_clear_state(sessions, NAMES[i]);
    post_empty(post);
    FOR_LETTERS (letter, post)
        if (!sessions->tray->may_lose)
            post_expect_once(post, letter, NULL);
        else if (letter->copies != NULL)
            post_expect(post, letter, NULL, 1);
    tray_expect_order(sessions->tray, false);
}

const struct workload SESSION_WORKLOAD = {start, stop, finish, post_free};
