/* What the API and its clients add to proto/json.h: strict reading of an object's members, and files. */
#pragma once

#include "proto/json.h"

/* An array's elements with commas between, for the caller to free. */
char *json_member_joined(const json_object *object, const char *key);

/* Like `json_member`, but RB_INVALID if it is there with another type than that one or null. */
enum status json_optional(json_object *object, const char *key, json_type type, json_object **member,
                          struct error *error);
/* RB_INVALID names a key that is not in the NULL-terminated list. */
enum status json_check_keys(json_object *object, const char *const *known, struct error *error);

enum status json_read_file(const char *path, json_object **object, struct error *error);
/* Atomically, and for its owner alone. */
enum status json_write_file(const char *path, json_object *value, struct error *error);
