/* Between the program that makes or restores a backup and any node. The program leads, and the nodes run its errands,
 * many at a time. Each errand may be repeated, through the same node or another, so no node is needed to the end but
 * those that hold a view.
 *
 *     request   version: 1 | backup: 8 | (kind: 1 | group | node | sized content)...
 *     reply     (status: 1 | node | sized content, or the error's text)...      one for each errand, in order
 *
 * Every request renews the lease on the views of its backup. */
#pragma once

enum { BACKUP_PROTOCOL_VERSION = 1 };

enum {
    ERRANDS_MAX = 512,
    READS_MAX = 16, /* among those */
    READ_BYTES_MAX = 1024 * 1024,
    BACKUP_REQUEST_BYTES_MAX = 3 * 1024 * 1024,
    VIEW_LEASE_MS = 60000,
};

/* RB_BUSY and RB_TIMEOUT are worth another try. RB_CONFLICT means that a view is lost. */
enum errand_kind {
    /* An operation for the group's leader  ->  its result, and the node that gave it. RB_NOT_FOUND if it is deleted.
     * The nodes learn of a change to the catalog before the reply comes. */
    ERRAND_ASK = 1,
    /* Has that node keep a view of the partition from after the backup's cut. For the catalog: has the node that is
     * asked keep one with every change that was acknowledged, and name itself. */
    ERRAND_OPEN = 2,
    /* bytes | where to go on, or nothing  ->  finished: 1 | sized where to go on | a chunk of the view's export */
    ERRAND_READ = 3,
    /* Closes all the backup's views, on every node. */
    ERRAND_DROP = 4,
};
