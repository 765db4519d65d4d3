/* What goes into the pass of a neural model, and what comes out of it. */
#pragma once
#include "rows.h"

#define STRETCH (4 * TILE) /* The norm is summed in these, while they are in the cache. */

DISPATCHED void narrow(float *restrict out, const double *restrict values, ptrdiff_t count) {
    for (ptrdiff_t j = 0; j < count; j++) out[j] = values[j];
}

/* For the part from `first` to `end`. It adds to `square` each stretch that ends in it. */
DISPATCHED double penalise(Rows gradient, Rows part, Rows x, ptrdiff_t first, ptrdiff_t end, ptrdiff_t parameters,
                           double l2, double square) {
    for (ptrdiff_t at = first, stop; at < end; at = stop) {
        const ptrdiff_t stretch = at - at % STRETCH, stretch_end = smaller(stretch + STRETCH, parameters);
        stop = smaller(stretch_end, end);
        IN_TYPE_OF(x, ELEMENTWISE for (ptrdiff_t j = at; j < stop; j++)
                          NUMBERS(gradient)[j] = NUMBERS(part)[j - first] + (real)l2 * NUMBERS(x)[j]);
        if (stop == stretch_end) square += squared_norm(from(x, 0, stretch), stop - stretch);
    }
    return square;
}
