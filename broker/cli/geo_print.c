/* A pairing's status, in words. */
#include "base/quantity.h"
#include "broker/cli/geo.h"
#include "broker/model/geo.h"

const char *geo_obstacle(const json_object *status)
{
    if (json_member_flag(geo_other_side(status), "unpaired"))
        return "the other side has ended the pairing: run `raftbus geo unpair --force` here";
    if (geo_needs_resuming(status))
        return "the pairing is suspended: run `raftbus geo resume` on the primary";
    if (json_member_number(status, "partitions_stranded") > 0)
        return "a recovery has left some partitions too far apart: run `raftbus geo suspend` and `raftbus geo resume` "
               "on the primary";
    return NULL;
}

char *geo_describe_progress(const json_object *status)
{
    if (!json_member_flag(geo_other_side(status), "reachable"))
        return text_format("waiting for the cluster %s", json_member_text(geo_other_side(status), "cluster"));
    if (json_member_flag(json_member(status, "syphon", json_type_object), "running"))
        return text_copy("the old primary is handing in its tail");
    if (json_member_flag(status, "resumes_by_itself"))
        return text_copy("waiting for the secondary to be ready, and to have room");
    if (geo_says(status, "mode", "metadata"))
        return text_copy("the topology is on its way");
    if (json_member(status, "lag_ms", json_type_int) == NULL)
        return text_copy("waiting for the primary's answer");
    if (geo_says(status, "state", "steady") || geo_says(status, "state", "catching-up"))
        return text_format("the secondary is %" PRIu64 " ms behind", json_member_number(status, "lag_ms"));
    return text_format("%" PRIu64 " of %" PRIu64 " partitions are current, and %" PRIu64 " MiB are copied",
                       json_member_number(status, "partitions_current"), json_member_number(status, "partitions"),
                       json_member_number(status, "copied_bytes") / MIB);
}

static void add_row(struct table *table, const char *heading, char *text)
{
    table_add(table, "%s", heading);
    table_add(table, "%s", text);
    free(text);
}

static void add_syphon(struct table *table, const json_object *syphon)
{
    uint64_t recovered = json_member_number(syphon, "recovered"), set_aside = json_member_number(syphon, "set_aside");
    if (json_member_flag(syphon, "running"))
        add_row(table, "syphon", text_copy("running"));
    else if (recovered + set_aside > 0)
        add_row(table, "last syphon",
                text_format("%" PRIu64 " recovered, %" PRIu64 " set aside in the queue " REFUGE_QUEUE, recovered,
                            set_aside));
}

/* What the operator should know or do; NULL if all is well. */
static const char *note_on(const json_object *status)
{
    if (geo_obstacle(status) != NULL)
        return geo_obstacle(status);
    if (json_member_flag(status, "resumes_by_itself"))
        return "the pairing resumes by itself, with a fresh copy, when the other side is back and has room";
    if (geo_says(status, "state", "fenced"))
        return "the other side was promoted: this one hands in its tail, and gets a fresh copy";
    if (json_member_flag(geo_other_side(status), "reachable") || geo_says(status, "state", "ending"))
        return NULL;
    if (geo_says(status, "role", "secondary") || geo_says(status, "state", "taking-over"))
        return json_member_flag(status, "has_copy") || geo_says(status, "role", "primary")
                   ? "if the other side is lost, run `raftbus geo promote --force` here"
                   : NULL;
    if (geo_says(status, "mode", "metadata") || geo_says(status, "state", "copying"))
        return NULL;
    return geo_says(status, "mode", "sync")
               ? "sends are refused until the secondary is back, or `raftbus geo suspend`"
               : "at the lag cap sends stop until the secondary is back, or `raftbus geo suspend`";
}

static char *describe_other_side(const json_object *other)
{
    const char *cluster = json_member_text(other, "cluster");
    if (json_member_flag(other, "reachable"))
        return text_format("%s, reachable", cluster);
    return text_format("%s, unreachable for %" PRIu64 " s", cluster, json_member_number(other, "away_ms") / 1000);
}

void geo_print(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    const char *name = json_member_text(result, "namespace");
    if (geo_says(result, "role", "unpaired")) {
        terminal_line(stdout, "The namespace %s is not paired.", name);
        return;
    }
    struct table table = {.columns = 2};
    add_row(&table, "namespace", text_copy(name));
    add_row(&table, "role", text_copy(json_member_text(result, "role")));
    add_row(&table, "other side", describe_other_side(geo_other_side(result)));
    add_row(&table, "mode", text_copy(json_member_text(result, "mode")));
    if (geo_says(result, "mode", "async"))
        add_row(&table, "lag cap", text_copy(duration_format(json_member_number(result, "lag_cap_ms")).text));
    add_row(&table, "state", text_copy(json_member_text(result, "state")));
    if (geo_says(result, "state", "copying"))
        add_row(&table, "progress", geo_describe_progress(result));
    add_row(&table, "in sync", text_copy(json_member_flag(result, "in_sync") ? "yes" : "no"));
    if (json_member(result, "lag_ms", json_type_int) != NULL)
        add_row(&table, "lag", text_format("%" PRIu64 " ms", json_member_number(result, "lag_ms")));
    add_syphon(&table, json_member(result, "syphon", json_type_object));
    if (json_member_text(result, "may_lack")[0] != '\0')
        add_row(&table, "may lack", text_copy(json_member_text(result, "may_lack")));
    if (note_on(result) != NULL)
        add_row(&table, "note", text_copy(note_on(result)));
    table_print(&table, stdout);
}
