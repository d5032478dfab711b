/* What the handlers for messages share: one request's arguments, its call, and the reply that it gathers. */
#pragma once

#include "broker/admin/api.h"
#include "broker/gateway/receiver.h"
#include "broker/gateway/tools.h"

/* It ends with its exchange. */
struct tool {
    struct exchange_work work;
    struct exchange *exchange;
    struct address address;
    json_object *arguments; /* the body or, for a GET, the query */
    json_object *reply;
    size_t listed_values; /* in the reply's messages */
    uint64_t unlisted;    /* the first message for which the page had no room, or 0 */
    union {
        struct call call;
        struct browse_call browse;
        struct tally_call tally;
        struct tail_call tail;
        struct count_call count;
        struct sweeps_call sweeps;
        struct holders_call holders;
    };
    void (*then)(struct tool *tool);
    struct timer timer;
    void (*free)(struct tool *tool); /* may be NULL; for what a longer struct holds */
};

#define TOOL_OF(pointer) CONTAINER_OF((struct call *)(pointer), struct tool, call)

/* Finds what the path names, and reads the arguments, which may be the `known` ones (NULL ends them), unless that is
 * NULL itself. Allocates `size` zeroed bytes that start with the tool. After NULL the exchange has been dealt with. */
void *tool_begin(struct exchange *exchange, size_t size, const char *const *known);
/* Returns the call to start an operation with. If that succeeds, `next` runs; if it fails, so does the exchange. */
struct call *tool_then(struct tool *tool, void (*next)(struct tool *tool));
/* Adds it to the reply's "messages". The memory that a page takes goes by its values, and not by its bytes. */
void tool_list_message(struct tool *tool, json_object *message);
bool tool_page_is_full(const struct tool *tool);
/* Ends the exchange. */
void tool_reply(struct tool *tool);
void tool_reply_with(struct tool *tool, unsigned status, json_object *body);
/* Likewise, unless the status is RB_OK. */
bool tool_fails(struct tool *tool, enum status status, const struct error *error);

/* What follows the queue, topic or subscription in the path. */
struct bytes tool_item(const struct tool *tool);
const struct entity *tool_entity(const struct tool *tool);
enum status tool_read_sequence(const struct tool *tool, uint64_t *sequence, struct error *error);
/* Takes a number or its digits, and leaves `*number` if it is absent. */
enum status tool_read_number(const struct tool *tool, const char *key, uint64_t minimum, uint64_t maximum,
                             uint64_t *number, struct error *error);

#define SELECTION_KEYS "state", "filter", "contains", "reason", "older_than_ms", "before_ms", "from", "through"

/* It borrows from the arguments. `states` count unless those name others, or a reason. */
enum status tool_read_selection(const struct tool *tool, unsigned states, struct message_selection *selection,
                                struct error *error);
json_object *selection_to_json(const struct message_selection *selection);
