/* json-c as the API and its clients use it. Release a value with json_object_put. */
#pragma once

#include <json-c/json.h>

#include "base/bytes.h"
#include "base/error.h"

/* Takes one object in UTF-8 and nothing after it. RB_INVALID names the line and the cause. */
enum status json_parse_object(struct bytes text, json_object **object, struct error *error);
/* Borrowed from the value until it is next written or released. */
const char *json_text(json_object *value);

void json_set_text(json_object *object, const char *key, const char *text);
void json_set_number(json_object *object, const char *key, uint64_t number);
void json_set_flag(json_object *object, const char *key, bool flag);
/* These return a new, empty member or element, which its parent owns. */
json_object *json_set_object(json_object *object, const char *key);
json_object *json_set_array(json_object *object, const char *key);
json_object *json_append_object(json_object *array);

/* These take any value, also NULL. What is absent or of another type reads as NULL, "", 0 or false. */
json_object *json_member(const json_object *object, const char *key, json_type type);
const char *json_member_text(const json_object *object, const char *key);
uint64_t json_member_number(const json_object *object, const char *key);
bool json_member_flag(const json_object *object, const char *key);
size_t json_member_length(const json_object *object, const char *key);
json_object *json_member_element(const json_object *object, const char *key, size_t index);

/* RB_INVALID names a key that is not in the NULL-terminated list. */
enum status json_check_keys(json_object *object, const char *const *known, struct error *error);

enum status json_read_file(const char *path, json_object **object, struct error *error);
/* Atomically, and for its owner alone. */
enum status json_write_file(const char *path, json_object *value, struct error *error);
