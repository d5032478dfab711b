/* The changes that make, steer and end a pairing: an operator's, and those that the envoy commits as things move on. */
#pragma once

#include "broker/catalog/change.h"
#include "broker/catalog/pairing.h"

/* For OPERATION_STEER_PAIRING. The numbers of both enums are replicated. */
enum geo_order {
    ORDER_SUSPEND = 1,
    ORDER_RESUME = 2,
    ORDER_PROMOTE_BY_FORCE = 3,
    ORDER_PROMOTE_AND_SET_ASIDE = 4,
    ORDER_UNPAIR = 5,
    ORDER_UNPAIR_BY_FORCE = 6,
    ORDER_PROMOTE_METADATA = 7, /* planned. No partition has a twin to hand over to, so it works as a forced one */
};

/* A MEMBERSHIP_PAIRING is   namespace | the pairing's version | event: 1 | two numbers. */
enum geo_event {
    EVENT_ADVANCE = 1,   /* to the next phase */
    EVENT_GIVE_UP = 2,   /* a copy that the secondary cannot take; the first number is 1 if it lacks room */
    EVENT_YIELD = 3,     /* the catalog's last group when every partition was seen to ship */
    EVENT_DEPOSE = 4,    /* the other side's epoch | its era */
    EVENT_SYPHONED = 5,  /* recovered | set aside */
    EVENT_LET_GO = 6,    /* the secondary wants to leave */
    EVENT_END = 7,       /* the other side has done its part */
    EVENT_ANNOUNCED = 8, /* the epoch */
};

enum status change_pair_secondary(struct change_context *change);
enum status change_pair_primary(struct change_context *change);
enum status change_steer_pairing(struct change_context *change);
/* These come from the catalog's leader, and return whether they changed anything. */
bool change_move_pairing(struct change_context *change);
/* number: 1 | partner, or nothing to forget one that has no pairing */
bool change_update_partner(struct change_context *change);
