/* From the rows that a program or the shards hold to samples. */
#pragma once
#include "loops.h"

#define NODES_AHEAD 32 /* Between a prefetch and its use. */
#define PREFETCHED_VALUES 256 /* The CPU itself foresees the rest of a stretch. */

typedef struct {
    double *features, *labels;
    ptrdiff_t size, samples; /* The rows of `features` in all, and for each node: 0 if they are packed. */
    int has_intercept;
    const double *stored_features, *stored_labels;
    ptrdiff_t rows, width; /* As stored. */
    const int64_t *starts, *counts, *listed;
    ptrdiff_t nodes;
    const double *fill, *centre, *scale;
    ptrdiff_t scaling_stride; /* From one node's scaling to the next: 0 if all have the same. */
} Reading;

/* On many nodes, finding each one's few rows in memory takes longer than copying them. */
INLINE void prefetch_stretch(const Reading *r, ptrdiff_t node, const ptrdiff_t width) {
    if (node >= r->nodes || !r->counts[node]) return;
    const int64_t row = r->listed ? r->listed[r->starts[node]] : r->starts[node];
    const double *first = r->stored_features + row * width;
    const ptrdiff_t values = smaller(r->counts[node] * width, PREFETCHED_VALUES);
    __builtin_prefetch(first, 0, 1); /* Also a needless prefetch takes its time, so few go to the same line. */
    for (ptrdiff_t j = 8; j < values - 8; j += 8) __builtin_prefetch(first + j, 0, 1);
    __builtin_prefetch(first + values - 1, 0, 1);
    __builtin_prefetch(r->stored_labels + row);
    if (r->counts[node] > 2) __builtin_prefetch(r->stored_labels + row + r->counts[node] - 1);
}

INLINE void scale_row(const Reading *r, ptrdiff_t node, const double *row, double *out, const ptrdiff_t width) {
    const ptrdiff_t own = node * r->scaling_stride;
    if (r->fill)
        ELEMENTWISE for (ptrdiff_t j = 0; j < width; j++) {
            const double value = row[j], fill = r->fill[own + j];
            out[j] = isnan(value) ? fill : value;
        }
    else
        memcpy(out, row, width * sizeof(double));
    if (r->centre) ELEMENTWISE for (ptrdiff_t j = 0; j < width; j++) out[j] = (out[j] - r->centre[own + j]) / r->scale[own + j];
    if (r->has_intercept) out[width] = 1;
}

INLINE int read_nodes(const Reading *r, const ptrdiff_t width) {
    const ptrdiff_t out_width = width + r->has_intercept;
    double *out = r->features, *labels = r->labels;
    for (ptrdiff_t node = 0; node < r->nodes; node++) {
        prefetch_stretch(r, node + NODES_AHEAD, width);
        for (int64_t at = r->starts[node], end = at + r->counts[node]; at < end; at++, out += out_width) {
            const int64_t row = r->listed ? r->listed[at] : at;
            if (row < 0 || row >= r->rows) return 0;
            scale_row(r, node, r->stored_features + row * width, out, width);
            *labels++ = r->stored_labels[row];
        }
        for (ptrdiff_t padding = (r->samples - r->counts[node]) * out_width; padding > 0; padding--) *out++ = 1;
    }
    while (out < r->features + r->size * out_width) *out++ = 1;
    return 1;
}

/* Returns whether all those rows are stored. */
DISPATCHED int read_stretches(const Reading *shared) {
    const Reading r = *shared;
#define READ(width) return read_nodes(&r, width)
    UNROLLED_IF_SHORT(READ, r.width)
}

/* The sum of the counts, or -1 if one is beyond the room, or a stretch leaves the list. */
DISPATCHED ptrdiff_t count_rows(const Reading *r, ptrdiff_t room, ptrdiff_t listed) {
    int64_t sum = 0, misfits = 0;
    for (ptrdiff_t node = 0; node < r->nodes; node++) sum += r->counts[node], misfits += (uint64_t)r->counts[node] > (uint64_t)room;
    for (ptrdiff_t node = 0; r->listed && node < r->nodes; node++)
        misfits += r->counts[node] && (r->starts[node] < 0 || r->starts[node] > listed - r->counts[node]);
    return misfits ? -1 : sum;
}

DISPATCHED int are_finite(const double *values, ptrdiff_t count) { return are_smaller(values, count, INFINITY); }
