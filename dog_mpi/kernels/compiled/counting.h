/* Fixed-point sums, and the counts behind each node's metrics. */
#pragma once
#include "loops.h"

#define STRETCH (4 * TILE)

/* For `count` of the `width` columns. */
INLINE void add_columns(int64_t *totals, const double *terms, ptrdiff_t rows, ptrdiff_t width, const double *units,
                        ptrdiff_t digits, ptrdiff_t count) {
    for (ptrdiff_t row = 0; row < rows; row++) {
        double rest[STRETCH];
        memcpy(rest, terms + row * width, count * sizeof(double));
        for (ptrdiff_t digit = 0; digit < digits; digit++) {
            const double unit = units[digit], inverse = 1 / unit;
            int64_t *restrict total = totals + digit * width;
            for (ptrdiff_t j = 0; j < count; j++) {
                double shifted = rest[j] * inverse + ROUNDER;
                total[j] += (int64_t)(bits_of(shifted) - bits_of(ROUNDER));
                rest[j] -= (shifted - ROUNDER) * unit;
            }
        }
    }
}

DISPATCHED int add_in_digits(int64_t *totals, const double *terms, ptrdiff_t rows, ptrdiff_t width,
                             const double *units, ptrdiff_t digits, double limit) {
    if (!are_smaller(terms, rows * width, limit)) return 0;
    const ptrdiff_t joined = width ? STRETCH / width : 0, long_rows = joined > 1 ? rows / joined : 0, long_width = joined * width;
    if (long_rows) { /* Several short rows are added as one that fills the vector registers. */
        int64_t sums[digits * long_width];
        memset(sums, 0, sizeof sums);
        add_columns(sums, terms, long_rows, long_width, units, digits, long_width);
        for (ptrdiff_t j = 0; j < digits * long_width; j++) totals[j / long_width * width + j % width] += sums[j];
        terms += long_rows * long_width, rows -= long_rows * joined;
    }
    for (ptrdiff_t first = 0; first < width; first += STRETCH)
        add_columns(totals + first, terms + first, rows, width, units, digits, smaller(STRETCH, width - first));
    return 1;
}

/* Moves `at` over a node's real samples. Packed samples, for which `samples` is 0, follow the last node's `end`. */
#define FOR_EACH_SAMPLE(node) for (at = samples ? (node) * samples : end, end = at + counts[node]; at < end; at++)

/* For each label and guess, a whole row to add: that is one vector addition instead of three scattered ones. */
static const int64_t BINARY_COUNTS[2][2][6] = {{{1, 0, 1, 0, 1, 0}, {1, 0, 0, 1, 0, 0}},
                                               {{0, 1, 1, 0, 0, 0}, {0, 1, 0, 1, 0, 1}}};

INLINE void add_binary_counts(int64_t *restrict table, const double *labels, const double *scores,
                              const int64_t *counts, ptrdiff_t nodes, ptrdiff_t samples) {
    for (ptrdiff_t node = 0, at = 0, end = 0; node < nodes; node++, table += 6)
        FOR_EACH_SAMPLE(node) {
            const int64_t *row = BINARY_COUNTS[labels[at] > 0][scores[at] > 0];
            for (int k = 0; k < 6; k++) table[k] += row[k];
        }
}

DISPATCHED void add_class_counts(int64_t *table, ptrdiff_t classes, const double *labels, const double *scores,
                                 const int64_t *counts, ptrdiff_t nodes, ptrdiff_t samples, ptrdiff_t outputs) {
    if (outputs == 1) {
        add_binary_counts(table, labels, scores, counts, nodes, samples);
        return;
    }
    for (ptrdiff_t node = 0, at = 0, end = 0; node < nodes; node++, table += 3 * classes)
        FOR_EACH_SAMPLE(node) {
            const double *own = scores + at * outputs;
            ptrdiff_t label = (ptrdiff_t)labels[at], guess = 0;
            for (ptrdiff_t k = 1; k < outputs; k++) guess = own[k] > own[guess] ? k : guess;
            table[label]++;
            table[classes + guess]++;
            table[2 * classes + label] += guess == label;
        }
}

INLINE int64_t clamped(int64_t value, int64_t low, int64_t high) { return value < low ? low : value > high ? high : value; }

/* How many steps of 2^shift a size's bits lie above those of `low`, up to `high`. */
INLINE int64_t steps_above(double size, double low, double high, int shift) {
    return (clamped(bits_of(size), bits_of(low), bits_of(high)) - (int64_t)bits_of(low)) >> shift;
}

static void add_score_bins(uint32_t *bins, ptrdiff_t bin_count, double *earliest, ptrdiff_t room, int64_t *seen,
                           const double *labels, const double *scores, const int64_t *counts, ptrdiff_t nodes,
                           ptrdiff_t samples) {
    for (ptrdiff_t node = 0, at = 0, end = 0; node < nodes; node++)
        FOR_EACH_SAMPLE(node) {
            const ptrdiff_t row = 2 * node + (labels[at] > 0);
            const double score = scores[at] > 37 ? 37 : scores[at] < -745 ? -745 : scores[at], size = fabs(score);
            const int64_t away = steps_above(size, 0x1p-44, 0x1p10, 48) + steps_above(size, 0x1p-4, 0x1p6, 45);
            bins[row * bin_count + bin_count / 2 + (score > 0 ? away : -away)]++;
            if (seen[row] < room) earliest[row * room + seen[row]] = score;
            seen[row]++;
        }
}
