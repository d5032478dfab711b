#include "broker/shard/medic.h"

#include "broker/catalog/machine.h"
#include "broker/shard/recovery.h"

enum { LOOK_MS = 500, LOOK_MS_NEAR_RESERVE = 20 };

/* No node writes this much between two looks. */
#define NEAR_BYTES (1024 * MIB)

static void look_at_disk(struct timer *timer)
{
    struct host *host = CONTAINER_OF(timer, struct medic, look_at_disk)->host;
    struct storage_room room = host->storage->room(host->storage);
    bool is_near = room.total_bytes > 0 && room.free_bytes < room.reserve_bytes + NEAR_BYTES;
    timer_start(timer, is_near ? LOOK_MS_NEAR_RESERVE : LOOK_MS);
    if (room.is_short == peers_is_full(&host->peers, host->peers.self))
        return;
    log_write(host->platform, room.is_short ? LOG_ERROR : LOG_INFO,
              "the disk has %" PRIu64 " MB free and a reserve of %" PRIu64 " MB, so sends are %s",
              room.free_bytes / MIB, room.reserve_bytes / MIB, room.is_short ? "refused" : "taken again");
    peers_self(&host->peers)->full_changes++;
    peers_announce(&host->peers);
}

static void examine_disk(const struct host *host, struct findings *findings)
{
    struct storage_room room = host->storage->room(host->storage);
    uint32_t self = host->peers.self;
    if (!room.is_short && room.free_bytes >= 2 * room.reserve_bytes)
        return;
    findings_add(findings, room.is_short ? SEVERITY_FAULT : SEVERITY_WARNING, self,
                 room.is_short ? "disk-full" : "disk-filling",
                 text_format("Node %" PRIu32 " has %" PRIu64 " MB of disk left, and %s at %" PRIu64 " MB.", self,
                             room.free_bytes / MIB, room.is_short ? "has refused sends since it was" : "refuses sends",
                             room.reserve_bytes / MIB),
                 text_copy("Receive or purge messages, or make room on that disk."));
}

static void examine(struct examiner *examiner, struct findings *findings)
{
    struct host *host = CONTAINER_OF(examiner, struct medic, examiner)->host;
    struct repair_status status = host_repair_status(host);
    uint32_t self = host->peers.self;
    if (status.stuck > 0)
        findings_add(findings, SEVERITY_FAULT, self, "bodies-missing",
                     text_format("Node %" PRIu32 " has damaged messages of which no node in reach has a copy.", self),
                     text_copy("Bring every node back. If all are there, restore the entity from a backup."));
    else if (status.mending > 0)
        findings_add(findings, SEVERITY_NOTE, self, "bodies-damaged",
                     text_format("Node %" PRIu32 " is fetching damaged messages from its peers.", self), NULL);
    if (status.condemned > 0)
        findings_add(findings, SEVERITY_WARNING, self, "replica-damaged",
                     text_format("Node %" PRIu32 " has a damaged replica, which waits to be replaced.", self),
                     text_copy("Bring every node back. If it lasts even so, see: raftbus cluster recover"));
    if (status.disputed > 0)
        findings_add(findings, SEVERITY_FAULT, 0, "replicas-differ",
                     text_copy("The replicas of a group differ, and no majority of them agrees."),
                     text_copy("Bring every node back, and run: raftbus cluster verify"));
    if (host->peers.shard == 0)
        examine_disk(host, findings);
}

static void on_parcel(struct peer_listener *listener, uint32_t node, enum parcel_type type, struct bytes content)
{
    (void)node;
    struct medic *medic = CONTAINER_OF(listener, struct medic, listener);
    struct service *catalog = &medic->keeper->service;
    if (type == PARCEL_RECOVERY) {
        recovery_obey(medic->host, content);
    } else if (medic->keeper->started && catalog->open) {
        struct buffer *command = service_command_begin(catalog, COMMAND_CONFIGURE);
        buffer_put_u8(command, type == PARCEL_RENEWAL ? MEMBERSHIP_RENEW : MEMBERSHIP_ADMIT);
        buffer_put(command, content);
        group_command_end(catalog->group);
    }
}

void medic_init(struct medic *medic, struct host *host, struct keeper *keeper)
{
    *medic = (struct medic){.host = host, .keeper = keeper, .listener.parcel = on_parcel, .examiner.examine = examine};
    timer_init(&medic->look_at_disk, host->scheduler, look_at_disk);
    peers_route(&host->peers, PARCEL_RECOVERY, &medic->listener);
    if (host->peers.shard != 0)
        return;
    peers_route(&host->peers, PARCEL_RENEWAL, &medic->listener);
    peers_route(&host->peers, PARCEL_ADMISSION, &medic->listener);
    timer_start(&medic->look_at_disk, 0);
}

void medic_free(struct medic *medic)
{
    timer_stop(&medic->look_at_disk);
}
