/* Choosing the rows of an exchange. */
#pragma once
#include "rows.h"

/* `difference` is room for one row. */
DISPATCHED void flag_far_rows(uint8_t *restrict flags, Rows values, Rows others, double *restrict difference,
                              ptrdiff_t rows, ptrdiff_t width, double squared_limit) {
    const double *x = values.data, *y = others.data;
#define FLAG(width) \
    for (ptrdiff_t row = 0; row < rows; row++, x += width, y += width) { \
        for (ptrdiff_t j = 0; j < width; j++) difference[j] = x[j] - y[j]; \
        flags[row] = dot(difference, difference, width) > squared_limit; \
    }
    if (!values.is_single && !others.is_single) {
        UNROLLED_IF_SHORT(FLAG, width)
        return;
    }
    for (ptrdiff_t row = 0; row < rows; row++) {
        double square = 0;
#define ADD_SQUARES(first, count) \
    load_tile(difference, 1, from(values, row, first), count), add_to_tile(difference, -1, from(others, row, first), count), \
        square += dot(difference, difference, count)
        FOR_EACH_TILE(ADD_SQUARES, width);
        flags[row] = square > squared_limit;
    }
}
