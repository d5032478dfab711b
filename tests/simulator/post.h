/* What the workloads of the features share. A post sends letters, and notes each copy that turns up in one of its
 * trays. Trays read under peek-locks, so nothing may be lost, and in the end they are emptied. A workload then says
 * where each letter should have been, and how often.
 *
 * A moment is a count of the post's events, which tells what had finished before something else began. */
#pragma once

#include "tests/simulator/client.h"
#include "tests/simulator/letter.h"
#include "tests/simulator/simulation.h"

enum { POST_LOCK_MS = 5000, POST_BATCH_MAX = 6, TRAYS_MAX = 12, ERAS_MAX = 64 };

struct letter {
    struct letter_form form;
    struct buffer encoded;
    const struct letter *batch; /* the first of those that are stored together or not at all */
    enum status outcome;        /* RB_TIMEOUT while it is unknown */
    uint64_t sent, answered;    /* moments */
    uint64_t number;            /* that scheduling told, or 0 */
    struct copy *copies;

    /* The workload's own. */
    uint64_t value;
    const struct copy *cause;
    unsigned cancels; /* that have not failed for certain */
    bool cancelled;
};

/* A letter under one sequence number in one tray. */
struct copy {
    struct letter *letter;
    struct tray *tray;
    uint64_t sequence, enqueued_ms;
    struct bytes amendments; /* when it was first seen */
    unsigned removals;       /* that have not failed for certain */
    enum settlement removed; /* 0 until one is confirmed */
    bool left;               /* it was there in the end */
    struct copy *next;
};

struct tray {
    struct post *post;
    const char *name;
    struct address address;
    bool has_sessions; /* so the workload reads it itself */
    bool unread;       /* until the end */
    bool may_lose;     /* so the workload answers for copies that vanish */
    /* Told of each delivery. If it is NULL, most are completed. */
    void (*handle)(struct copy *copy, const struct outgoing_message *message, uint32_t node);
    struct inbox inbox;
};

/* An operation, whose outcome is passed on to its letters and its copy. It lasts as long as the post. */
struct chore {
    struct operation operation;
    struct post *post;
    struct letter *letters[POST_BATCH_MAX];
    size_t letter_count, numbered;
    struct copy *copy;
    enum settlement removal;           /* of the copy, or 0 */
    void (*then)(struct chore *chore); /* may be NULL; not called if the node crashes */
    void *subject;                     /* these are for `then` */
    uint64_t value;
    struct chore *next;
};

/* Something that is changed under load. An era lasts from the confirmation of a value to the next attempt. */
struct dial {
    struct era {
        uint64_t from, until, value;
    } eras[ERAS_MAX];
    size_t era_count;
    uint64_t value; /* the last that was asked for */
    bool in_doubt;  /* a change may yet happen at any time */
    struct chore *change;
};

/* Comes first in its workload's struct. */
struct post {
    struct simulation *simulation;
    struct world *world;
    const char *name;
    void (*act)(struct post *post, uint32_t node);
    struct timer next;
    uint64_t moment;
    struct letter **letters; /* by serial, from 1 */
    size_t letter_count;
    struct chore *chores;
    struct tray trays[TRAYS_MAX];
    size_t tray_count;
    struct buffer allocations;
};

#define FOR_LETTERS(letter, post)                                                                                      \
    for (struct letter *const *place = (post)->letters + 1, *(letter); ((letter) = *place) != NULL; place++)

/* Allocates `size` zeroed bytes that start with the post. Once it is started, `act` is called now and then. */
void *post_new(size_t size, struct simulation *simulation, const char *name,
               void (*act)(struct post *post, uint32_t node));
void *post_start(struct post *post);
/* A workload's `stop` and `free`. */
void post_stop(void *context);
void post_free(void *context);

/* Zeroed, and freed with the post. */
void *post_allocate(struct post *post, size_t size);
uint64_t post_between(struct post *post, uint64_t low, uint64_t high);
bool post_chance(struct post *post, unsigned percent);
void post_count(struct post *post, enum covered covered);
void post_fail(struct post *post, const struct letter *letter, const char *format, ...) PRINTF_LIKE(3);

/* With short locks, and no limit of deliveries. */
struct settings post_settings(void);
/* These wait, and a failure is a violation. */
struct address post_create(struct post *post, enum entity_kind kind, const char *name, const struct settings *settings);
struct address post_subscribe(struct post *post, struct address topic, const char *name,
                              const struct settings *settings, const struct rule *rule);
void post_await(struct post *post, struct chore *chore, const char *what);

struct chore *post_chore(struct post *post, void (*then)(struct chore *chore));
static inline struct call *chore_call(struct chore *chore)
{
    return &chore->operation.call;
}
/* Gives the letter its serial. */
struct letter *chore_write(struct chore *chore, struct letter_form form);
void chore_remove(struct chore *chore, struct copy *copy, enum settlement removal);
/* Sends the chore's letters. */
void chore_send(struct chore *chore, uint32_t node, struct address address, bool tells_numbers);
struct chore *post_settle(struct copy *copy, uint32_t node, enum settlement settlement, struct lock_token token);

/* NULL while a change is running. Otherwise, start the change with the chore's call. */
struct chore *dial_turn(struct post *post, struct dial *dial, uint64_t value);
/* False unless the letter was sent and acknowledged within one era. A dial starts at 0. */
bool dial_read(const struct dial *dial, const struct letter *letter, uint64_t *value);
/* Turns the entity's status at random between active and `status`. */
void dial_status(struct post *post, struct dial *dial, uint32_t node, uint64_t entity, enum entity_status status);
/* Waits until it is active. */
void post_enable(struct post *post, uint64_t entity);

/* trays.c */
struct tray *post_add_tray(struct post *post, const char *name, struct address address, enum subqueue subqueue);
/* NULL after a violation. */
struct copy *tray_note(struct tray *tray, const struct outgoing_message *message);
void tray_stir(struct tray *tray, uint32_t node);
void tray_complete_mostly(struct copy *copy, const struct outgoing_message *message, uint32_t node);
/* Waits until nothing is scheduled or on its way. */
void post_await_calm(struct post *post);
/* That, then takes all that the trays hold, and checks what holds for every workload. */
void post_empty(struct post *post);

/* In that tray, or for NULL in all. */
size_t letter_copies(const struct letter *letter, const struct tray *tray);
/* NULL if there is none. */
const struct copy *letter_copy(const struct letter *letter, const struct tray *tray);
void post_expect(struct post *post, const struct letter *letter, const struct tray *tray, size_t copies);
/* The letter has as many copies as its outcome allows, at most one, and so have the others of its batch. */
bool post_expect_once(struct post *post, const struct letter *letter, const struct tray *tray);
/* Of two letters with the same key, or with none if `keyless`, the one that was sent first has the lower number. */
void tray_expect_order(struct tray *tray, bool keyless);
