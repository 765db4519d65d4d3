/* Choosing the rows of an exchange. */
#pragma once
#include "loops.h"

/* `difference` is room for one row. */
DISPATCHED void flag_far_rows(uint8_t *restrict flags, const double *values, const double *others,
                              double *restrict difference, ptrdiff_t rows, ptrdiff_t width, double squared_limit) {
#define FLAG(width) \
    for (ptrdiff_t row = 0; row < rows; row++, values += width, others += width) { \
        for (ptrdiff_t j = 0; j < width; j++) difference[j] = values[j] - others[j]; \
        flags[row] = dot(difference, difference, width) > squared_limit; \
    }
    UNROLLED_IF_SHORT(FLAG, width)
}
