/* What the catalog's leader does for one pairing. It sends the secondary its dossiers, or proposes those that arrive;
 * holds roll calls, and answers inquiries with them; and commits each step that the tidings or a roll call allow. A
 * step names the pairing's version, so one that comes late or twice does nothing. */
#pragma once

#include "broker/geo/envoy.h"
#include "broker/geo/roll_call.h"

struct mission {
    uint64_t id; /* the pairing's */
    UT_hash_handle hh;
    struct border *border;
    struct told {
        uint64_t version, followed;
        bool leads;
    } told; /* in the envoy's last tidings */

    uint64_t proposed_version, proposed_ms;
    uint64_t hash, hashed_version; /* of the namespace, at that version of the catalog */
    uint64_t urged_version;        /* the secondary gets it even if nothing has changed */
    struct outgoing_dossier {
        struct buffer bytes;
        size_t sent;
        uint64_t version, serial, due_ms;
    } dossier;
    struct roll_call roll;
    uint64_t copied_bytes; /* by the roll call before the last */
    struct buffer askers;  /* an array; the first `called_count` came before the roll call began */
    size_t called_count;
    struct call refuge;
    struct call announcement;
    uint64_t announcing, announced; /* epochs */
    uint64_t announce_after_ms;
};

struct mission *mission_new(struct border *border, const struct pairing *pairing);
void mission_free(struct mission *mission);
/* Does nothing unless this node leads the catalog. Returns whether it must be reviewed again soon. */
bool mission_review(struct mission *mission, const struct pairing *pairing);
/* On the catalog's leader. */
void mission_receive(struct mission *mission, const struct pairing *pairing, uint32_t node, uint8_t kind,
                     struct reader *reader);
