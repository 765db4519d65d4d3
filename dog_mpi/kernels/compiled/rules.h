/* The mixing rules, which look at each heard row apart. */
#pragma once
#include "mixing.h"

#define LARGEST_VALUE 1e150
#define LANES 12 /* Columns that are trimmed together. */
#define RAISED(difference) (is_squared ? (difference) * (difference) : (difference))

INLINE void add_strip_of_differences(const Mixing *m, const double *own, ptrdiff_t node, ptrdiff_t column, double *out,
                                     double factor, const int strip, const int is_squared) {
    const int quads = strip / 4, has_duo = strip & 2, has_single = strip & 1;
    const ptrdiff_t edges = m->starts[m->nodes];
    quad fours[STRIP / 8] = {{0}}, own_fours[STRIP / 8] = {{0}};
    duo two = {0}, own_two = {0};
    double one = out[strip - 1], own_one = own[strip - 1];
    UNROLLED for (int q = 0; q < quads; q++) fours[q] = QUAD(out + 4 * q), own_fours[q] = QUAD(own + 4 * q);
    if (has_duo) two = DUO(out + 4 * quads), own_two = DUO(own + 4 * quads);
    FOR_EACH_EDGE(*m, node, edge) {
        const double weight = factor * m->weights[edge], *row = heard_doubles(m, edge, column);
        /* Also in a small table: the CPU cannot foresee the weights of 0, and so does not load ahead by itself. */
        if (edge + LOOKAHEAD < edges) prefetch_strip(m, edge + LOOKAHEAD, column, strip);
        if (weight == 0) continue;
        UNROLLED for (int q = 0; q < quads; q++) fours[q] += weight * RAISED(QUAD(row + 4 * q) - own_fours[q]);
        if (has_duo) two += weight * RAISED(DUO(row + 4 * quads) - own_two);
        if (has_single) one += weight * RAISED(row[strip - 1] - own_one);
    }
    UNROLLED for (int q = 0; q < quads; q++) QUAD(out + 4 * q) = fours[q];
    if (has_duo) DUO(out + 4 * quads) = two;
    if (has_single) out[strip - 1] = one;
}

/* For rows of any types. */
INLINE void add_tile_of_differences(const Mixing *m, Rows own, ptrdiff_t node, ptrdiff_t first, Rows out, double factor,
                                    ptrdiff_t count, const int is_squared) {
    double sums[TILE], own_values[TILE];
    load_tile(sums, 1, from(out, node, first), count);
    load_tile(own_values, 1, from(own, node, first), count);
    FOR_EACH_EDGE(*m, node, edge) {
        const double weight = factor * m->weights[edge];
        const Rows row = heard_row(m, edge, first);
        if (weight == 0) continue;
        if (count == TILE) prefetch_tile(row);
        IN_TYPE_OF(row, for (ptrdiff_t j = 0; j < count; j++) sums[j] += weight * RAISED(NUMBERS(row)[j] - own_values[j]));
    }
    store_tile(from(out, node, first), sums, count);
}

DISPATCHED void add_any_differences(const Mixing *shared, Rows own, Rows out, double factor, int is_squared) {
    const Mixing m = *shared;
#define ADD_TILE(first, count) add_tile_of_differences(&m, own, node, first, out, factor, count, is_squared)
    for (ptrdiff_t node = 0; node < m.nodes; node++) FOR_EACH_TILE(ADD_TILE, m.width);
}

INLINE void add_strips_of_differences(const Mixing m, const double *own, double *out, double factor, const int is_squared) {
    for (ptrdiff_t node = 0; node < m.nodes; node++, own += m.width, out += m.width) {
        ptrdiff_t column = 0;
#define ADD(strip) add_strip_of_differences(&m, own + column, node, column, out + column, factor, strip, is_squared)
        for (; m.width - column > STRIP / 2; column += STRIP / 2) ADD(STRIP / 2);
        switch (m.width - column) { SHORT_CASES(ADD) }
    }
}

DISPATCHED void add_weighted_differences(const Mixing *shared, const double *own, double *out, double factor, int is_squared) {
    if (is_squared)
        add_strips_of_differences(*shared, own, out, factor, 1);
    else
        add_strips_of_differences(*shared, own, out, factor, 0);
}

/* ---- The trimmed mean ---- */

typedef double Values[LANES];

/* Unrolled only once it is vectorised, or the compiler misses the instructions for a minimum and a maximum. */
#define FOR_EACH_LANE _Pragma("GCC ivdep") _Pragma("GCC unroll 3") for (int lane = 0; lane < LANES; lane++)

/* Copies so many columns of each row that a node heard, with infinity for NaN. Returns the number of rows. */
INLINE ptrdiff_t copy_heard(Values *restrict values, const Mixing *m, ptrdiff_t node, ptrdiff_t column, const int columns) {
    ptrdiff_t heard = 0;
    FOR_EACH_EDGE(*m, node, edge) {
        double widened[LANES];
        const double *restrict row = m->table.is_single ? widened : heard_doubles(m, edge, column);
        if (m->table.is_single) load_tile(widened, 1, heard_row(m, edge, column), columns);
        _Pragma("GCC unroll 3") for (int lane = 0; lane < columns; lane++)
            values[heard][lane] = row[lane] < INFINITY ? row[lane] : INFINITY;
        heard += m->weights[edge] != 0;
    }
    return heard;
}

/* In each lane, the first `count` - 1 values become all but the largest, or all but the smallest, of the first `count`. */
INLINE void drop_extreme(Values *values, ptrdiff_t count, const int is_largest) {
    Values extreme;
    memcpy(extreme, values[count - 1], sizeof extreme);
    for (ptrdiff_t at = 0; at < count - 1; at++)
        FOR_EACH_LANE {
            const double value = values[at][lane], held = extreme[lane];
            const double larger = value > held ? value : held, lesser = value < held ? value : held;
            extreme[lane] = is_largest ? larger : lesser;
            values[at][lane] = is_largest ? lesser : larger;
        }
}

/* `scratch` has room for LANES columns of one node's rows. */
DISPATCHED void add_trimmed(const Mixing *shared, Rows own, Rows out, double *scratch, ptrdiff_t dropped, double factor) {
    const Mixing m = *shared;
    Values *values = (Values *)scratch;
    for (ptrdiff_t node = 0; node < m.nodes; node++)
        for (ptrdiff_t column = 0; column < m.width; column += LANES) {
            const int columns = smaller(LANES, m.width - column);
            ptrdiff_t count = 0;
#define COPY(columns) count = copy_heard(values, &m, node, column, smaller(columns, LANES))
            switch (columns) { SHORT_CASES(COPY) }
            if (count <= 2 * dropped) break;
            for (ptrdiff_t turn = 0; turn < dropped; turn++) drop_extreme(values, count--, 1), drop_extreme(values, count--, 0);
            Values sums = {0}, counts = {0};
            for (ptrdiff_t at = 0; at < count; at++)
                FOR_EACH_LANE {
                    sums[lane] += fabs(values[at][lane]) <= LARGEST_VALUE ? values[at][lane] : 0;
                    counts[lane] += fabs(values[at][lane]) <= LARGEST_VALUE ? 1 : 0;
                }
            const Rows x = from(own, node, column), result = from(out, node, column);
            for (int lane = 0; lane < columns; lane++) {
                const double pull = factor * (sums[lane] - counts[lane] * number(x, lane)) / (1 + counts[lane]);
                set_number(result, lane, number(result, lane) + pull);
            }
        }
}

/* ---- Rules that go by distances ---- */

#define FOUR(pointer) ((quad){(pointer)[0], (pointer)[1], (pointer)[2], (pointer)[3]})

/* Of row - own, which have one type. Infinite for NaN, and beyond LARGEST_VALUE. */
INLINE double squared_length(Rows heard, Rows own_row, ptrdiff_t width) {
    double square;
    IN_TYPE_OF(heard, {
        const real *row = heard.data, *own = own_row.data;
        quad squares = {0};
        ptrdiff_t j = 0;
        for (; j + 4 <= width; j += 4) {
            const quad difference = FOUR(row + j) - FOUR(own + j);
            squares += difference * difference;
        }
        square = (squares[0] + squares[2]) + (squares[1] + squares[3]);
        for (; j < width; j++) {
            const double difference = (double)row[j] - own[j];
            square += difference * difference;
        }
    });
    return square <= LARGEST_VALUE * LARGEST_VALUE ? square : INFINITY;
}

INLINE double at_most_one(double numerator, double divisor) { return divisor > numerator ? numerator / divisor : 1; }

/* `weights` first holds the squared distances, with -1 where nothing was heard. `largest` has room for the `dropped`
 * largest of a node's, in falling order. No branch depends on a distance, since it could only be guessed. */
DISPATCHED void drop_rows(const Mixing *shared, Rows own, double *restrict weights, double *restrict largest,
                          ptrdiff_t dropped) {
    const Mixing m = *shared;
    for (ptrdiff_t node = 0; node < m.nodes; node++, own = from(own, 1, 0)) {
        const ptrdiff_t count = smaller(dropped, m.starts[node + 1] - m.starts[node]);
        for (ptrdiff_t at = 0; at < count; at++) largest[at] = -1;
        FOR_EACH_EDGE(m, node, edge)
            weights[edge] = m.weights[edge] == 0 ? -1 : squared_length(heard_row(&m, edge, 0), own, m.width);
        FOR_EACH_EDGE(m, node, edge) {
            double square = weights[edge];
            for (ptrdiff_t at = 0; at < count; at++) {
                const double held = largest[at];
                largest[at] = square > held ? square : held;
                square = held > square ? square : held;
            }
        }
        const double least = count ? largest[count - 1] : INFINITY;
        ptrdiff_t ties = 0; /* How many of the rows at just that distance are still to be dropped. */
        for (ptrdiff_t at = 0; at < count; at++) ties += largest[at] == least;
        for (int64_t edge = m.starts[node + 1] - 1; edge >= m.starts[node]; edge--) {
            const double square = weights[edge];
            ties -= square == least;
            weights[edge] = m.weights[edge] * ((square < least) | ((square == least) & (ties < 0) & (square < INFINITY)));
        }
    }
}

DISPATCHED void make_points(const Mixing *shared, Rows own, Rows points, double *distances, double share,
                            const double *radii) {
    const Mixing m = *shared;
    for (ptrdiff_t node = 0; node < m.nodes; node++, own = from(own, 1, 0))
        FOR_EACH_EDGE(m, node, edge) {
            const Rows row = heard_row(&m, edge, 0);
            distances[edge] = m.weights[edge] == 0 ? INFINITY : sqrt(squared_length(row, own, m.width));
            const double part = share * at_most_one(radii[node], distances[edge]);
            IN_TYPE_OF(row, {
                real *restrict point = NUMBERS(points) + edge * m.width, *x = own.data;
                if (distances[edge] < INFINITY)
                    for (ptrdiff_t j = 0; j < m.width; j++) point[j] = x[j] + part * ((double)NUMBERS(row)[j] - x[j]);
                else
                    memcpy(point, x, m.width * sizeof(real));
            });
        }
}

typedef struct {
    Rows rows; /* One for each edge. */
    const double *limits;
    double memory;
} Sums;

/* Adds `moves` to an edge's sum, and leaves in them what the limit has let through. */
INLINE void limit_moves(double *restrict moves, Sums sums, int64_t edge, ptrdiff_t width) {
    IN_TYPE_OF(sums.rows, {
        real *restrict sum = NUMBERS(sums.rows) + edge * width;
        quad squares = {0};
        ptrdiff_t j = 0;
        for (; j + 4 <= width; j += 4) {
            const quad wanted = FOUR(moves + j) + sums.memory * FOUR(sum + j);
            squares += wanted * wanted;
        }
        double square = (squares[0] + squares[2]) + (squares[1] + squares[3]);
        for (; j < width; j++) square += (moves[j] + sums.memory * sum[j]) * (moves[j] + sums.memory * sum[j]);
        if (!(square <= LARGEST_VALUE * LARGEST_VALUE)) square = INFINITY;
        const double share = at_most_one(sums.limits[edge] * sums.limits[edge], square);
        for (j = 0; j < width; j++) {
            const double before = sums.memory * sum[j], after = share * (before + moves[j]);
            sum[j] = after;
            moves[j] = after - before;
        }
    });
}

/* `moves` has room for one row. `is_single` is the type of all rows but `out`. Constants unroll a short row. */
INLINE void add_limited_rows(const Mixing m, Rows own, Rows out, const Sums *all_sums, ptrdiff_t count,
                             double *restrict moves, double factor, const ptrdiff_t width, const int is_single) {
    for (ptrdiff_t node = 0; node < m.nodes; node++, own = from(own, 1, 0), out = from(out, 1, 0))
        FOR_EACH_EDGE(m, node, edge) {
            Rows row = heard_row(&m, edge, 0);
            const double weight = factor * m.weights[edge];
            row.is_single = is_single;
            if (edge + LOOKAHEAD < m.starts[m.nodes]) __builtin_prefetch(heard_row(&m, edge + LOOKAHEAD, 0).data);
            IN_TYPE_OF(row, for (ptrdiff_t j = 0; j < width; j++) moves[j] = (double)NUMBERS(row)[j] - NUMBERS(own)[j]);
            for (ptrdiff_t at = 0; at < count; at++) {
                Sums sums = all_sums[at];
                sums.rows.is_single = is_single;
                if (m.weights[edge] != 0) limit_moves(moves, sums, edge, width);
                else IN_TYPE_OF(row, for (ptrdiff_t j = 0; j < width; j++) NUMBERS(sums.rows)[edge * width + j] *= sums.memory);
            }
            if (m.weights[edge] != 0) IN_TYPE_OF(out, for (ptrdiff_t j = 0; j < width; j++) NUMBERS(out)[j] += weight * moves[j]);
        }
}

DISPATCHED void add_limited(const Mixing *shared, Rows own, Rows out, const Sums *all_sums, ptrdiff_t count,
                            double *restrict moves, double factor) {
    double few_moves[16];
    const Rows doubles = {out.data, out.stride, 0};
#define ADD_SHORT(width) add_limited_rows(*shared, own, doubles, all_sums, count, few_moves, factor, width, 0)
    switch (own.is_single || out.is_single ? 0 : shared->width) {
        SHORT_CASES(ADD_SHORT)
        default: add_limited_rows(*shared, own, out, all_sums, count, moves, factor, shared->width, own.is_single);
    }
}
