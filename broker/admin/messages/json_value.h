/* Any AMQP value in JSON and back, with its type. docs/tools.md has the forms. */
#pragma once

#include "broker/admin/json.h"
#include "proto/amqp/value.h"

/* Of one that is valid, and no array's element. */
json_object *value_to_json(struct amqp_value value);
/* How many values it would make of it, itself included. */
size_t value_count_parts(struct amqp_value value);
/* Appends it. RB_INVALID. */
enum status value_from_json(json_object *given, struct buffer *out, struct error *error);

/* An object if all its keys are plain texts of that type, and else a list of pairs. */
json_object *map_to_json(struct amqp_value map, enum amqp_type key_type);
enum status map_from_json(json_object *given, enum amqp_type key_type, struct buffer *out, struct error *error);

/* It is UTF-8 without a NUL, which every reader of JSON keeps as it is. */
bool is_plain_text(struct bytes bytes);
json_object *json_of_base64(struct bytes bytes);
/* Appends the bytes. */
enum status base64_from_json(json_object *given, struct buffer *out, struct error *error);
