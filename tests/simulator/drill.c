#include "tests/simulator/drill.h"

#include "broker/partition/outbox.h"
#include "replication/replica.h"
#include "storage/state/export.h"
#include "tests/simulator/audit.h"
#include "tests/simulator/backups.h"
#include "tests/simulator/nemesis.h"

/* What is known of one letter. */
struct fate {
    bool is_owed; /* it was acknowledged before the backup began, and nobody had tried to remove it when that ended */
    size_t restored;
};

struct drill {
    struct post *post;
    struct safe safe;
    struct fate *fates; /* by serial; NULL until a backup has been made */
    size_t letter_count;
};

struct drill *drill_new(struct post *post)
{
    struct drill *drill = NEW(struct drill);
    drill->post = post;
    safe_init(&drill->safe);
    drill->safe.spacing_ms = post_between(post, 0, 100);
    return drill;
}

static bool is_untouched(const struct letter *letter)
{
    for (const struct copy *copy = letter->copies; copy != NULL; copy = copy->next)
        if (copy->removals > 0)
            return false;
    return letter->cancels == 0;
}

void drill_back_up(struct drill *drill, bool calm)
{
    struct post *post = drill->post;
    uint64_t began = post->moment;
    if (drill->fates != NULL)
        return;
    if (safe_create(&drill->safe, post->world) != RB_OK) {
        if (strstr(drill->safe.error.text, "makes no sense") != NULL)
            post_fail(post, NULL, "a true backup is taken for a forged one: %s", drill->safe.error.text);
        else if (calm)
            post_fail(post, NULL, "a whole cluster makes no backup: %s", drill->safe.error.text);
        return;
    }
    drill->letter_count = post->letter_count;
    drill->fates = memory_zeroed(post->letter_count + 1, sizeof *drill->fates);
    FOR_LETTERS (letter, post)
        drill->fates[letter->form.serial].is_owed =
            letter->outcome == RB_OK && letter->answered <= began && is_untouched(letter);
}

/* Of one partition, by body id. */
struct references {
    struct reference {
        uint64_t messages, states;
    } *list;
    uint64_t count, unmatched;
};

static void note_record(struct drill *drill, const struct export_item *item, struct references *references)
{
    static const uint8_t ended[] = {KIND_LOCK,    KIND_TAKEN,    KIND_SESSION_LOCK, KIND_RECEIVER,
                                    KIND_WAITING, KIND_WATCHING, KIND_SELECTING,    KIND_STAGED,
                                    KIND_HOLD,    KIND_OUTBOX,   KIND_CUT,          KIND_LOADING};
    struct reader value = reader_of(item->value);
    struct message message;
    struct session session;
    if (memchr(ended, item->key.bytes[0], sizeof ended) != NULL) {
        post_fail(drill->post, NULL, "a restored partition keeps a record of the kind '%c'", item->key.bytes[0]);
    } else if (item->key.bytes[0] == KIND_ROOT) {
        references->count = machine_root_read(item->value).last_body + 1;
        references->list = memory_resize(references->list, references->count, sizeof *references->list);
        memset(references->list, 0, references->count * sizeof *references->list);
    } else if (item->key.bytes[0] == KIND_MESSAGE) {
        message_read(&value, &message);
        CHECK(message.body < references->count && message.lock == 0);
        references->list[message.body].messages++;
        references->unmatched++;
    } else if (item->key.bytes[0] == KIND_SESSION) {
        session_read(&value, &session);
        CHECK(session.state_body < references->count && session.registration == 0);
        references->list[session.state_body].states++;
        references->unmatched += session.state_body != 0;
    }
}

static void note_body(struct drill *drill, const struct export_item *item, struct references *references)
{
    uint64_t id = load_u64(item->key.bytes + 1);
    CHECK(id < references->count);
    struct reference reference = references->list[id];
    uint64_t serial = reference.messages > 0 ? letter_serial(item->value) : 0;
    references->unmatched -= item->holders;
    if (item->holders != reference.messages + reference.states)
        post_fail(drill->post, NULL, "a restored body has holders that do not exist");
    else if (serial > drill->letter_count || (serial != 0 && item->tail.bytes != letter_bulk_bytes(item->value)))
        post_fail(drill->post, NULL, "letter %" PRIu64 " was not sent as it is restored", serial);
    else
        drill->fates[serial].restored += reference.messages;
}

static void read_partition(struct drill *drill, const struct group *group)
{
    struct exporter exporter;
    struct buffer chunk = {0};
    struct references references = {0};
    struct error error;
    exporter_init(&exporter, group->host->storage, NULL, group->store);
    CHECK(exporter_next(&exporter, 1024 * MIB, &chunk, &error) == RB_OK && exporter.finished);
    struct reader items = chunk_items(buffer_bytes(&chunk));
    for (struct export_item item; export_item_read(&items, &item);) {
        if (item.key.bytes[0] == KIND_BODY)
            note_body(drill, &item, &references);
        else
            note_record(drill, &item, &references);
    }
    if (references.unmatched != 0)
        post_fail(drill->post, NULL, "a restored message or state has no body");
    free(references.list);
    buffer_free(&chunk);
    exporter_free(&exporter);
}

static bool may_vanish(const struct letter *letter)
{
    for (const struct copy *copy = letter->copies; copy != NULL; copy = copy->next)
        if (copy->tray->may_lose)
            return true;
    return letter->copies == NULL || letter->form.time_to_live_ms != 0;
}

/* Where no topic makes copies, a letter is in one place at a time. */
static bool fans_out(const struct catalog *catalog)
{
    for (const struct entity *entity = catalog->entities; entity != NULL; entity = entity->by_id.next)
        if (entity->last_subscription > 1)
            return true;
    return false;
}

static void review(struct drill *drill)
{
    bool once = !fans_out(&drill->safe.inventory.topology.catalog);
    for (size_t serial = 1; serial <= drill->letter_count; serial++) {
        const struct letter *letter = drill->post->letters[serial];
        const struct fate *fate = &drill->fates[serial];
        bool was_refused = letter->outcome != RB_OK && letter->outcome != RB_TIMEOUT;
        if ((fate->restored == 0 && fate->is_owed && !may_vanish(letter)) || (fate->restored > 0 && was_refused) ||
            (fate->restored > 1 && once))
            post_fail(drill->post, letter, "is restored %zu times", fate->restored);
    }
}

/* A restore whose last answer was lost has made its entities, which the next run then finds. */
static void restore_in_a_storm(struct drill *drill, struct world *world)
{
    struct coverage uncounted = {0};
    struct simulation simulation = {.world = world, .timeline = &world->timeline, .coverage = &uncounted};
    struct nemesis *nemesis = nemesis_start(&simulation);
    world_run_for(world, timeline_between(&world->timeline, 0, 3 * SECOND_MS));
    enum status status = safe_restore(&drill->safe, world, (struct selection){0});
    nemesis_stop(nemesis);
    simulation_await_whole(&simulation);
    if (status != RB_OK) {
        world_run_for(world, 2 * SECOND_MS); /* for the nodes to see that their disks have room again */
        status = safe_restore(&drill->safe, world, (struct selection){0});
    }
    if (status != RB_OK && status != RB_EXISTS)
        timeline_fail(&world->timeline, "a whole cluster does not restore: %s", drill->safe.error.text);
}

static void restore_and_review(struct drill *drill)
{
    struct world *old = drill->post->world, *world = world_after(old, old->node_count == 3 ? 5 : 3);
    CHECK(world != NULL);
    restore_in_a_storm(drill, world);
    audit_transfers(world);
    if (timeline_has_failed(&world->timeline)) {
        post_fail(drill->post, NULL, "after the restore, %s", world->timeline.violation);
    } else {
        const struct catalog *catalog = gateway_catalog(world_gateway(world, 1));
        for (const struct entity *entity = catalog->entities; entity != NULL; entity = entity->by_id.next)
            for (uint64_t group = entity->id; group < entity->id + entity->partition_count; group++)
                read_partition(drill, world_group(world, world_leader(world, group), group));
        review(drill);
    }
    world_free(world);
}

void drill_restore(struct drill *drill)
{
    if (!timeline_has_failed(&drill->post->world->timeline))
        restore_and_review(drill);
    safe_free(&drill->safe);
    free(drill->fates);
    free(drill);
}
