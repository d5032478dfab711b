/* Reads a small XML document into a tree, and writes one. Clients differ in their prefixes and namespaces, so the
 * reader keeps local names alone. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

enum { XML_BYTES_MAX = 256 * 1024, XML_DEPTH_MAX = 16, XML_ELEMENTS_MAX = 16384 };

/* Owns its texts and its children. */
struct xml_element {
    char *name;
    char *type;         /* its `type` attribute, without prefixes; "" if it has none */
    struct buffer text; /* read with the functions below */
    struct xml_element *parent, *first_child, *last_child, *next;
};

/* Takes UTF-8, UTF-16 and Latin-1. RB_INVALID names the line and the cause, which may be a DOCTYPE or a limit. */
enum status xml_parse(struct bytes document, struct xml_element **root, struct error *error);
void xml_free(struct xml_element *root);

/* All of these take NULL for an element that is absent. */
const struct xml_element *xml_child(const struct xml_element *parent, const char *name);
/* Walks the children of one name: for (item = xml_child(list, "Item"); item != NULL; item = xml_next(item)) */
const struct xml_element *xml_next(const struct xml_element *element);
struct bytes xml_text(const struct xml_element *element);
/* Without the white space at its ends. */
struct bytes xml_token(const struct xml_element *element);

/* Escapes any bytes, for an element or a quoted attribute. What XML 1.0 cannot hold becomes U+FFFD. */
void xml_put_escaped(struct buffer *out, struct bytes text);
/* A whole element. */
void xml_put_bytes(struct buffer *out, const char *name, struct bytes text);
void xml_put_text(struct buffer *out, const char *name, const char *text);
void xml_put_number(struct buffer *out, const char *name, uint64_t number);
