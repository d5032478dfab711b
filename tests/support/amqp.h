/* AMQP as text, so that a test shows what is on the wire:
 *
 *     null true false      1u 1ub 1us 1ul (unsigned)    1 (int)  1l (long)  1t (timestamp)
 *     "string"  :symbol  <binary as text>    [list]  {key value}  #[array]  @0x70 described
 *
 * Values are separated by spaces. Other types print as their name and their bytes in hex. */
#pragma once

#include "proto/amqp/value.h"

/* Bytes from a string literal, which may hold NULs. */
#define LITERAL(text) bytes_of((text), sizeof(text) - 1)

/* Appends the values that the text spells. Arrays cannot be written. */
void amqp_spell(struct buffer *out, const char *text);
/* Appends the text of all the encoded values. `text->data` is then a string. */
void amqp_print(struct buffer *text, struct bytes encoded);

void assert_amqp_equal(struct bytes encoded, const char *expected);
