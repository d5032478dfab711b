/* The Atom entries, feeds and errors of Service Bus's administration API. Atom's and the descriptions' elements are
 * written without prefixes, because the JavaScript SDK matches the text of a tag. */
#pragma once

#include "proto/atom/xml.h"

#define ATOM_ENTRY_TYPE "application/atom+xml;type=entry;charset=utf-8"
#define ATOM_FEED_TYPE "application/atom+xml;type=feed;charset=utf-8"
#define ATOM_ERROR_TYPE "application/xml; charset=utf-8"

/* The one element in entry > content. RB_INVALID if the document has another shape. */
enum status atom_find_description(const struct xml_element *root, const struct xml_element **description,
                                  struct error *error);

struct atom_entry {
    const char *url;
    struct bytes title;
    const char *author;
    uint64_t published_ms, updated_ms;
    const char *description; /* its element: "QueueDescription" */
};

/* The description's children go between these two. They may use the prefix `i` for XML Schema's instance namespace. */
void atom_begin_entry(struct buffer *out, const struct atom_entry *entry);
void atom_end_entry(struct buffer *out, const struct atom_entry *entry);

struct atom_feed {
    const char *title;
    const char *url;
    const char *next_url; /* NULL on the last page */
    uint64_t updated_ms;
};

/* Entries go between these two. */
void atom_begin_feed(struct buffer *out, const struct atom_feed *feed);
void atom_end_feed(struct buffer *out);

/* 0 is "never". */
void atom_put_time(struct buffer *out, const char *name, uint64_t unix_ms);
void atom_put_error(struct buffer *out, unsigned status, unsigned subcode, const char *text);
