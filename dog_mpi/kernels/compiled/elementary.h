/* Elementary functions without branches or library calls, so that loops over them vectorise and every lane,
 * on every CPU, rounds alike. Each is a truncated series, good to a few units in the last place. */
#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32")

#define LN2_HIGH 6.93147180369123816490e-01
#define LN2_LOW 1.90821492927058770002e-10
#define PI 3.14159265358979323846
#define ROUNDER 0x1.8p52 /* Adding it leaves the nearest integer in the low bits. */

INLINE uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE double from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Exact below 2^52. AVX2 has no such conversion. */
INLINE double to_double(uint64_t whole) { return from_bits(whole | bits_of(0x1p52)) - 0x1p52; }

static const double INVERSE_FACTORIAL[22] = {
    1.0, 1.0, 1 / 2.0, 1 / 6.0, 1 / 24.0, 1 / 120.0, 1 / 720.0, 1 / 5040.0, 1 / 40320.0, 1 / 362880.0, 1 / 3628800.0,
    1 / 39916800.0, 1 / 479001600.0, 1 / 6227020800.0, 1 / 87178291200.0, 1 / 1307674368000.0, 1 / 20922789888000.0,
    1 / 355687428096000.0, 1 / 6402373705728000.0, 1 / 121645100408832000.0, 1 / 2432902008176640000.0,
    1 / 51090942171709440000.0};

/* The sum of z^k / (2k + parity)! for k up to `last`. */
INLINE double factorial_series(double z, int parity, int last) {
    double sum = INVERSE_FACTORIAL[2 * last + parity];
    UNROLLED for (int k = last - 1; k >= 0; k--) sum = sum * z + INVERSE_FACTORIAL[2 * k + parity];
    return sum;
}

/* log((1 + s) / (1 - s)), by 2 * `pairs` terms in two chains that run side by side. */
INLINE double log_ratio(double s, int pairs) {
    double z = s * s, zz = z * z, even = 1.0 / (4 * pairs - 3), odd = 1.0 / (4 * pairs - 1);
    UNROLLED for (int k = pairs - 2; k >= 0; k--) {
        even = even * zz + 1.0 / (4 * k + 1);
        odd = odd * zz + 1.0 / (4 * k + 3);
    }
    return 2 * s * (even + z * odd);
}

INLINE double exp_of_negative(double x) {
    double shifted = x * (1 / (LN2_HIGH + LN2_LOW)) + ROUNDER, twos = shifted - ROUNDER;
    double r = (x - twos * LN2_HIGH) - twos * LN2_LOW;
    double series = factorial_series(r * r, 0, 6) + r * factorial_series(r * r, 1, 6);
    double value = series * from_bits((bits_of(shifted) + 1023) << 52);
    return x < -700 ? 0 : value;
}

INLINE double log1p_of_fraction(double x) { return log_ratio(x / (2 + x), 8); }

INLINE double log_of_positive(double x) {
    uint64_t exponent = (bits_of(x) + (bits_of(1.0) - bits_of(0.70710678118654752))) >> 52;
    double mantissa = from_bits(bits_of(x) - (exponent << 52) + bits_of(1.0));
    return (to_double(exponent) - 1023) * (LN2_HIGH + LN2_LOW) + log_ratio((mantissa - 1) / (mantissa + 1), 5);
}

/* The cosine and sine of 2 pi `turn`, for a turn between -1/2 and 1/2, from those of half the angle. */
INLINE void unit_circle(double turn, double *cosine, double *sine) {
    double half = PI * turn, z = -half * half;
    double c = factorial_series(z, 0, 10), s = half * factorial_series(z, 1, 9);
    *cosine = (c - s) * (c + s);
    *sine = 2 * s * c;
}
