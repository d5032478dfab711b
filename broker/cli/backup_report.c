#include "broker/cli/backup_report.h"

#include <time.h>

#include "broker/cli/commands.h"
#include "broker/cli/terminal.h"

static const struct {
    const char *key, *heading;
    size_t offset;
} COUNTS[] = {
    {"active", "ACTIVE", offsetof(struct holdings, active)},
    {"deferred", "DEFERRED", offsetof(struct holdings, deferred)},
    {"scheduled", "SCHEDULED", offsetof(struct holdings, scheduled)},
    {"dead_lettered", "DEAD", offsetof(struct holdings, dead_lettered)},
    {"transferring", "FORWARDING", offsetof(struct holdings, transferring)},
    {"sessions", "SESSIONS", offsetof(struct holdings, sessions)},
    {"remembered_ids", "SEEN IDS", offsetof(struct holdings, remembered_ids)},
    {"body_bytes", "BODY BYTES", offsetof(struct holdings, body_bytes)},
};

static void set_counts(json_object *described, const struct holdings *holdings)
{
    json_object *counts = json_set_object(described, "counts");
    for (size_t i = 0; i < ARRAY_LENGTH(COUNTS); i++)
        json_set_number(counts, COUNTS[i].key, *(const uint64_t *)((const char *)holdings + COUNTS[i].offset));
}

static void add_entity(json_object *list, const struct inventory *inventory, const struct entity *entity,
                       const char *name, struct holdings *sum)
{
    struct holdings holdings = inventory_holdings(inventory, entity);
    json_object *described = json_append_object(list);
    json_set_text(described, "name", name);
    json_set_text(described, "kind", entity_kind_name(entity->kind));
    json_set_number(described, "partitions", entity->partition_count);
    json_set_number(described, "subscriptions", HASH_CNT(by_number, entity->subscriptions));
    json_set_number(described, "rules", entity->sql_filter_count + entity->correlation_filter_count);
    set_counts(described, &holdings);
    holdings_add(sum, &holdings);
}

json_object *backup_report(const struct archive *archive, const struct inventory *inventory)
{
    json_object *report = json_object_new_object();
    json_set_number(report, "created_ms", inventory->created_ms);
    json_set_number(report, "bytes", archive->size);
    json_set_flag(report, "encrypted", archive->key != NULL);
    json_object *spaces = json_set_array(report, "namespaces");
    for (const struct name_space *space = NULL;
         (space = catalog_next_namespace(&inventory->topology.catalog, space)) != NULL;) {
        struct holdings sum = {0};
        json_object *described = json_append_object(spaces);
        json_set_text(described, "name", space->name);
        json_set_flag(described, "secondary", inventory_lacks_entities(space));
        json_object *entities = json_set_array(described, "entities");
        for (const struct entity *entity = space->entities; entity != NULL; entity = entity->by_name.next)
            add_entity(entities, inventory, entity, entity->name, &sum);
        set_counts(described, &sum);
    }
    return report;
}

static const char *name_of_group(const struct inventory *inventory, uint32_t group)
{
    const struct entity *entity = catalog_group_entity(&inventory->topology.catalog, group);
    return entity != NULL ? entity->name : "";
}

/* Messages that were on their way when the backup was made, and of whose two ends only one is restored. */
static void list_stranded(json_object *list, const struct inventory *inventory, const struct restore_plan *plan)
{
    for (const struct stocked_stream *stream = inventory->streams; stream != NULL; stream = stream->hh.next) {
        bool has_source = restore_plan_find(plan, stream->ends.source) != NULL;
        bool has_target = restore_plan_find(plan, stream->ends.target) != NULL;
        uint64_t untaken = stream->issued - MIN(stream->issued, stream->taken);
        uint64_t count = has_source ? stream->waiting : MIN(stream->waiting, untaken);
        if (has_source == has_target || count == 0)
            continue;
        json_object *described = json_append_object(list);
        json_set_text(described, "from", name_of_group(inventory, stream->ends.source));
        json_set_text(described, "to", name_of_group(inventory, stream->ends.target));
        json_set_number(described, "count", count);
        json_set_text(described, "fate", has_source ? "dead-lettered" : "left-in-backup");
    }
}

json_object *backup_report_restored(const struct inventory *inventory, const struct restore_plan *plan)
{
    static const char *const key_outcomes[] = {
        [KEYS_RESTORED] = "restored", [KEYS_GENERATED] = "generated", [KEYS_KEPT] = "kept"};
    json_object *report = json_object_new_object();
    json_set_number(report, "created_ms", inventory->created_ms);
    json_object *spaces = json_set_array(report, "namespaces");
    for (const struct planned_namespace *space = plan->namespaces; space < plan->namespaces + plan->namespace_count;
         space++) {
        struct holdings sum = {0};
        json_object *described = json_append_object(spaces);
        json_set_text(described, "name", space->name);
        json_set_text(described, "keys", key_outcomes[space->keys]);
        json_set_number(described, "roles", space->takes_roles ? space->source->roles.count : 0);
        json_set_number(described, "roles_left_out", space->takes_roles ? 0 : space->source->roles.count);
        json_object *entities = json_set_array(described, "entities");
        for (const struct planned_entity *entity = plan->entities; entity < plan->entities + plan->entity_count;
             entity++)
            if (entity->space == space)
                add_entity(entities, inventory, entity->source, entity->name, &sum);
        set_counts(described, &sum);
    }
    json_object *issuers = json_set_array(report, "issuers");
    for (size_t i = 0; i < plan->issuer_count; i++)
        if (!plan->issuers[i].exists)
            json_object_array_add(issuers, json_object_new_string(plan->issuers[i].name));
    list_stranded(json_set_array(report, "stranded"), inventory, plan);
    return report;
}

static void print_namespaces(const char *verb, json_object *report)
{
    char when[32];
    struct tm parts;
    time_t seconds = (time_t)(json_member_number(report, "created_ms") / 1000);
    strftime(when, sizeof when, "%F %T UTC", gmtime_r(&seconds, &parts));
    terminal_line(stdout, "%s the cluster's state of %s:", verb, when);
    struct table table = {.columns = 2 + ARRAY_LENGTH(COUNTS)};
    table_add(&table, "NAMESPACE");
    table_add(&table, "ENTITIES");
    for (size_t i = 0; i < ARRAY_LENGTH(COUNTS); i++)
        table_add(&table, "%s", COUNTS[i].heading);
    for (size_t row = 0; row < json_member_length(report, "namespaces"); row++) {
        const json_object *space = json_member_element(report, "namespaces", row);
        table_add(&table, "%s", json_member_text(space, "name"));
        table_add(&table, "%zu", json_member_length(space, "entities"));
        for (size_t i = 0; i < ARRAY_LENGTH(COUNTS); i++)
            table_add(&table, "%" PRIu64,
                      json_member_number(json_member(space, "counts", json_type_object), COUNTS[i].key));
    }
    putchar('\n');
    table_print(&table, stdout);
}

void backup_print(const struct invocation *invocation, json_object *result)
{
    terminal_line(stdout, "%s is whole, has %" PRIu64 " bytes, and is %s.", invocation->name,
                  json_member_number(result, "bytes"),
                  json_member_flag(result, "encrypted") ? "encrypted" : "not encrypted");
    print_namespaces("It holds", result);
    for (size_t i = 0; i < json_member_length(result, "namespaces"); i++) {
        const json_object *space = json_member_element(result, "namespaces", i);
        if (json_member_flag(space, "secondary"))
            terminal_line(stdout, "It has no entities of %s, whose primary is the other cluster: back that up too.",
                          json_member_text(space, "name"));
    }
}

void backup_print_restored(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    print_namespaces("Restored from", result);
    for (size_t i = 0; i < json_member_length(result, "namespaces"); i++) {
        const json_object *space = json_member_element(result, "namespaces", i);
        const char *name = json_member_text(space, "name"), *keys = json_member_text(space, "keys");
        if (strcmp(keys, "kept") == 0)
            terminal_line(stdout, "The namespace %s keeps the keys and quotas that it has.", name);
        else if (strcmp(keys, "generated") == 0)
            terminal_line(
                stdout, "The old keys are another namespace's, so there are new ones: raftbus namespace show %s", name);
        if (json_member_number(space, "roles_left_out") > 0)
            terminal_line(stdout, "The backup's roles may have been removed since, so %s does not get them.", name);
    }
    for (size_t i = 0; i < json_member_length(result, "issuers"); i++)
        terminal_line(stdout, "The cluster now trusts the issuer %s.",
                      json_object_get_string(json_member_element(result, "issuers", i)));
    for (size_t i = 0; i < json_member_length(result, "stranded"); i++) {
        const json_object *each = json_member_element(result, "stranded", i);
        terminal_line(stdout, "%" PRIu64 " messages were on their way from '%s' to '%s', %s.",
                      json_member_number(each, "count"), json_member_text(each, "from"), json_member_text(each, "to"),
                      strcmp(json_member_text(each, "fate"), "dead-lettered") == 0
                          ? "and are dead-lettered, as the target was not restored"
                          : "and stay in the backup: restore the source to get them");
    }
}
