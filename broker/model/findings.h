/* What `cluster status` has to say: each thing that is wrong or under way, and what to do about it. */
#pragma once

#include "base/bytes.h"

struct stock;

/* The numbers are on the wire. */
enum severity {
    SEVERITY_NOTE = 0,    /* under way, and will end by itself */
    SEVERITY_WARNING = 1, /* nothing fails yet */
    SEVERITY_FAULT = 2,   /* operations fail, or data is in danger */
};

struct finding {
    enum severity severity;
    uint32_t node; /* that it concerns, or 0 for the cluster */
    char *code;    /* for programs, as in "node-unreachable"; docs/operations.md lists them */
    char *cause;   /* one short sentence */
    char *remedy;  /* likewise, with the exact command; empty if there is nothing to do */
};

/* Owns all that it points to. All zeros is empty. The most severe come first, and then by node. */
struct findings {
    struct finding *list;
    size_t count;
};

/* Takes over `cause` and `remedy`, as from `text_format`; `remedy` may be NULL. One that repeats another's code and
 * node is dropped, so every shard or node may report what it sees. */
void findings_add(struct findings *findings, enum severity severity, uint32_t node, const char *code, char *cause,
                  char *remedy);
void findings_free(struct findings *findings);

void findings_write(struct buffer *buffer, const struct findings *findings);
/* Adds to those that are there. */
void findings_read(struct reader *reader, struct findings *findings);

/* "note", "warning" or "fault". */
const char *severity_name(enum severity severity);

/* Embedded in whoever has something to report. It is asked on its own shard, whichever node was asked for the status.
 */
struct examiner {
    void (*examine)(struct examiner *examiner, struct findings *findings);
    void (*take_stock)(struct examiner *examiner, struct stock *stock); /* may be NULL */
    SLIST_ENTRY(examiner) link;
};
