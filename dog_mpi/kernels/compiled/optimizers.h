/* What optimizers make of a gradient. */
#pragma once
#include <float.h>
#include <string.h>

#include "rows.h"

typedef struct {
    Rows out, gradient;
    const int64_t *counts;
    double clip;
    ptrdiff_t nodes, width;
} Directions;

#define KEPT(value) (fabs(value) < (sizeof(real) == sizeof(float) ? FLT_MIN : DBL_MIN) ? 0 : (value))

/* Runs the statements for each node that has a sample, with its rows `d` and `g`, and the `factor` that clips g. */
#define FOR_EACH_DIRECTION(s, ...) \
    IN_TYPE_OF(s.out, for (ptrdiff_t node = 0, at = 0; node < s.nodes; node++, at += s.width) { \
        real *restrict d = NUMBERS(s.out) + at; \
        const real *restrict g = NUMBERS(s.gradient) + at; \
        if (!s.counts[node]) { \
            memset(d, 0, s.width * sizeof *d); \
            continue; \
        } \
        const double square = s.clip < INFINITY ? squared_norm(from(s.gradient, node, 0), s.width) : 0; \
        const double factor = square > s.clip * s.clip ? s.clip / sqrt(square) : 1; \
        __VA_ARGS__ \
    })

DISPATCHED void direct_by_momentum(Directions s, Rows velocity, double decay, int looks_ahead) {
    FOR_EACH_DIRECTION(s, {
        real *restrict kept = NUMBERS(velocity) + at;
        ELEMENTWISE for (ptrdiff_t j = 0; j < s.width; j++) {
            const double own = factor * g[j], sum = decay * kept[j] + own, m = KEPT(sum);
            kept[j] = m;
            d[j] = looks_ahead ? own + decay * m : m;
        }
    });
}

DISPATCHED void direct_by_adam(Directions s, Rows means, Rows squares, double *restrict weights, double decay,
                               double squares_decay, double epsilon) {
    FOR_EACH_DIRECTION(s, {
        real *restrict first = NUMBERS(means) + at;
        real *restrict second = NUMBERS(squares) + at;
        double *w = weights + 2 * node;
        w[0] = decay * w[0] + (1 - decay);
        w[1] = squares_decay * w[1] + (1 - squares_decay);
        const double of_mean = 1 / w[0], of_square = 1 / w[1];
        ELEMENTWISE for (ptrdiff_t j = 0; j < s.width; j++) {
            const double own = factor * g[j], mean = decay * first[j] + (1 - decay) * own, m = KEPT(mean);
            const double mean_square = squares_decay * second[j] + (1 - squares_decay) * (own * own);
            const double v = KEPT(mean_square);
            first[j] = m;
            second[j] = v;
            d[j] = m * of_mean / (sqrt(v * of_square) + epsilon);
        }
    });
}
