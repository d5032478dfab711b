/* Times and durations to and from text, in ticks, with no time zone database. */
#pragma once

#include "broker/filter/value.h"

/* ISO 8601: 2030-01-31[T12:00[:00[.5]][Z|+01:00]]. UTC unless it says otherwise. */
bool calendar_parse_time(struct bytes text, wide_int *ticks);
/* As a .NET TimeSpan: [-]days, or [-][days.]hh:mm[:ss[.fffffff]]. */
bool calendar_parse_duration(struct bytes text, wide_int *ticks);

/* As .NET's invariant culture writes them: 01/31/2030 12:00:00 and 1.02:03:04.5000000. */
void calendar_put_time(struct buffer *out, int64_t ticks);
void calendar_put_duration(struct buffer *out, int64_t ticks);
