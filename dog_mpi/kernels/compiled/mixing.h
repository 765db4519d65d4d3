/* Weighted sums over neighbours, with the step. */
#pragma once
#include "scoring.h"

#define STRIP 32 /* Columns whose sums stay in registers. */

typedef struct {
    Rows table;
    const double *weights;
    const int64_t *starts;
    const int32_t *slots;
    ptrdiff_t nodes, width;
    int prefetch; /* Whether the table outgrows the cache. */
} Mixing;

#define FOR_EACH_EDGE(m, node, edge) for (int64_t edge = (m).starts[node]; edge < (m).starts[(node) + 1]; edge++)

INLINE Rows heard_row(const Mixing *m, int64_t edge, ptrdiff_t column) { return from(m->table, m->slots[edge], column); }

/* Quicker, where the table is known to be float64. */
INLINE const double *heard_doubles(const Mixing *m, int64_t edge, ptrdiff_t column) {
    return (const double *)m->table.data + m->slots[edge] * m->width + column;
}

#define LOOKAHEAD 48 /* Edges between a prefetch and its use. */
#define OUTER_CACHE 1 /* Many more loads can be under way to the outer caches than to the first. */

INLINE void prefetch_strip(const Mixing *m, int64_t edge, ptrdiff_t column, const int strip) {
    const double *row = heard_doubles(m, edge, column);
    UNROLLED for (int line = 0; line < strip; line += 16) __builtin_prefetch(row + line, 0, OUTER_CACHE);
    __builtin_prefetch(row + strip - 1, 0, OUTER_CACHE);
}

#define STEP_AND_STORE(AS, sum, at) \
    do { \
        if (g.model) sum -= step * (g.slope * AS(g.row + (at)) + g.l2 * AS(g.model + (at))); \
        else if (g.row) sum -= step * AS(g.row + (at)); \
        AS(out + (at)) = sum; \
    } while (0)

INLINE void mix_strip(const Mixing *m, ptrdiff_t node, ptrdiff_t column, double *out, Gradient g, double step,
                      const int strip) {
    const int quads = strip / 4, has_duo = strip & 2, has_single = strip & 1;
    const ptrdiff_t edges = m->starts[m->nodes];
    quad fours[STRIP / 4] = {{0}};
    duo two = {0};
    double one = 0;
    for (int64_t edge = m->starts[node], end = m->starts[node + 1]; edge < end; edge++) {
        const double weight = m->weights[edge], *row = heard_doubles(m, edge, column);
        if (m->prefetch && edge + LOOKAHEAD < edges) prefetch_strip(m, edge + LOOKAHEAD, column, strip);
        UNROLLED for (int q = 0; q < quads; q++) fours[q] += weight * QUAD(row + 4 * q);
        if (has_duo) two += weight * DUO(row + 4 * quads);
        if (has_single) one += weight * row[strip - 1];
    }
    UNROLLED for (int q = 0; q < quads; q++) STEP_AND_STORE(QUAD, fours[q], column + 4 * q);
    if (has_duo) STEP_AND_STORE(DUO, two, column + 4 * quads);
    if (has_single) STEP_AND_STORE(*, one, column + strip - 1);
}

/* For float64 alone, and quick on short rows too. The gradient is an array, or the factors that `scored` holds, or neither. */
DISPATCHED void mix_rows(const Mixing *shared, double *out, const double *gradient, const Scoring *scored, double step) {
    const Mixing m = *shared; /* Copies, which stores to `out` cannot alias. */
    const Scoring s = scored ? *scored : (Scoring){0};
    for (ptrdiff_t node = 0; node < m.nodes; node++, out += m.width) {
        const Gradient g = scored ? factors_of(&s, node) : (Gradient){gradient ? gradient + node * m.width : NULL};
        ptrdiff_t column = 0;
#define MIX(strip) mix_strip(&m, node, column, out, g, step, strip)
        for (; m.width - column >= STRIP; column += STRIP) MIX(STRIP);
        if (m.width - column > STRIP / 2) MIX(STRIP / 2), column += STRIP / 2;
        switch (m.width - column) { SHORT_CASES(MIX) }
    }
}

/* What a mix adds to W q. A term without data is left out. */
typedef struct {
    Rows gradient;
    const Scoring *scored; /* Or else the gradient's factors. */
    double step;
    Rows rounding; /* The values minus q. */
    int is_taken;  /* Whether `out` holds the values and the step already, and so only gains W q - q. */
} Addends;

INLINE void mix_tile(const Mixing *m, const Addends *a, Gradient g, Rows out, ptrdiff_t node, ptrdiff_t first,
                     ptrdiff_t count) {
    double sums[TILE];
    for (ptrdiff_t j = 0; j < count; j++) sums[j] = 0;
    FOR_EACH_EDGE(*m, node, edge) add_to_tile(sums, m->weights[edge], heard_row(m, edge, first), count);
    if (g.model)
        for (ptrdiff_t j = 0; j < count; j++) sums[j] -= a->step * (g.slope * g.row[first + j] + g.l2 * g.model[first + j]);
    if (a->gradient.data) add_to_tile(sums, -a->step, from(a->gradient, node, first), count);
    if (a->rounding.data) add_to_tile(sums, 1, from(a->rounding, node, first), count);
    if (a->is_taken) {
        add_to_tile(sums, -1, from(m->table, node, first), count);
        add_to_tile(sums, 1, from(out, node, first), count);
    }
    store_tile(from(out, node, first), sums, count);
}

#define FEW_SINGLES 6

INLINE void sum_singles(float *out, const float *const *rows, const double *factors, const int terms, ptrdiff_t width) {
    ELEMENTWISE for (ptrdiff_t j = 0; j < width; j++) {
        double sum = 0;
        UNROLLED for (int term = 0; term < terms; term++) sum += factors[term] * rows[term][j];
        out[j] = sum;
    }
}

/* The bits of `mix_tile` in half its time, since the sums stay in registers. It serves only few rows, all of float32. */
INLINE int mix_few_singles(const Mixing *m, const Addends *a, Rows out, ptrdiff_t node) {
    const int64_t wanted = m->starts[node + 1] - m->starts[node] + !!a->gradient.data + 2 * a->is_taken;
    if (!m->table.is_single || !out.is_single || (a->gradient.data && !a->gradient.is_single) || a->scored ||
        a->rounding.data || wanted < 2 || wanted > FEW_SINGLES)
        return 0;
    const float *rows[FEW_SINGLES];
    double factors[FEW_SINGLES];
    int terms = 0;
#define TERM(factor, row) factors[terms] = factor, rows[terms++] = (row).data
    FOR_EACH_EDGE(*m, node, edge) TERM(m->weights[edge], heard_row(m, edge, 0));
    if (a->gradient.data) TERM(-a->step, from(a->gradient, node, 0));
    if (a->is_taken) TERM(-1, from(m->table, node, 0)), TERM(1, from(out, node, 0));
#define SUM(terms) sum_singles(from(out, node, 0).data, rows, factors, terms, m->width)
    switch (terms) { CASE(SUM, 2) CASE(SUM, 3) CASE(SUM, 4) CASE(SUM, 5) CASE(SUM, 6) }
    return 1;
}

/* It gives the bits of `mix_rows`, for rows of any types. */
DISPATCHED void mix_any_rows(const Mixing *shared, const Addends *addends, Rows out) {
    const Mixing m = *shared;
    const Addends a = *addends;
    for (ptrdiff_t node = 0; node < m.nodes; node++) {
        if (mix_few_singles(&m, &a, out, node)) continue;
        const Gradient g = a.scored ? factors_of(a.scored, node) : (Gradient){0};
#define MIX_TILE(first, count) mix_tile(&m, &a, g, out, node, first, count)
        FOR_EACH_TILE(MIX_TILE, m.width);
    }
}

DISPATCHED void gather_rows(void *out, const void *rows, const int32_t *chosen, ptrdiff_t count, ptrdiff_t bytes) {
#define GATHER(bytes) \
    for (ptrdiff_t i = 0; i < count; i++) \
    memcpy((char *)out + i * (bytes), (const char *)rows + chosen[i] * (ptrdiff_t)(bytes), bytes)
#define GATHER_NUMBERS(width) GATHER(8 * width)
    switch (bytes % 8 ? 0 : bytes / 8) {
        SHORT_CASES(GATHER_NUMBERS)
        default: GATHER(bytes);
    }
}
