/* Rows of numbers to bytes and back. */
#pragma once
#include "drawing.h"
#include "rows.h"
#ifdef __SSE2__
#include <emmintrin.h>
#endif

INLINE uint16_t to_half(double value) {
    const double size = fabs(value);
    const uint64_t bits = bits_of(size), rounded = (bits + (1ull << 41) - 1 + (bits >> 42 & 1)) >> 42;
    const uint64_t normal = size < 65520 ? rounded - (1008 << 10) : size == size ? 0x7C00 : 0x7E00;
    const uint64_t subnormal = bits_of(size + 0x1p28) - bits_of(0x1p28);
    return (bits_of(value) >> 48 & 0x8000) | (size < 0x1p-14 ? subnormal : normal);
}

INLINE double from_half(uint64_t half) {
    const uint64_t size = half & 0x7FFF, normal = (size + (size < 0x7C00 ? 1008 << 10 : 2016 << 10)) << 42;
    return from_bits((half & 0x8000) << 48 | (size < 0x400 ? bits_of(to_double(size) * 0x1p-24) : normal));
}

#define UNCACHED_BYTES (1 << 24)

/* A long copy would not stay in the cache, and takes a third less time if it goes around it. */
INLINE void copy_bytes(char *out, const char *values, size_t count) {
    size_t done = 0;
#ifdef __SSE2__
    if (count >= UNCACHED_BYTES && !((size_t)out % 16)) {
        for (; done + 16 <= count; done += 16) _mm_stream_si128((void *)(out + done), _mm_loadu_si128((const void *)(values + done)));
        _mm_sfence();
    }
#endif
    memcpy(out + done, values + done, count - done);
}

DISPATCHED void copy_numbers(Rows out, Rows values, ptrdiff_t count) {
    if (out.is_single == values.is_single) copy_bytes(out.data, values.data, count * (out.is_single ? 4 : 8));
    else if (out.is_single) store_tile(out, values.data, count);
    else load_tile(out.data, 1, values, count);
}

DISPATCHED void encode_halves(uint16_t *restrict out, Rows values, ptrdiff_t count) {
    IN_TYPE_OF(values, for (ptrdiff_t j = 0; j < count; j++) out[j] = to_half(NUMBERS(values)[j]));
}

DISPATCHED void decode_halves(Rows out, const uint16_t *restrict encoded, ptrdiff_t count) {
    IN_TYPE_OF(out, for (ptrdiff_t j = 0; j < count; j++) NUMBERS(out)[j] = from_half(encoded[j]));
}

/* One pass for what encoding as float32, decoding and a subtraction would do. `decoded` may be `values`. */
DISPATCHED void round_to_singles(float *restrict out, double *decoded, double *restrict rounding, const double *values,
                                 ptrdiff_t count) {
    _Pragma("GCC ivdep") for (ptrdiff_t j = 0; j < count; j++) {
        const double value = values[j];
        decoded[j] = out[j] = value;
        rounding[j] = value - out[j];
    }
}

INLINE uint64_t size_bits(Rows x, ptrdiff_t j) { return bits_of(fabs(number(x, j))); }

/* Puts `size` in the place of the smallest of a heap of sizes, which compare as their bits do. */
INLINE void replace_smallest(uint64_t *heap, ptrdiff_t count, uint64_t size) {
    ptrdiff_t at = 0;
    for (ptrdiff_t child = 1; child < count; at = child, child = 2 * child + 1) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[child] >= size) break;
        heap[at] = heap[child];
    }
    heap[at] = size;
}

#define DIGIT_BITS 11
#define LONGEST_HEAP 32

typedef struct {
    uint64_t size;
    ptrdiff_t ties; /* How many entries of just that size are kept. */
} Threshold;

/* The size of the `keep`-th largest entry, in time linear in the width. Counting finds its leading digits, until so
 * few of the entries that begin with them are wanted that a short heap can find the rest. */
static Threshold kept_size(Rows x, ptrdiff_t width, ptrdiff_t keep) {
    uint64_t prefix = 0, heap[LONGEST_HEAP];
    int unknown = 63; /* Bits. */
    while (keep > LONGEST_HEAP && unknown) {
        const int bits = smaller(unknown, DIGIT_BITS);
        ptrdiff_t counts[1 << DIGIT_BITS] = {0}, digit = (1 << bits) - 1;
        for (ptrdiff_t j = 0; j < width; j++) {
            const uint64_t size = size_bits(x, j);
            if (size >> unknown == prefix) counts[size >> (unknown - bits) & digit]++;
        }
        while (counts[digit] < keep) keep -= counts[digit--];
        prefix = prefix << bits | digit, unknown -= bits;
    }
    if (!unknown) return (Threshold){prefix, keep};
    for (ptrdiff_t k = 0; k < LONGEST_HEAP; k++) heap[k] = prefix << unknown;
    for (ptrdiff_t j = 0; j < width; j++) {
        const uint64_t size = size_bits(x, j);
        if (size >> unknown == prefix && size > heap[0]) replace_smallest(heap, keep, size);
    }
    Threshold least = {heap[0], 0};
    for (ptrdiff_t k = 0; k < keep; k++) least.ties += heap[k] == heap[0];
    return least;
}

/* Positions are written least significant byte first. */
static void encode_largest(uint8_t *out, Rows x, ptrdiff_t rows, ptrdiff_t width, ptrdiff_t keep,
                           int position_bytes) {
    for (ptrdiff_t row = 0; row < rows; row++, x = from(x, 1, 0)) {
        Threshold least = kept_size(x, width, keep);
        for (ptrdiff_t j = 0; j < width; j++) {
            const uint64_t size = size_bits(x, j);
            if (size < least.size || (size == least.size && least.ties-- <= 0)) continue;
            const float value = number(x, j);
            for (int byte = 0; byte < position_bytes; byte++) *out++ = j >> 8 * byte;
            memcpy(out, &value, 4);
            out += 4;
        }
    }
}

static void decode_largest(Rows out, const uint8_t *in, ptrdiff_t rows, ptrdiff_t width, ptrdiff_t keep,
                           int position_bytes) {
    IN_TYPE_OF(out, memset(out.data, 0, rows * width * sizeof(real)));
    for (ptrdiff_t row = 0; row < rows; row++, out = from(out, 1, 0))
        for (ptrdiff_t k = 0; k < keep; k++, in += 4) {
            ptrdiff_t position = 0;
            float value;
            for (int byte = 0; byte < position_bytes; byte++) position |= (ptrdiff_t)*in++ << 8 * byte;
            memcpy(&value, in, 4);
            if (position < width) set_number(out, position, value);
        }
}

/* `noise` holds a uniform number for each value, in rows of `noise_width`, and is overwritten. */
DISPATCHED void encode_levels(uint8_t *out, Rows x, double *noise, ptrdiff_t rows, ptrdiff_t width,
                              ptrdiff_t noise_width, int bits) {
    const double top = (1 << bits) - 1;
    for (ptrdiff_t row = 0; row < rows; row++, x = from(x, 1, 0), noise += noise_width) {
        uint64_t largest = 0;
        for (ptrdiff_t j = 0; j < width; j++) largest = size_bits(x, j) > largest ? size_bits(x, j) : largest;
        const float scale = from_bits(largest);
        const double divisor = scale > 0 ? scale : 1;
        memcpy(out, &scale, 4);
        out += 4;
        for (ptrdiff_t j = 0; j < width; j++) {
            const double level = (number(x, j) / divisor + 1) * (top / 2) + noise[j];
            noise[j] = level > top ? top : level > 0 ? level : 0;
        }
        uint32_t pending = 0;
        int filled = 0;
        for (ptrdiff_t j = 0; j < width; j++) {
            pending |= (uint32_t)noise[j] << filled;
            if ((filled += bits) >= 8) *out++ = pending, pending >>= 8, filled -= 8;
        }
        if (filled) *out++ = pending;
    }
}

static void encode_signs(uint8_t *out, Rows x, ptrdiff_t rows, ptrdiff_t width) {
    for (ptrdiff_t row = 0; row < rows; row++, x = from(x, 1, 0), out += 4 + (width + 7) / 8) {
        double total = 0;
        for (ptrdiff_t first = 0; first < width; first += 8) {
            uint8_t signs = 0;
            for (ptrdiff_t j = first; j < smaller(first + 8, width); j++) {
                total += fabs(number(x, j));
                signs |= (number(x, j) >= 0) << (j - first);
            }
            out[4 + first / 8] = signs;
        }
        const float scale = total / width;
        memcpy(out, &scale, 4);
    }
}

/* `levels` holds each level's value for a scale of 1. */
static void decode_levels(Rows out, const uint8_t *in, const double *levels, ptrdiff_t rows, ptrdiff_t width,
                          int bits) {
    for (ptrdiff_t row = 0; row < rows; row++, out = from(out, 1, 0)) {
        float scale;
        uint32_t pending = 0;
        memcpy(&scale, in, 4);
        in += 4;
        for (ptrdiff_t j = 0, filled = 0; j < width; j++, pending >>= bits, filled -= bits) {
            if (filled < bits) pending |= *in++ << filled, filled += 8;
            set_number(out, j, scale * levels[pending & ((1 << bits) - 1)]);
        }
    }
}
