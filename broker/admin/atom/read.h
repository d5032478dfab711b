/* From a request's description to a draft. SDKs echo all that they were sent, so elements that are read-only or unknown
 * are passed over. */
#pragma once

#include "broker/admin/target.h"
#include "proto/atom/xml.h"

/* The kind that an element describes, or RB_INVALID if it is not what the path, of kind `expected`, takes. */
enum status atom_read_kind(const struct xml_element *description, enum target_kind expected, enum target_kind *kind,
                           struct error *error);

/* Fills a fresh draft, which borrows from the description. `present` is what an update replaces, or NULL. The catalog
 * checks the ranges and the rule. */
enum status atom_read_description(const struct xml_element *description, enum target_kind kind,
                                  const struct target *present, struct draft *draft, struct error *error);
