/* Rows of float64 or float32. All arithmetic is in float64, and a result is rounded once, as it is stored.
 * So weights keep their sum, which in float32 would be off by enough to scale the models in a long run. */
#pragma once
#include "loops.h"

typedef struct {
    void *data;
    ptrdiff_t stride; /* From one row to the next, in numbers. */
    int is_single;    /* Whether they are float32. */
} Rows;

/* Runs the statements with `real` as the rows' type. */
#define IN_TYPE_OF(rows, ...) \
    do { \
        if ((rows).is_single) { typedef float real; __VA_ARGS__; } \
        else { typedef double real; __VA_ARGS__; } \
    } while (0)
#define NUMBERS(rows) ((real *)(rows).data)

/* The rows from this place on. */
INLINE Rows from(Rows rows, ptrdiff_t row, ptrdiff_t column) {
    rows.data = (char *)rows.data + (row * rows.stride + column) * (rows.is_single ? 4 : 8);
    return rows;
}

INLINE double number(Rows row, ptrdiff_t j) { IN_TYPE_OF(row, return NUMBERS(row)[j]); }
INLINE void set_number(Rows row, ptrdiff_t j, double value) { IN_TYPE_OF(row, NUMBERS(row)[j] = value); }

/* ---- Sums over rows of any types, a tile of columns at a time ---- */

/* Calls `f` with each tile's first column and its length, which is a constant for all but the last. */
#define FOR_EACH_TILE(f, width) \
    do { \
        ptrdiff_t first = 0; \
        for (; first + TILE <= (width); first += TILE) f(first, TILE); \
        if (first < (width)) f(first, (width) - first); \
    } while (0)

#define BYTES_AHEAD 2048

/* Over long rows, the CPU's own guesses leave the memory idle for a fifth of the time. */
INLINE void prefetch_tile(Rows row) {
    IN_TYPE_OF(row, for (size_t at = 0; at < TILE * sizeof(real); at += 64) __builtin_prefetch((char *)row.data + BYTES_AHEAD + at));
}

INLINE void load_tile(double *restrict sums, double factor, Rows row, ptrdiff_t count) {
    if (count == TILE) prefetch_tile(row);
    IN_TYPE_OF(row, for (ptrdiff_t j = 0; j < count; j++) sums[j] = factor * NUMBERS(row)[j]);
}

INLINE void add_to_tile(double *restrict sums, double factor, Rows row, ptrdiff_t count) {
    if (count == TILE) prefetch_tile(row);
    IN_TYPE_OF(row, for (ptrdiff_t j = 0; j < count; j++) sums[j] += factor * NUMBERS(row)[j]);
}

INLINE void store_tile(Rows row, const double *restrict sums, ptrdiff_t count) {
    if (count == TILE) prefetch_tile(row);
    IN_TYPE_OF(row, for (ptrdiff_t j = 0; j < count; j++) NUMBERS(row)[j] = sums[j]);
}

INLINE double squared_norm(Rows row, ptrdiff_t width) {
    if (!row.is_single) return dot(row.data, row.data, width);
    double square = 0, values[TILE];
#define SQUARE(first, count) load_tile(values, 1, from(row, 0, first), count), square += dot(values, values, count)
    FOR_EACH_TILE(SQUARE, width);
    return square;
}
