#include "broker/shard/diagnosis.h"

#include "broker/catalog/spread.h"

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static size_t count_absent(const struct survey_call *survey, const struct catalog *catalog)
{
    size_t absent = 0;
    for (const struct node_report *report = survey->nodes; report < survey->nodes + survey->node_count; report++)
        absent += !report->reachable && catalog->roster.nodes[report->node].state != NODE_JOINING;
    return absent;
}

static void diagnose_absence(const struct catalog *catalog, uint32_t node, size_t absent, struct findings *findings)
{
    const char *address = catalog->roster.nodes[node].address;
    char *cause = text_format("Node %" PRIu32 "%s%s does not answer.", node, address != NULL ? " at " : "",
                              address != NULL ? address : "");
    char *remedy;
    if (catalog->version == 0)
        remedy = text_copy("Start it, or look in its log for why it cannot connect.");
    else if (absent > 1) /* Some group may have its majority on these nodes. */
        remedy = text_copy("Start it on its own data directory: with several nodes away, that may be needed.");
    else if (__builtin_popcountll(roster_in_state(&catalog->roster, NODE_MEMBER)) > REPLICAS_PER_PARTITION)
        remedy =
            text_format("Start it; an empty disk will do. If it is gone for good: raftbus node remove %" PRIu32, node);
    else
        remedy = text_format("Start it; an empty disk will do. If it is gone for good: raftbus node replace %" PRIu32
                             " --with ID --address HOST:PORT",
                             node);
    findings_add(findings, SEVERITY_WARNING, node, "node-unreachable", cause, remedy);
}

static void diagnose_admission(const struct catalog *catalog, uint32_t node, struct findings *findings)
{
    uint32_t dependent = spread_count_dependent(catalog, node);
    if (dependent == 0)
        findings_add(findings, SEVERITY_WARNING, node, "node-not-admitted",
                     text_format("Node %" PRIu32 " runs, but its data directory is not admitted yet.", node),
                     text_copy("If this lasts, the directory is one that was replaced: stop the node and empty it."));
    else
        findings_add(findings, SEVERITY_FAULT, node, "node-held-back",
                     text_format("Node %" PRIu32 " started empty, but its old data directory is needed by %" PRIu32
                                 " group%s.",
                                 node, dependent, plural(dependent)),
                     text_copy("Start it on that directory again. If that is lost, see: raftbus cluster recover"));
}

static void diagnose_node(const struct catalog *catalog, const struct node_report *report, size_t absent,
                          struct findings *findings)
{
    uint32_t id = report->node, lost = spread_count_unrefilled(catalog, id);
    uint32_t held = catalog->tally.replicas[id] + catalog->tally.leaving[id];
    const struct roster_node *node = &catalog->roster.nodes[id];
    if (node->state == NODE_LEAVING || node->state == NODE_DEPARTING)
        findings_add(findings, SEVERITY_NOTE, id, "node-leaving",
                     text_format("Node %" PRIu32 " is being removed, and has %" PRIu32 " replica%s left.", id, held,
                                 plural(held)),
                     NULL);
    else if (node->state == NODE_JOINING && !report->reachable)
        findings_add(findings, SEVERITY_WARNING, id, "node-joining",
                     text_format("Node %" PRIu32 " was added, but does not answer at %s.", id, node->address),
                     text_format("Start it%s, or give it up: raftbus node remove %" PRIu32,
                                 node->removed_ms != 0 ? " with a certificate that is newer than its removal" : "",
                                 id));
    else if (!report->reachable)
        diagnose_absence(catalog, id, absent, findings);
    else if (!report->admitted && catalog->version > 0)
        diagnose_admission(catalog, id, findings);
    else if (lost > 0)
        findings_add(findings, SEVERITY_WARNING, id, "node-refilling",
                     text_format("Node %" PRIu32 " lost its data, and has %" PRIu32 " replica%s still to get back.", id,
                                 lost, plural(lost)),
                     text_copy("Stop no other node until it has them."));
}

static void diagnose_groups(const struct survey_call *survey, const struct catalog *catalog, size_t absent,
                            struct findings *findings)
{
    uint64_t leaders = 0, degraded = 0;
    for (const struct node_report *report = survey->nodes; report < survey->nodes + survey->node_count; report++) {
        leaders += report->leaders;
        degraded += report->leaders_degraded;
    }
    if (leaders < survey->groups)
        findings_add(findings, SEVERITY_FAULT, 0, "groups-leaderless",
                     text_format("No leader is known for %" PRIu64 " of %" PRIu64 " group%s.", survey->groups - leaders,
                                 survey->groups, plural(survey->groups)),
                     text_copy(absent > 1
                                   ? "Bring the nodes back. If their disks are lost, see: raftbus cluster recover"
                                   : "An election takes a moment. If this lasts, check the nodes' links."));
    if (degraded > catalog->moving_count)
        findings_add(findings, SEVERITY_WARNING, 0, "groups-degraded",
                     text_format("A replica is away or behind in %" PRIu64 " of %" PRIu64 " group%s.", degraded,
                                 survey->groups, plural(survey->groups)),
                     text_copy("Stop no further node until the cluster is healthy."));
    if (catalog->moving_count > 0 || catalog->levelling)
        findings_add(findings, SEVERITY_NOTE, 0, "rebalancing",
                     text_format("Replicas are being spread out, %zu of them now%s.", catalog->moving_count,
                                 absent > 0 ? "; this ends only when every node answers or is removed" : ""),
                     NULL);
}

/* A node without a zone counts as one of its own. */
static void diagnose_zones(const struct roster *roster, struct findings *findings)
{
    unsigned nodes = 0, zones = 0;
    for (uint32_t node = 1; node <= NODES_MAX; node++) {
        bool is_first = roster->nodes[node].state == NODE_MEMBER;
        nodes += is_first;
        for (uint32_t earlier = 1; is_first && earlier < node; earlier++)
            is_first = roster->nodes[earlier].state != NODE_MEMBER || !roster_share_zone(roster, node, earlier);
        zones += is_first;
    }
    if (zones == 2 && nodes > zones)
        findings_add(findings, SEVERITY_WARNING, 0, "two-zones",
                     text_copy("The nodes are in two zones, so every group has its majority in one of them."),
                     text_copy("To outlast the loss of a zone, add a node in a third."));
}

void diagnose(const struct survey_call *survey, const struct catalog *catalog, struct findings *findings)
{
    size_t absent = count_absent(survey, catalog);
    for (size_t i = 0; i < survey->node_count; i++)
        diagnose_node(catalog, &survey->nodes[i], absent, findings);
    if (catalog->version == 0)
        return;
    diagnose_groups(survey, catalog, absent, findings);
    diagnose_zones(&catalog->roster, findings);
}
