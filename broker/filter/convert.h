/* Conversions between types, as .NET's Convert.ChangeType makes them and with its errors. */
#pragma once

#include "broker/filter/value.h"
#include "broker/filter/work.h"

/* Any value has a text. It lies in the arena, or in the value's own bytes. */
struct bytes convert_to_text(struct arena *arena, struct value value);

/* Changes a value in place. An unknown and a null stay what they are. */
bool convert(struct work *work, struct value *value, enum value_type type);
