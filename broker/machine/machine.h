/* What the catalog's and the partitions' state machines share: log time, random numbers, alarms, and requests that
 * happen once. A machine is deterministic, and all of it lives in records (see storage/state/state.h for what that
 * asks of the code), so it needs no code of its own for snapshots.
 *
 * Record kinds below 'A' belong to this part. Values are varints unless noted. */
#pragma once

#include "base/error.h"
#include "broker/machine/protocol.h"
#include "replication/group.h"

enum { STEP_CHANGES_FULL = 16384 };

/* A command starts with its kind. The numbers are replicated. */
enum command_kind {
    COMMAND_UPGRADE = 1,   /* version */
    COMMAND_REQUESTS = 2,  /* registration | confirmed | first number | (sized operation)... */
    COMMAND_SYNC = 3,      /* boot: 8 | registration | confirmed | nonce | channel */
    COMMAND_PRESENCE = 4,  /* registration | presence: 1 */
    COMMAND_TICK = 5,      /* rings the alarms that are due, up to a limit */
    COMMAND_CONFIGURE = 6, /* the machine's own, from its leader */
    COMMAND_RECOVER = 7,   /* members: entries that were committed before this one may have been lost */
    COMMAND_TANDEM = 8,    /* see tandem.h */
};

/* Numbers that lost entries may have given out are skipped by this much. */
enum { RECOVERY_JUMP = 1 << 20 };

enum presence {
    PRESENCE_HERE = 1,
    PRESENCE_AWAY = 2, /* it is granted nothing, since it might never pass it on */
    PRESENCE_ENDED = 3,
};

enum { KIND_ROOT = '0', KIND_ALARM = '3' };

struct machine_root {
    /* Of the commands, the records and what they mean. It follows the cluster's by COMMAND_UPGRADE, so all replicas
     * switch at one entry. */
    uint64_t version;
    uint64_t time_ms; /* never runs backwards */
    uint64_t draws;   /* of random numbers */
    uint64_t last_body;
    uint32_t last_registration;
};

/* One command being applied. */
struct step {
    struct state *state;
    const struct machine_class *class;
    void *instance; /* the machine's own, for as long as its replica lives */
    void *scratch;  /* the machine's own, for this command */
    const struct entry_stamp *stamp;
    struct machine_root root;
    struct registration *registrations; /* those that the command has touched */
    struct registration *origin;        /* of the request being applied */
    struct standing *standing;          /* NULL unless its namespace is paired */
    struct noted_cause *causes;
};

/* Any but `request` and `configure` may be NULL. */
struct machine_class {
    void (*begin)(struct step *step);
    /* Shown a command's requests before any is applied, to call `state_foresee`. False if there is no point. */
    bool (*foresee)(struct step *step, uint8_t operation, struct reader *reader);
    /* A request that fails must have changed nothing, beyond what was overdue anyway, such as an expiry. */
    enum status (*request)(struct step *step, uint8_t operation, struct reader *reader, struct error *error);
    void (*configure)(struct step *step, struct reader *reader);
    /* The alarm has been cleared. */
    void (*alarm)(struct step *step, uint8_t kind, struct reader *subject);
    void (*gateway_returned)(struct step *step, uint32_t registration);
    /* Undoes a bounded part of what an ended registration left behind. Called again until it returns true. */
    bool (*gateway_ended)(struct step *step, uint32_t registration);
    void (*end)(struct step *step);
    /* In a query. No alarm rings while the state is not whole yet. Once false, it stays so. */
    bool (*is_dormant)(struct state *state);
    void (*recovered)(struct step *step, struct reader *members);
};

/* Returns the version that the state has afterwards. */
uint64_t machine_apply(const struct machine_class *class, void *instance, struct state *state,
                       const struct entry_stamp *stamp, struct bytes command);
/* For tandem.c: the two halves of that. */
void machine_run(struct step *step, struct bytes command);
void machine_save_root(struct step *step);
struct machine_root machine_load_root(struct state *state);
/* From the value of its record. */
struct machine_root machine_root_read(struct bytes value);

static inline uint64_t step_now_ms(const struct step *step)
{
    return step->root.time_ms;
}

/* The command has done its share. Work without a bound of its own stops here, and sets an alarm to go on. */
static inline bool step_is_tired(const struct step *step)
{
    return step->state->changes >= STEP_CHANGES_FULL;
}

/* Counts work that changes nothing towards that share. The amount must be the same on every replica. */
static inline void step_charge(struct step *step, size_t changes)
{
    step->state->changes += changes;
}

/* The same on every replica, and unguessable without the log. */
uint64_t step_random(struct step *step);
/* Keeps bytes of this command as a body with one holder, and returns its id. */
uint64_t step_keep_body(struct step *step, struct bytes body);

/* An alarm is its time and its subject, a key whose kind says what to do. Time 0 puts work off to the next tick.
 * Kind 0 belongs to this part. */
void alarm_set(struct step *step, uint64_t due_ms, struct key subject);
/* For one that is probably far from the others that were set lately, and has a row to itself. */
void alarm_set_far(struct step *step, uint64_t due_ms, struct key subject);
void alarm_clear(struct step *step, uint64_t due_ms, struct key subject);
/* NEVER if there is none. */
uint64_t alarm_first_ms(struct state *state);
