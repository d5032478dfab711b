/* .NET's decimal: a coefficient below 2^96, divided by 10 to the power of a scale from 0 to 28. */
#pragma once

#include "base/bytes.h"

/* Holds every AMQP integer, with room to notice an overflow. */
typedef __int128 wide_int;

struct decimal {
    wide_int coefficient;
    int scale;
};

/* Rounds away the digits that do not fit, halves to even. False if the number is too large. */
bool decimal_fit(struct decimal *number);
wide_int decimal_round(struct decimal number);
int decimal_compare(struct decimal a, struct decimal b);

/* The results still need `decimal_fit`. A divisor is not zero. */
struct decimal decimal_add(struct decimal a, struct decimal b);
struct decimal decimal_multiply(struct decimal a, struct decimal b);
struct decimal decimal_divide(struct decimal a, struct decimal b);
struct decimal decimal_remainder(struct decimal a, struct decimal b);

/* The 4, 8 or 16 bytes of IEEE 754's binary integer encoding. False for what a decimal cannot hold. */
bool decimal_decode(struct bytes content, struct decimal *number);
void decimal_put_128(struct buffer *out, struct decimal number);
