/* The mixing rules, which look at each heard row apart. */
#pragma once
#include "mixing.h"

#define LARGEST_VALUE 1e150
#define LANES 4 /* Columns that are trimmed together. */

#define FOR_EACH_EDGE(m, node, edge) for (int64_t edge = (m).starts[node]; edge < (m).starts[(node) + 1]; edge++)

INLINE const double *heard_row(const Mixing *m, int64_t edge) { return m->table + m->slots[edge] * m->width; }

INLINE void add_strip_of_differences(const Mixing *m, const double *own, ptrdiff_t node, ptrdiff_t column, double *out,
                                     double factor, const int strip) {
    const int quads = strip / 4, has_duo = strip & 2, has_single = strip & 1;
    quad fours[STRIP / 8] = {{0}};
    duo two = has_duo ? DUO(out + 4 * quads) : (duo){0};
    double one = out[strip - 1];
    UNROLLED for (int q = 0; q < quads; q++) fours[q] = QUAD(out + 4 * q);
    FOR_EACH_EDGE(*m, node, edge) {
        const double weight = factor * m->weights[edge], *row = heard_row(m, edge) + column;
        if (weight == 0) continue;
        UNROLLED for (int q = 0; q < quads; q++) fours[q] += weight * (QUAD(row + 4 * q) - QUAD(own + 4 * q));
        if (has_duo) two += weight * (DUO(row + 4 * quads) - DUO(own + 4 * quads));
        if (has_single) one += weight * (row[strip - 1] - own[strip - 1]);
    }
    UNROLLED for (int q = 0; q < quads; q++) QUAD(out + 4 * q) = fours[q];
    if (has_duo) DUO(out + 4 * quads) = two;
    if (has_single) out[strip - 1] = one;
}

DISPATCHED void add_weighted_differences(const Mixing *shared, const double *own, double *out, double factor) {
    const Mixing m = *shared;
    for (ptrdiff_t node = 0; node < m.nodes; node++, own += m.width, out += m.width) {
        ptrdiff_t column = 0;
#define ADD(strip) add_strip_of_differences(&m, own + column, node, column, out + column, factor, strip)
        for (; m.width - column > STRIP / 2; column += STRIP / 2) ADD(STRIP / 2);
        switch (m.width - column) { SHORT_CASES(ADD) }
    }
}

/* ---- The trimmed mean ---- */

typedef struct {
    double lanes[LANES];
} Values;

#define FOR_EACH_LANE _Pragma("GCC ivdep") _Pragma("GCC unroll 1") for (int lane = 0; lane < LANES; lane++)

/* In each lane, `larger` and `smaller` swap their values unless those are in that order. */
INLINE void put_in_order(Values *larger, Values *smaller) {
    FOR_EACH_LANE {
        const double first = larger->lanes[lane], second = smaller->lanes[lane];
        larger->lanes[lane] = first > second ? first : second;
        smaller->lanes[lane] = first < second ? first : second;
    }
}

/* A value passes the largest so far, then the smallest so far, and changes places with those that it beats. What comes
 * out is neither. `values` has room for a node's heard rows, of which it takes LANES columns. */
INLINE void add_trimmed_columns(const Mixing *m, ptrdiff_t node, ptrdiff_t column, const double *own, double *out,
                                Values *values, ptrdiff_t dropped, double factor, const int columns) {
    Values centre = {{0}}, sums = {{0}}, counts = {{0}};
    ptrdiff_t heard = 0;
    memcpy(&centre, own + column, columns * sizeof(double));
    FOR_EACH_EDGE(*m, node, edge) {
        if (m->weights[edge] == 0) continue;
        Values next = {{0}};
        memcpy(&next, heard_row(m, edge) + column, columns * sizeof(double));
        FOR_EACH_LANE next.lanes[lane] = next.lanes[lane] < INFINITY ? next.lanes[lane] : INFINITY;
        for (ptrdiff_t at = 0; at < smaller(heard, dropped); at++) put_in_order(values + at, &next);
        for (ptrdiff_t at = dropped; at < smaller(heard, 2 * dropped); at++) put_in_order(&next, values + at);
        values[heard++] = next;
    }
    for (ptrdiff_t at = 2 * dropped; at < heard; at++)
        FOR_EACH_LANE {
            const double value = values[at].lanes[lane];
            sums.lanes[lane] += fabs(value) <= LARGEST_VALUE ? value - centre.lanes[lane] : 0;
            counts.lanes[lane] += fabs(value) <= LARGEST_VALUE ? 1 : 0;
        }
    for (int lane = 0; lane < columns; lane++) out[column + lane] += factor * sums.lanes[lane] / (1 + counts.lanes[lane]);
}

DISPATCHED void add_trimmed(const Mixing *shared, const double *own, double *out, double *scratch, ptrdiff_t dropped,
                            double factor) {
    const Mixing m = *shared;
    for (ptrdiff_t node = 0; node < m.nodes; node++, own += m.width, out += m.width) {
        ptrdiff_t column = 0;
#define TRIM(columns) add_trimmed_columns(&m, node, column, own, out, (Values *)scratch, dropped, factor, columns)
        for (; m.width - column > LANES; column += LANES) TRIM(LANES);
        switch (m.width - column) { CASE(TRIM, 1) CASE(TRIM, 2) CASE(TRIM, 3) CASE(TRIM, 4) }
    }
}

/* ---- Rules that go by distances ---- */

/* Of row - own + factor * offset, where the offset may be NULL. Infinite for NaN, and beyond LARGEST_VALUE. */
INLINE double squared_length(const double *row, const double *own, double factor, const double *offset, ptrdiff_t width) {
    quad squares = {0};
    ptrdiff_t j = 0;
    for (; j + 4 <= width; j += 4) {
        quad difference = QUAD(row + j) - QUAD(own + j);
        if (offset) difference += factor * QUAD(offset + j);
        squares += difference * difference;
    }
    double square = (squares[0] + squares[2]) + (squares[1] + squares[3]);
    for (; j < width; j++) {
        const double difference = offset ? row[j] - own[j] + factor * offset[j] : row[j] - own[j];
        square += difference * difference;
    }
    return square <= LARGEST_VALUE * LARGEST_VALUE ? square : INFINITY;
}

INLINE double at_most_one(double numerator, double divisor) { return divisor > numerator ? numerator / divisor : 1; }

/* `weights` first holds the squared distances, with -1 for the rows that are gone. */
DISPATCHED void drop_rows(const Mixing *shared, const double *own, double *weights, ptrdiff_t dropped) {
    const Mixing m = *shared;
    for (ptrdiff_t node = 0; node < m.nodes; node++, own += m.width) {
        FOR_EACH_EDGE(m, node, edge)
            weights[edge] = m.weights[edge] == 0 ? -1 : squared_length(heard_row(&m, edge), own, 0, NULL, m.width);
        for (ptrdiff_t turn = smaller(dropped, m.starts[node + 1] - m.starts[node]); turn > 0; turn--) {
            int64_t farthest = m.starts[node];
            double largest = -1;
            FOR_EACH_EDGE(m, node, edge) {
                farthest += (edge - farthest) & -(int64_t)(weights[edge] >= largest); /* A branch would be a guess. */
                largest = largest > weights[edge] ? largest : weights[edge];
            }
            weights[farthest] = -1;
        }
        FOR_EACH_EDGE(m, node, edge)
            weights[edge] = (weights[edge] >= 0) & (weights[edge] < INFINITY) ? m.weights[edge] : 0;
    }
}

DISPATCHED void make_points(const Mixing *shared, const double *own, double *points, double *distances, double share,
                            const double *radii) {
    const Mixing m = *shared;
    for (ptrdiff_t node = 0; node < m.nodes; node++, own += m.width)
        FOR_EACH_EDGE(m, node, edge) {
            const double *row = heard_row(&m, edge);
            distances[edge] = m.weights[edge] == 0 ? INFINITY : sqrt(squared_length(row, own, 0, NULL, m.width));
            const double part = share * at_most_one(radii[node], distances[edge]);
            double *restrict point = points + edge * m.width;
            if (distances[edge] < INFINITY)
                for (ptrdiff_t j = 0; j < m.width; j++) point[j] = own[j] + part * (row[j] - own[j]);
            else
                memcpy(point, own, m.width * sizeof(double));
        }
}

DISPATCHED void add_limited(const Mixing *shared, const double *own, double *restrict out, double *sums,
                            const double *limits, double memory, double factor) {
    const Mixing m = *shared;
    for (ptrdiff_t node = 0; node < m.nodes; node++, own += m.width, out += m.width)
        FOR_EACH_EDGE(m, node, edge) {
            const double *row = heard_row(&m, edge), weight = factor * m.weights[edge];
            double *restrict sum = sums + edge * m.width;
            if (m.weights[edge] == 0) {
                for (ptrdiff_t j = 0; j < m.width; j++) sum[j] *= memory;
                continue;
            }
            const double share = at_most_one(limits[edge] * limits[edge], squared_length(row, own, memory, sum, m.width));
            for (ptrdiff_t j = 0; j < m.width; j++) {
                const double before = memory * sum[j];
                sum[j] = share * (before + (row[j] - own[j]));
                out[j] += weight * (sum[j] - before);
            }
        }
}
