/* Reading JSON that comes from outside, and writing it, with json-c. Release a value with json_object_put. */
#pragma once

#include <json-c/json.h>

#include "base/bytes.h"
#include "base/error.h"

#define JSON_CONTENT_TYPE "application/json"

/* Takes one object in UTF-8 and nothing after it. RB_INVALID names the line and the cause. */
enum status json_parse_object(struct bytes text, json_object **object, struct error *error);
/* Likewise for a value of any one type. */
enum status json_parse(struct bytes text, json_type type, json_object **parsed, struct error *error);

/* These take any value, also NULL. What is absent or of another type reads as NULL, "", 0 or false. */
json_object *json_member(const json_object *object, const char *key, json_type type);
const char *json_member_text(const json_object *object, const char *key);
uint64_t json_member_number(const json_object *object, const char *key);
bool json_member_flag(const json_object *object, const char *key);
size_t json_member_length(const json_object *object, const char *key);
json_object *json_member_element(const json_object *object, const char *key, size_t index);
/* Of any type. Among several, the last counts. */
json_object *json_member_in_any_case(json_object *object, const char *key);

/* A string's bytes, zeros included; empty for anything else. */
struct bytes json_bytes(json_object *value);

/* Borrowed from the value until it is next written or released. */
const char *json_text(json_object *value);
/* Likewise, without line breaks. */
const char *json_line(json_object *value);

void json_set_text(json_object *object, const char *key, const char *text);
/* Takes any bytes: what is not UTF-8 becomes U+FFFD. */
json_object *json_of_bytes(struct bytes text);
/* The object takes over the value. NULL is JSON's null. */
void json_set(json_object *object, const char *key, json_object *value);
void json_set_number(json_object *object, const char *key, uint64_t number);
void json_set_flag(json_object *object, const char *key, bool flag);
/* These return a new, empty member or element, which its parent owns. */
json_object *json_set_object(json_object *object, const char *key);
json_object *json_set_array(json_object *object, const char *key);
json_object *json_append_object(json_object *array);
