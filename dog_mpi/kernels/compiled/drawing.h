/* Random numbers and the synthetic stream. */
#pragma once
#include "loops.h"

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

DISPATCHED void draw_for_pairs(double *out, const int64_t *firsts, const int64_t *seconds, ptrdiff_t count,
                               uint64_t time, uint64_t seed, uint64_t purpose, int is_unordered) {
    const uint32_t key[5] = KEY(seed, purpose);
    for (ptrdiff_t i = 0; i < count; i++) {
        const uint32_t first = firsts[i], second = seconds[i];
        const int swaps = is_unordered & (first > second);
        uint32_t word[4] = {swaps ? first : second, swaps ? second : first, time, time >> 32};
        threefry(word, key);
        out[i] = uniform(word[0]);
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
