/* A topic: each letter is copied whole and once, by filters and actions, while rules and subscriptions come and go. */
#include "tests/simulator/post.h"

struct topic {
    struct post post;
    struct address address;
    struct tray *all, *even, *red, *thrice, *faulty, *faults, *changing;
    struct dial rule;
    struct chore *churn;
    struct inbox fleeting;
};

/* Both take the serials that leave 2, so there is no instant at which a replacement may drop those. */
static const char *const CHANGING_FILTERS[] = {"n % 3 <> 0", "n % 3 <> 1"};

static struct rule sql_rule(const char *name, const char *filter, const char *action)
{
    return (struct rule){.name = bytes_of_text(name),
                         .filter = FILTER_SQL,
                         .sql.text = bytes_of_text(filter),
                         .has_action = action != NULL,
                         .action.text = bytes_of_text(action != NULL ? action : "")};
}

static void replace_rule(struct topic *topic, uint32_t node)
{
    struct chore *chore = dial_turn(&topic->post, &topic->rule, !topic->rule.value);
    struct rule rule = sql_rule("changing", CHANGING_FILTERS[topic->rule.value], NULL);
    if (chore != NULL)
        manage_add_rule(world_gateway(topic->post.world, node), topic->address.entity,
                        topic->changing->address.subscription, &rule, true, chore_call(chore));
}

static bool take_and_keep_lock(struct inbox *inbox, const struct outgoing_message *message)
{
    (void)inbox, (void)message;
    return true;
}

static uint32_t find_fleeting(struct topic *topic, uint32_t node)
{
    const struct entity *entity =
        catalog_entity(gateway_catalog(world_gateway(topic->post.world, node)), topic->address.entity);
    const struct subscription *found =
        entity != NULL ? catalog_find_subscription(entity, bytes_of_text("fleeting")) : NULL;
    return found != NULL ? found->number : 0;
}

static void on_deleted(struct chore *chore)
{
    if (chore->operation.outcome.code == RB_OK)
        post_count(chore->post, COVERED_SUBSCRIPTIONS_DELETED);
}

/* It is deleted with messages, locks and a receiver, of which nothing may be left. */
static void churn(struct topic *topic, uint32_t node)
{
    struct post *post = &topic->post;
    struct gateway *gateway = world_gateway(post->world, node);
    struct address address = {.entity = topic->address.entity, .subscription = find_fleeting(topic, node)};
    struct settings settings = post_settings();
    if (topic->churn != NULL && call_is_running(chore_call(topic->churn)))
        return;
    if (address.subscription == 0) {
        topic->churn = post_chore(post, NULL);
        manage_create_subscription(gateway, address.entity, bytes_of_text("fleeting"), &settings, NULL,
                                   chore_call(topic->churn));
    } else if (topic->fleeting.receiver == NULL) {
        inbox_open(&topic->fleeting, post->world, node, address,
                   post_chance(post, 50) ? RECEIVE_PEEK_LOCK : RECEIVE_AND_DELETE, 5);
        topic->fleeting.offered = take_and_keep_lock;
    } else {
        topic->churn = post_chore(post, on_deleted);
        manage_delete_subscription(gateway, address.entity, address.subscription, chore_call(topic->churn));
    }
}

static void act(struct post *post, uint32_t node)
{
    struct topic *topic = (struct topic *)post;
    uint64_t choice = post_between(post, 1, 100);
    if (choice <= 6) {
        replace_rule(topic, node);
    } else if (choice <= 20) {
        churn(topic, node);
    } else if (choice <= 55) {
        tray_stir(&post->trays[post_between(post, 0, post->tray_count - 1)], node);
    } else {
        struct chore *chore = post_chore(post, NULL);
        for (uint64_t count = post_chance(post, 85) ? 1 : 3; count > 0; count--)
            chore_write(chore, (struct letter_form){.subject = post_chance(post, 30) ? "red" : NULL,
                                                    .size = post_between(post, 0, 200)});
        chore_send(chore, node, topic->address, false);
    }
}

static struct tray *subscribe(struct topic *topic, const char *name, const struct rule *rule)
{
    struct settings settings = post_settings();
    return post_add_tray(&topic->post, name, post_subscribe(&topic->post, topic->address, name, &settings, rule),
                         SUBQUEUE_MAIN);
}

static void add_rule(struct topic *topic, const struct tray *tray, struct rule rule)
{
    struct chore *chore = post_chore(&topic->post, NULL);
    manage_add_rule(world_gateway(topic->post.world, 1), topic->address.entity, tray->address.subscription, &rule,
                    false, chore_call(chore));
    post_await(&topic->post, chore, "adding a rule");
}

static void *start(struct simulation *simulation)
{
    struct topic *topic = post_new(sizeof *topic, simulation, "topics", act);
    struct settings settings;
    settings_init(&settings);
    settings.values[SETTING_PARTITIONS] = post_chance(&topic->post, 25) ? 2 : 1;
    topic->address = post_create(&topic->post, ENTITY_TOPIC, "news", &settings);

    const struct rule even = sql_rule("even", "n % 2 = 0", NULL), faulty = sql_rule("faulty", "10 / (n % 5) > 3", NULL);
    const struct rule changing = sql_rule("changing", CHANGING_FILTERS[0], NULL);
    const struct rule red = {
        .name = bytes_of_text("red"), .filter = FILTER_CORRELATION, .fields[CORRELATION_LABEL] = bytes_of_text("red")};
    topic->all = subscribe(topic, "all", NULL);
    topic->even = subscribe(topic, "even", &even);
    topic->red = subscribe(topic, "red", &red);
    topic->changing = subscribe(topic, "changing", &changing);
    topic->faulty = subscribe(topic, "faulty", &faulty);
    topic->faults = post_add_tray(&topic->post, "faults", topic->faulty->address, SUBQUEUE_DEAD_LETTER);
    topic->thrice = subscribe(topic, "thrice", &even);
    add_rule(topic, topic->thrice, sql_rule("plain", "n % 4 = 0", NULL));
    add_rule(topic, topic->thrice, sql_rule("stamp", "n % 4 = 0", "SET mark = 'stamped'"));
    add_rule(topic, topic->thrice, sql_rule("draw", "n % 4 = 0", "SET mark = 'drawn'; SET lot = newid()"));
    return post_start(&topic->post);
}

static void stop(void *context)
{
    inbox_close(&((struct topic *)context)->fleeting);
    post_stop(context);
}

static size_t count_marked(const struct letter *letter, const char *name, const char *text)
{
    size_t count = 0;
    for (const struct copy *copy = letter->copies; copy != NULL; copy = copy->next)
        count += bytes_equal(amended_text(copy->amendments, name), bytes_of_text(text));
    return count;
}

static void review(struct topic *topic, const struct letter *letter)
{
    struct post *post = &topic->post;
    uint64_t n = letter->form.serial, variant;
    if (!post_expect_once(post, letter, topic->all)) {
        post_expect(post, letter, NULL, 0);
        return;
    }
    post_count(post, COVERED_FAN_OUTS);
    post_expect(post, letter, topic->even, n % 2 == 0);
    post_expect(post, letter, topic->red, letter->form.subject != NULL);
    post_expect(post, letter, topic->faulty, n % 5 == 1 || n % 5 == 2);
    post_expect(post, letter, topic->faults, n % 5 == 0);
    post_expect(post, letter, topic->thrice, n % 4 == 0 ? 3 : n % 2 == 0);
    if (count_marked(letter, "mark", "stamped") != (n % 4 == 0) ||
        count_marked(letter, "RuleName", "draw") != (n % 4 == 0) ||
        count_marked(letter, "DeadLetterReason", "FilterException") != (n % 5 == 0))
        post_fail(post, letter, "has copies with the wrong amendments");
    if (dial_read(&topic->rule, letter, &variant))
        post_expect(post, letter, topic->changing, n % 3 != variant);
    else if (n % 3 == 2 || letter_copies(letter, topic->changing) > 0)
        post_expect(post, letter, topic->changing, 1);
    if (variant != 0)
        post_count(post, COVERED_NEW_RULES_OBEYED);
}

static void finish(void *context)
{
    struct topic *topic = context;
    struct post *post = context;
    if (find_fleeting(topic, 1) != 0) {
        struct chore *chore = post_chore(post, NULL);
        manage_delete_subscription(world_gateway(post->world, 1), topic->address.entity, find_fleeting(topic, 1),
                                   chore_call(chore));
        post_await(post, chore, "deleting a subscription");
    }
    post_empty(post);
    FOR_LETTERS (letter, post)
        review(topic, letter);
    if (catalog_entity(gateway_catalog(world_gateway(post->world, 1)), topic->address.entity)->partition_count == 1)
        tray_expect_order(topic->all, true);
}

const struct workload TOPIC_WORKLOAD = {start, stop, finish, post_free};
