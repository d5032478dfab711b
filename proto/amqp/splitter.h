/* Takes a message that is too large to hold, in parts that may end at any byte, and sorts it into its body sections
 * and its head, which is all the others. Of the body it checks the sections' kinds, types and lengths, and not what is
 * inside them. The head is a message of its own, for `amqp_message_validate`. */
#pragma once

#include "proto/amqp/descriptor.h"

/* Starts as zeros, but for `head_bytes_max`. */
struct amqp_splitter {
    size_t head_bytes_max;
    struct buffer head;

    /* The rest is private. */
    struct buffer prefix; /* of the next section: all that comes before its content */
    size_t content_left;  /* of the current one */
    enum amqp_code section, body_kind;
};

/* Appends what belongs to the body, with its descriptors in the short form. RB_PROTOCOL, RB_TOO_LARGE. */
enum status amqp_splitter_feed(struct amqp_splitter *splitter, struct bytes part, struct buffer *body,
                               struct error *error);
/* RB_PROTOCOL if the message ends within a section. Afterwards the head has at least one. */
enum status amqp_splitter_finish(struct amqp_splitter *splitter, struct error *error);
void amqp_splitter_free(struct amqp_splitter *splitter);

enum { AMQP_ENCLOSURE_DEPTH_MAX = 4 };

/* Where a large binary lies within an amqp-value body, as a message does in a request to schedule it. */
struct amqp_enclosure {
    size_t marks[AMQP_ENCLOSURE_DEPTH_MAX]; /* of the lists and maps around it and, last, its own; see `amqp_resize` */
    size_t depth;
    size_t offset, size; /* of its content */
};

/* Looks in the start of a message for the first binary of more than `bytes` bytes. */
bool amqp_find_enclosure(struct bytes start, size_t bytes, struct amqp_enclosure *enclosure);
