#include "broker/filter/decimal.h"

enum { SCALE_MAX = 28, BIAS_32 = 101, BIAS_64 = 398, BIAS_128 = 6176 };

#define COEFFICIENT_END ((wide_int)1 << 96)
/* Below this, a coefficient can take one more digit and still be added to another. */
#define ROOMY_END ((wide_int)1 << 122)

static wide_int magnitude(wide_int number)
{
    return number < 0 ? -number : number;
}

static struct decimal round_to_scale(struct decimal number, int scale)
{
    wide_int kept = magnitude(number.coefficient);
    int dropped = 0;
    bool dropped_more = false;
    for (; number.scale > scale && (kept != 0 || dropped != 0); number.scale--) {
        dropped_more |= dropped != 0;
        dropped = (int)(kept % 10);
        kept /= 10;
    }
    kept += dropped > 5 || (dropped == 5 && (dropped_more || kept % 2 == 1));
    return (struct decimal){number.coefficient < 0 ? -kept : kept, MIN(number.scale, scale)};
}

static struct decimal raise_to_scale(struct decimal number, int scale)
{
    if (number.coefficient == 0)
        number.scale = MAX(number.scale, scale);
    for (; number.scale < scale && magnitude(number.coefficient) < ROOMY_END; number.scale++)
        number.coefficient *= 10;
    return number;
}

bool decimal_fit(struct decimal *number)
{
    struct decimal exact = raise_to_scale(*number, 0);
    for (int scale = MIN(exact.scale, SCALE_MAX); scale >= 0; scale--) {
        *number = round_to_scale(exact, scale);
        if (magnitude(number->coefficient) < COEFFICIENT_END)
            return true;
    }
    return false;
}

wide_int decimal_round(struct decimal number)
{
    return round_to_scale(number, 0).coefficient;
}

struct decimal decimal_add(struct decimal a, struct decimal b)
{
    a = raise_to_scale(a, b.scale);
    b = raise_to_scale(b, a.scale);
    int scale = MIN(a.scale, b.scale);
    return (struct decimal){round_to_scale(a, scale).coefficient + round_to_scale(b, scale).coefficient, scale};
}

int decimal_compare(struct decimal a, struct decimal b)
{
    wide_int difference = decimal_add(a, (struct decimal){-b.coefficient, b.scale}).coefficient;
    return (difference > 0) - (difference < 0);
}

struct decimal decimal_multiply(struct decimal a, struct decimal b)
{
    /* Long multiplication from the lowest digit, dropping the lowest digits of the sum once there is no room. */
    struct decimal product = {0, a.scale + b.scale};
    int place = product.scale;
    for (wide_int rest = b.coefficient; rest != 0; rest /= 10) {
        if (magnitude(product.coefficient) >= ROOMY_END)
            product = round_to_scale(product, product.scale - 1);
        product = decimal_add(product, (struct decimal){a.coefficient * (rest % 10), place--});
    }
    return product;
}

struct decimal decimal_divide(struct decimal a, struct decimal b)
{
    struct decimal quotient = {a.coefficient / b.coefficient, a.scale - b.scale};
    for (wide_int rest = a.coefficient % b.coefficient; rest != 0 && magnitude(quotient.coefficient) < ROOMY_END;) {
        quotient = (struct decimal){quotient.coefficient * 10 + rest * 10 / b.coefficient, quotient.scale + 1};
        rest = rest * 10 % b.coefficient;
    }
    return quotient;
}

struct decimal decimal_remainder(struct decimal a, struct decimal b)
{
    b = raise_to_scale(b, a.scale);
    for (a.coefficient %= b.coefficient; a.scale < b.scale; a.scale++)
        a.coefficient = a.coefficient * 10 % b.coefficient;
    return a;
}

/*     sign: 1 |      exponent | coefficient
 *     sign: 1 | 11 | exponent | coefficient, after an implied 100
 *     sign: 1 | 1111 ...        infinite, or not a number
 */
bool decimal_decode(struct bytes content, struct decimal *number)
{
    int exponent_bits = (int)content.size / 2 + 6, coefficient_bits = 8 * (int)content.size - 1 - exponent_bits;
    int bias = content.size == 4 ? BIAS_32 : (content.size == 8 ? BIAS_64 : BIAS_128);
    wide_int bits = content.data[0] & 0x7f, implied = 0;
    for (size_t i = 1; i < content.size; i++)
        bits = bits << 8 | content.data[i];
    if ((content.data[0] & 0x78) == 0x78)
        return false;
    if ((content.data[0] & 0x60) == 0x60) {
        implied = (wide_int)1 << coefficient_bits;
        coefficient_bits -= 2;
    }
    wide_int coefficient = implied | (bits & (((wide_int)1 << coefficient_bits) - 1));
    number->coefficient = content.data[0] & 0x80 ? -coefficient : coefficient;
    number->scale = bias - (int)(bits >> coefficient_bits & ((1 << exponent_bits) - 1));
    return decimal_fit(number);
}

void decimal_put_128(struct buffer *out, struct decimal number)
{
    uint64_t sign = number.coefficient < 0, exponent = (uint64_t)(BIAS_128 - number.scale);
    wide_int coefficient = magnitude(number.coefficient);
    buffer_put_u64(out, sign << 63 | exponent << 49 | (uint64_t)(coefficient >> 64));
    buffer_put_u64(out, (uint64_t)coefficient);
}
