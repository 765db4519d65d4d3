/* What all inner loops share. The files in definitions/ say what the loops compute.
 * The order of every sum depends on the row's width alone, never on its position or on the instruction set. */
#pragma once
#include <stddef.h>

#include "elementary.h"

/* One copy for each instruction set, picked when the module loads: login and compute nodes differ. */
#if defined(__x86_64__) && defined(__GLIBC__) && __has_attribute(target_clones)
#define DISPATCHED static __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define DISPATCHED static
#endif

#define TILE 64 /* Items that go through each stage together, so that the transcendental stage vectorises. */

/* Calls `f` with a constant width, which unrolls its loops over a short row. */
#define CASE(f, width) case width: f(width); break;
#define SHORT_CASES(f) \
    CASE(f, 1) CASE(f, 2) CASE(f, 3) CASE(f, 4) CASE(f, 5) CASE(f, 6) CASE(f, 7) CASE(f, 8) \
    CASE(f, 9) CASE(f, 10) CASE(f, 11) CASE(f, 12) CASE(f, 13) CASE(f, 14) CASE(f, 15) CASE(f, 16)
#define UNROLLED_IF_SHORT(f, width) switch (width) { SHORT_CASES(f) default: f(width); }
#define ELEMENTWISE _Pragma("GCC ivdep") /* The output may be one of the inputs, but never a shifted one. */

typedef double quad __attribute__((vector_size(32), aligned(8), may_alias));
typedef double duo __attribute__((vector_size(16), aligned(8), may_alias));
#define QUAD(pointer) (*(quad *)(pointer))
#define DUO(pointer) (*(duo *)(pointer))

INLINE ptrdiff_t smaller(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

/* In size. A NaN is not. */
INLINE int are_smaller(const double *values, ptrdiff_t count, double limit) {
    int64_t others = 0;
    for (ptrdiff_t j = 0; j < count; j++) others += !(fabs(values[j]) < limit);
    return !others;
}

INLINE void dot_and_square(const double *a, const double *x, ptrdiff_t width, double *dot, double *square) {
    quad dots[2] = {{0}}, squares[2] = {{0}};
    ptrdiff_t j = 0;
    for (; j + 8 <= width; j += 8)
        UNROLLED for (int q = 0; q < 2; q++) {
            dots[q] += QUAD(a + j + 4 * q) * QUAD(x + j + 4 * q);
            squares[q] += QUAD(x + j + 4 * q) * QUAD(x + j + 4 * q);
        }
    quad d = dots[0] + dots[1], s = squares[0] + squares[1];
    *dot = (d[0] + d[2]) + (d[1] + d[3]);
    *square = (s[0] + s[2]) + (s[1] + s[3]);
    for (; j < width; j++) {
        *dot += a[j] * x[j];
        *square += x[j] * x[j];
    }
}

INLINE double dot(const double *a, const double *x, ptrdiff_t width) {
    double product, square;
    dot_and_square(a, x, width, &product, &square);
    return product;
}
