/* The inner loops of _compiled.pyx; definitions.py says what they compute.
 * The order of every sum depends on the row's width alone, never on its position or on the instruction set. */
#include <stddef.h>

#include "elementary.h"

/* One copy for each instruction set, picked when the module loads: login and compute nodes differ. */
#if defined(__x86_64__) && defined(__GLIBC__) && __has_attribute(target_clones)
#define DISPATCHED static __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define DISPATCHED static
#endif

#define TILE 64 /* Items that go through each stage together, so that the transcendental stage vectorises. */
#define STRIP 32 /* Columns whose sums stay in registers. */

/* Calls `f` with a constant width, which unrolls its loops over a short row. */
#define CASE(f, width) case width: f(width); break;
#define SHORT_CASES(f) \
    CASE(f, 1) CASE(f, 2) CASE(f, 3) CASE(f, 4) CASE(f, 5) CASE(f, 6) CASE(f, 7) CASE(f, 8) \
    CASE(f, 9) CASE(f, 10) CASE(f, 11) CASE(f, 12) CASE(f, 13) CASE(f, 14) CASE(f, 15) CASE(f, 16)

typedef double quad __attribute__((vector_size(32), aligned(8), may_alias));
typedef double duo __attribute__((vector_size(16), aligned(8), may_alias));
#define QUAD(pointer) (*(quad *)(pointer))
#define DUO(pointer) (*(duo *)(pointer))

INLINE ptrdiff_t smaller(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

/* ---- Logistic loss with its gradient ---- */

typedef struct {
    const double *models, *features, *labels;
    const int64_t *counts;
    double *gradient, *slopes, *losses, *qualities; /* Without `gradient`, mix_rows forms it from the slopes. */
    ptrdiff_t nodes, rounds, width, index;
    double l2;
} Scoring;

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

INLINE void score_tile(const Scoring *s, ptrdiff_t first, ptrdiff_t count, ptrdiff_t width) {
    const ptrdiff_t index = s->index;
    double scores[TILE], squares[TILE], labels[TILE], *restrict slopes = s->slopes + first;
    const double l2 = s->l2, *models = s->models + first * width;
    const double *features = s->features + (first * s->rounds + index) * width;
    double *restrict losses = s->losses + index * s->nodes + first;
    double *restrict qualities = s->qualities + index * s->nodes + first;
    for (ptrdiff_t i = 0; i < count; i++) {
        dot_and_square(features + i * s->rounds * width, models + i * width, width, scores + i, squares + i);
        labels[i] = s->labels[(first + i) * s->rounds + index];
    }
    for (ptrdiff_t i = 0; i < count; i++) {
        double margin = labels[i] * scores[i], decay = exp_of_negative(-fabs(margin));
        losses[i] = log1p_of_fraction(decay) + (margin < 0 ? -margin : 0) + l2 / 2 * squares[i];
        slopes[i] = -labels[i] * (margin < 0 ? 1 : decay) / (1 + decay);
        qualities[i] = (scores[i] > 0 ? 1.0 : -1.0) == labels[i] ? 1.0 : 0.0;
    }
    for (ptrdiff_t i = 0; i < count; i++) {
        const int is_real = index < s->counts[first + i];
        if (!is_real) losses[i] = qualities[i] = 0;
        if (!s->gradient) continue;
        const double *restrict a = features + i * s->rounds * width, *restrict x = models + i * width;
        double *restrict gradient = s->gradient + (first + i) * width, slope = slopes[i];
        for (ptrdiff_t j = 0; j < width; j++) gradient[j] = is_real ? slope * a[j] + l2 * x[j] : 0;
    }
}

DISPATCHED void score_logistic(const Scoring *s) {
    for (ptrdiff_t first = 0; first < s->nodes; first += TILE) {
#define SCORE(width) score_tile(s, first, smaller(TILE, s->nodes - first), width)
        switch (s->width) {
            SHORT_CASES(SCORE)
            default: SCORE(s->width);
        }
    }
}

/* ---- Mixing with the step ---- */

typedef struct {
    const double *table, *weights;
    const int64_t *starts;
    const int32_t *slots;
    ptrdiff_t nodes, width;
    int prefetch; /* Whether the table outgrows the cache. */
} Mixing;

#define LOOKAHEAD 48 /* Edges between a prefetch and its use. */
#define OUTER_CACHE 1 /* Many more loads can be under way to the outer caches than to the first. */

/* A node's gradient: slope * row + l2 * model where there is a model, else the row itself, if any. */
typedef struct {
    const double *row, *model;
    double slope, l2;
} Gradient;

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
        if (m->prefetch && edge + LOOKAHEAD < edges) {
            const double *later = m->table + m->slots[edge + LOOKAHEAD] * width + column;
            UNROLLED for (int line = 0; line < strip; line += 16) __builtin_prefetch(later + line, 0, OUTER_CACHE);
            __builtin_prefetch(later + strip - 1, 0, OUTER_CACHE);
        }
        UNROLLED for (int q = 0; q < quads; q++) fours[q] += weight * QUAD(row + 4 * q);
        if (has_duo) two += weight * DUO(row + 4 * quads);
        if (has_single) one += weight * row[strip - 1];
    }
    UNROLLED for (int q = 0; q < quads; q++) STEP_AND_STORE(QUAD, fours[q], column + 4 * q);
    if (has_duo) STEP_AND_STORE(DUO, two, column + 4 * quads);
    if (has_single) STEP_AND_STORE(*, one, column + strip - 1);
}

/* The gradient is an array, or what `scored` left of it, or neither. */
DISPATCHED void mix_rows(const Mixing *shared, double *out, const double *gradient, const Scoring *scored, double step) {
    const Mixing m = *shared; /* Copies, which stores to `out` cannot alias. */
    const Scoring s = scored ? *scored : (Scoring){0};
    for (ptrdiff_t node = 0; node < m.nodes; node++, out += m.width) {
        Gradient g = {gradient ? gradient + node * m.width : NULL, NULL, 0, 0};
        if (scored && s.index < s.counts[node])
            g = (Gradient){s.features + (node * s.rounds + s.index) * m.width, s.models + node * m.width, s.slopes[node], s.l2};
        ptrdiff_t column = 0;
#define MIX(strip) mix_strip(&m, node, column, out, g, step, strip)
        for (; m.width - column >= STRIP; column += STRIP) MIX(STRIP);
        if (m.width - column > STRIP / 2) MIX(STRIP / 2), column += STRIP / 2;
        switch (m.width - column) { SHORT_CASES(MIX) }
    }
}

DISPATCHED void gather_rows(double *out, const double *rows, const int32_t *chosen, ptrdiff_t count, ptrdiff_t width) {
#define GATHER(width) \
    for (ptrdiff_t i = 0; i < count; i++) memcpy(out + i * (width), rows + chosen[i] * (ptrdiff_t)(width), (width) * 8)
    switch (width) {
        SHORT_CASES(GATHER)
        default: GATHER(width);
    }
}

/* ---- Random numbers and the synthetic stream ---- */

typedef struct {
    double *features, *labels;
    const int64_t *ids;
    const double *centres, *drifts;
    ptrdiff_t nodes, count, width;
    uint64_t first, seed, purpose;
    double beta, deviation;
} Drawing;

/* Threefry needs no multiplication, so every instruction set vectorises it well. */
INLINE void threefry(uint32_t word[4], const uint32_t key[5]) {
    static const int ROTATIONS[8][2] = {{10, 26}, {11, 21}, {13, 27}, {23, 5}, {6, 20}, {17, 11}, {25, 10}, {18, 20}};
    UNROLLED for (int round = 0; round <= 20; round++) {
        if (round % 4 == 0) {
            UNROLLED for (int k = 0; k < 4; k++) word[k] += key[(round / 4 + k) % 5];
            word[3] += round / 4;
        }
        UNROLLED for (int half = 0; half < 2 && round < 20; half++) {
            const int sum = 2 * half, mixed = round % 2 ? 3 - sum : 1 + sum, turn = ROTATIONS[round % 8][half];
            word[sum] += word[mixed];
            word[mixed] = (word[mixed] << turn | word[mixed] >> (32 - turn)) ^ word[sum];
        }
    }
}

INLINE double uniform(uint32_t word) { return (int32_t)(word ^ 0x80000000u) * 0x1p-32 + (0.5 + 0x1p-33); }

#define KEY(seed, purpose) {seed, seed >> 32, purpose, 0, 0x1BD11BDA ^ seed ^ seed >> 32 ^ purpose}

DISPATCHED void draw_flat(double *out, const int64_t *ids, ptrdiff_t nodes, ptrdiff_t slots, uint64_t time,
                          uint64_t seed, uint64_t purpose) {
    const uint32_t key[5] = KEY(seed, purpose);
    for (ptrdiff_t node = 0; node < nodes; node++, out += 4 * slots)
        for (ptrdiff_t slot = 0; slot < slots; slot++) {
            uint32_t word[4] = {slot, ids[node], time, time >> 32};
            threefry(word, key);
            UNROLLED for (int k = 0; k < 4; k++) out[4 * slot + k] = uniform(word[k]);
        }
}

DISPATCHED void draw_samples(const Drawing *shared) {
    const Drawing d = *shared;
    const ptrdiff_t samples = d.nodes * d.count;
    const uint32_t key[5] = KEY(d.seed, d.purpose);
    ptrdiff_t node = 0, time = 0;
    for (ptrdiff_t first = 0; first < samples; first += TILE) {
        const ptrdiff_t count = smaller(TILE, samples - first);
        uint32_t ids[TILE], low_times[TILE], high_times[TILE], words[4][TILE];
        double centres[TILE], means[TILE], radii[TILE], evens[TILE], odds[TILE];
        for (ptrdiff_t i = 0; i < count; i++) {
            ids[i] = d.ids[node];
            low_times[i] = d.first + time;
            high_times[i] = (d.first + time) >> 32;
            centres[i] = d.centres[node];
            means[i] = d.drifts[time];
            if (++time == d.count) time = 0, node++;
        }
        for (ptrdiff_t slot = 0; slot <= (d.width + 1) / 2; slot++) {
            for (ptrdiff_t i = 0; i < count; i++) {
                uint32_t word[4] = {slot, ids[i], low_times[i], high_times[i]};
                threefry(word, key);
                UNROLLED for (int k = 0; k < 4; k++) words[k][i] = word[k];
            }
            if (slot == 0) {
                for (ptrdiff_t i = 0; i < count; i++) means[i] += d.labels[first + i] = words[0][i] >> 31 ? 1.0 : -1.0;
                continue;
            }
            for (ptrdiff_t i = 0; i < count; i++) radii[i] = sqrt(-2 * log_of_positive(uniform(words[0][i])));
            for (ptrdiff_t i = 0; i < count; i++) {
                double cosine, sine, radius = radii[i];
                unit_circle(uniform(words[1][i]) - 0.5, &cosine, &sine);
                evens[i] = d.beta * (centres[i] + (uniform(words[2][i]) - 0.5)) +
                           (1 - d.beta) * (means[i] + d.deviation * (radius * cosine));
                odds[i] = d.beta * (centres[i] + (uniform(words[3][i]) - 0.5)) +
                          (1 - d.beta) * (means[i] + d.deviation * (radius * sine));
            }
            double *out = d.features + first * d.width + 2 * (slot - 1);
            if (2 * slot <= d.width)
                for (ptrdiff_t i = 0; i < count; i++) DUO(out + i * d.width) = (duo){evens[i], odds[i]};
            else
                for (ptrdiff_t i = 0; i < count; i++) out[i * d.width] = evens[i];
        }
    }
}

/* ---- Fixed-point sums ---- */

DISPATCHED int add_in_digits(int64_t *totals, const double *terms, ptrdiff_t rows, ptrdiff_t width,
                             const double *units, ptrdiff_t digits, double limit) {
    int64_t outside = 0;
    for (ptrdiff_t i = 0; i < rows * width; i++) outside += !(fabs(terms[i]) < limit);
    if (outside) return 0;
    for (ptrdiff_t first = 0; first < width; first += 4 * TILE) {
        const ptrdiff_t count = smaller(4 * TILE, width - first);
        for (ptrdiff_t row = 0; row < rows; row++) {
            double rest[4 * TILE];
            memcpy(rest, terms + row * width + first, count * sizeof(double));
            for (ptrdiff_t digit = 0; digit < digits; digit++) {
                const double unit = units[digit], inverse = 1 / unit;
                int64_t *restrict total = totals + digit * width + first;
                for (ptrdiff_t j = 0; j < count; j++) {
                    double shifted = rest[j] * inverse + ROUNDER;
                    total[j] += (int64_t)(bits_of(shifted) - bits_of(ROUNDER));
                    rest[j] -= (shifted - ROUNDER) * unit;
                }
            }
        }
    }
    return 1;
}
