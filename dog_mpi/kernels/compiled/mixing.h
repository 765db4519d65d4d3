/* Weighted sums over neighbours, with the step. */
#pragma once
#include "scoring.h"

#define STRIP 32 /* Columns whose sums stay in registers. */

typedef struct {
    const double *table, *weights;
    const int64_t *starts;
    const int32_t *slots;
    ptrdiff_t nodes, width;
    int prefetch; /* Whether the table outgrows the cache. */
} Mixing;

#define LOOKAHEAD 48 /* Edges between a prefetch and its use. */
#define OUTER_CACHE 1 /* Many more loads can be under way to the outer caches than to the first. */

INLINE void prefetch_strip(const Mixing *m, int64_t edge, ptrdiff_t column, const int strip) {
    const double *row = m->table + m->slots[edge] * m->width + column;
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
    const ptrdiff_t width = m->width, edges = m->starts[m->nodes];
    quad fours[STRIP / 4] = {{0}};
    duo two = {0};
    double one = 0;
    for (int64_t edge = m->starts[node], end = m->starts[node + 1]; edge < end; edge++) {
        const double weight = m->weights[edge], *row = m->table + m->slots[edge] * width + column;
        if (m->prefetch && edge + LOOKAHEAD < edges) prefetch_strip(m, edge + LOOKAHEAD, column, strip);
        UNROLLED for (int q = 0; q < quads; q++) fours[q] += weight * QUAD(row + 4 * q);
        if (has_duo) two += weight * DUO(row + 4 * quads);
        if (has_single) one += weight * row[strip - 1];
    }
    UNROLLED for (int q = 0; q < quads; q++) STEP_AND_STORE(QUAD, fours[q], column + 4 * q);
    if (has_duo) STEP_AND_STORE(DUO, two, column + 4 * quads);
    if (has_single) STEP_AND_STORE(*, one, column + strip - 1);
}

/* The gradient is an array, or the factors that `scored` holds, or neither. */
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

/* As `mix_rows`, but from a table of float32, and with `rounding` added last. */
DISPATCHED void mix_singles(const Mixing *shared, const float *table, const double *rounding, double *out,
                            const double *gradient, const Scoring *scored, double step) {
    const Mixing m = *shared;
    for (ptrdiff_t node = 0; node < m.nodes; node++, out += m.width, rounding += m.width) {
        const Gradient g = scored ? factors_of(scored, node) : (Gradient){gradient ? gradient + node * m.width : NULL};
        for (ptrdiff_t first = 0; first < m.width; first += TILE) {
            const ptrdiff_t count = smaller(TILE, m.width - first);
            double sums[TILE] = {0};
            for (int64_t edge = m.starts[node]; edge < m.starts[node + 1]; edge++) {
                const float *row = table + m.slots[edge] * m.width + first;
                for (ptrdiff_t j = 0; j < count; j++) sums[j] += m.weights[edge] * row[j];
            }
            if (g.model)
                for (ptrdiff_t j = 0; j < count; j++)
                    sums[j] -= step * (g.slope * g.row[first + j] + g.l2 * g.model[first + j]);
            else if (g.row)
                for (ptrdiff_t j = 0; j < count; j++) sums[j] -= step * g.row[first + j];
            for (ptrdiff_t j = 0; j < count; j++) out[first + j] = sums[j] + rounding[first + j];
        }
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
