/* Letters are coins, and entities are accounts. A transaction completes a coin and sends its value on, whole or split,
 * so the total never changes. One account is disabled now and then, which fills the transfer dead-letter queues. */
#include "broker/gateway/transaction.h"
#include "tests/simulator/bulks.h"
#include "tests/simulator/post.h"

enum { ACCOUNTS = 3, VALUE_MAX = 6 };

struct bank {
    struct post post;
    struct address accounts[ACCOUNTS];
    struct dial status;
};

static void ignore_number(struct schedule_call *call, uint64_t sequence)
{
    (void)call, (void)sequence;
}

/* A step that is refused fails the commit, which is all that matters here. */
static void pay(struct bank *bank, struct transaction *transaction, struct chore *chore, uint32_t node, uint64_t value)
{
    struct post *post = &bank->post;
    struct address to = bank->accounts[post_between(post, 0, ACCOUNTS - 1)];
    uint64_t due_ms = post_chance(post, 10) ? timeline_unix_ms(&post->world->timeline) + 300 : 0;
    struct letter *coin =
        chore_write(chore, (struct letter_form){.due_ms = due_ms, .size = post_between(post, 0, 300)});
    /* Without the hint, a bulk may have to be copied to the transaction's home. */
    struct incoming_message message =
        bulks_upload(world_gateway(post->world, node), to, NULL, post_chance(post, 50) ? transaction : NULL,
                     buffer_bytes(&coin->encoded));
    struct error error;
    coin->value = value;
    coin->cause = chore->copy;
    if (due_ms != 0) {
        struct schedule_call *call = &post_chore(post, NULL)->operation.schedule;
        call->numbered = ignore_number;
        transaction_schedule(transaction, to, &message, 1, call);
    } else {
        transaction_send(transaction, to, post_chance(post, 50) ? &bank->accounts[0] : NULL, &message, 1, &error);
    }
    bulk_release(message.bulk);
}

static void roll_back(struct transaction *transaction, struct chore *chore)
{
    transaction_rollback(transaction);
    chore->operation.call.done(chore_call(chore), &(struct error){RB_CONFLICT, "it was rolled back"});
    post_count(chore->post, COVERED_ROLLBACKS);
}

/* Now and then the same lock is spent twice, and then one commit must fail whole. */
static void spend(struct copy *coin, const struct outgoing_message *message, uint32_t node)
{
    struct post *post = coin->tray->post;
    for (int attempts = post_chance(post, 15) ? 2 : 1; attempts > 0; attempts--) {
        struct transaction *transaction = transaction_begin(world_gateway(post->world, node));
        struct chore *chore = post_chore(post, NULL);
        struct error error;
        uint64_t change = post_chance(post, 30) ? post_between(post, 0, coin->letter->value - 1) : 0;
        chore_remove(chore, coin, SETTLE_COMPLETE);
        pay((struct bank *)post, transaction, chore, node, coin->letter->value - change);
        transaction_settle(transaction, coin->tray->address, SETTLE_COMPLETE, &message->token, 1, (struct bytes){0},
                           &error);
        if (change > 0)
            pay((struct bank *)post, transaction, chore, node, change);
        if (post_chance(post, 10))
            roll_back(transaction, chore);
        else
            transaction_commit(transaction, chore_call(chore));
    }
}

static void act(struct post *post, uint32_t node)
{
    struct bank *bank = (struct bank *)post;
    if (post_chance(post, 12)) {
        dial_status(post, &bank->status, node, bank->accounts[1].entity, STATUS_SEND_DISABLED);
    } else if (post_chance(post, 75)) {
        tray_stir(&post->trays[2 * post_between(post, 0, ACCOUNTS - 1)], node);
    } else if (post->letter_count < 150) {
        struct transaction *transaction = transaction_begin(world_gateway(post->world, node));
        struct chore *chore = post_chore(post, NULL);
        for (uint64_t count = post_between(post, 1, 2); count > 0; count--)
            pay(bank, transaction, chore, node, post_between(post, 1, VALUE_MAX));
        transaction_commit(transaction, chore_call(chore));
    }
}

static void spend_while_busy(struct copy *coin, const struct outgoing_message *message, uint32_t node)
{
    if (post_chance(coin->tray->post, coin->tray->post->letter_count < 300 ? 90 : 10))
        spend(coin, message, node);
}

static void add_account(struct bank *bank, const char *name, struct address address)
{
    post_add_tray(&bank->post, name, address, SUBQUEUE_MAIN)->handle = spend_while_busy;
    post_add_tray(&bank->post, "transfer dead letters", address, SUBQUEUE_TRANSFER_DEAD_LETTER)->handle =
        spend_while_busy;
}

static void *start(struct simulation *simulation)
{
    struct bank *bank = post_new(sizeof *bank, simulation, "transactions", act);
    struct post *post = &bank->post;
    struct settings settings = post_settings();
    bank->accounts[2] = post_create(post, ENTITY_TOPIC, "gifts", NULL);
    add_account(bank, "gifts", post_subscribe(post, bank->accounts[2], "heir", &settings, NULL));
    bank->accounts[0] = post_create(post, ENTITY_QUEUE, "cash", &settings);
    add_account(bank, "cash", bank->accounts[0]);
    settings.values[SETTING_PARTITIONS] = post_chance(post, 25) ? 2 : 1;
    bank->accounts[1] = post_create(post, ENTITY_QUEUE, "savings", &settings);
    add_account(bank, "savings", bank->accounts[1]);
    /* A topic cannot be given short locks. */
    post_add_tray(post, "the topic's transfer dead letters", bank->accounts[2], SUBQUEUE_TRANSFER_DEAD_LETTER)->unread =
        true;
    return post_start(post);
}

static uint64_t value_passed_on(const struct post *post, const struct copy *coin)
{
    uint64_t value = 0;
    FOR_LETTERS (letter, post)
        value += letter->cause == coin && letter->copies != NULL ? letter->value : 0;
    return value;
}

static void finish(void *context)
{
    struct post *post = context;
    uint64_t minted = 0, left = 0;
    post_await_calm(post); /* A coin may be on its way to a schedule, so the emptying looks once more. */
    post_empty(post);
    FOR_LETTERS (letter, post) {
        const struct copy *coin = letter->copies;
        if (!post_expect_once(post, letter, NULL) || coin == NULL)
            continue;
        if (value_passed_on(post, coin) != (coin->left ? 0 : letter->value))
            post_fail(post, letter, "is worth %" PRIu64 ", is %s, and %" PRIu64 " was passed on", letter->value,
                      coin->left ? "left" : "spent", value_passed_on(post, coin));
        minted += letter->cause == NULL ? letter->value : 0;
        left += coin->left ? letter->value : 0;
        post_count(post, coin->tray->address.subqueue == SUBQUEUE_MAIN ? COVERED_PAYMENTS : COVERED_TRANSFERS_REFUSED);
    }
    if (minted != left)
        post_fail(post, NULL, "%" PRIu64 " was minted, and %" PRIu64 " is left", minted, left);
}

const struct workload TRANSACTION_WORKLOAD = {start, post_stop, finish, post_free};
