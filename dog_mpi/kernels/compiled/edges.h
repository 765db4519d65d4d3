/* Arithmetic between the hosted nodes' rows and those of their edges. */
#pragma once
#include <stdint.h>

#include "rows.h"

DISPATCHED void sum_edge_rows(Rows out, Rows rows, const int64_t *starts, const double *weights, ptrdiff_t nodes,
                              ptrdiff_t width) {
#define SUM_EDGES(first, count) \
    do { \
        double sums[TILE]; \
        for (ptrdiff_t j = 0; j < (count); j++) sums[j] = 0; \
        for (int64_t edge = starts[node]; edge < starts[node + 1]; edge++) \
            add_to_tile(sums, weights ? weights[edge] : 1, from(rows, edge, first), count); \
        store_tile(from(out, node, first), sums, count); \
    } while (0)
    for (ptrdiff_t node = 0; node < nodes; node++) FOR_EACH_TILE(SUM_EDGES, width);
}

/* The row itself if it is in float64, and otherwise its copy in `room`. */
INLINE const double *as_doubles(Rows row, double *room, ptrdiff_t count) {
    if (!row.is_single) return row.data;
    for (ptrdiff_t j = 0; j < count; j++) room[j] = ((float *)row.data)[j];
    return room;
}

#define EDGE_ROW(rows, edge) ((double *)(rows).data + (edge) * (rows).stride)

/* In both, the edges' rows are in float64, and `room` holds a line of a matrix. Each line is read once for all edges. */

DISPATCHED void multiply_edge_rows(Rows out, Rows matrices, Rows vectors, const int64_t *starts, ptrdiff_t nodes,
                                   ptrdiff_t height, ptrdiff_t width, int transposed, double *room) {
    for (ptrdiff_t node = 0; node < nodes; node++)
        for (ptrdiff_t line = 0; line < height; line++) {
            const double *restrict x = as_doubles(from(matrices, node, line * width), room, width);
            for (int64_t edge = starts[node]; edge < starts[node + 1]; edge++) {
                double *restrict product = EDGE_ROW(out, edge);
                const double *restrict vector = EDGE_ROW(vectors, edge);
                if (!transposed) product[line] = dot(vector, x, width);
                else if (line) for (ptrdiff_t j = 0; j < width; j++) product[j] += vector[line] * x[j];
                else for (ptrdiff_t j = 0; j < width; j++) product[j] = vector[0] * x[j];
            }
        }
}

DISPATCHED void add_edge_products(Rows matrices, Rows lefts, Rows rights, const int64_t *starts, ptrdiff_t nodes,
                                  ptrdiff_t height, ptrdiff_t width, double *room) {
    for (ptrdiff_t node = 0; node < nodes; node++)
        for (ptrdiff_t line = 0; line < height; line++) {
            const Rows row = from(matrices, node, line * width);
            double *restrict x = (double *)as_doubles(row, room, width);
            for (int64_t edge = starts[node]; edge < starts[node + 1]; edge++) {
                const double left = EDGE_ROW(lefts, edge)[line], *restrict right = EDGE_ROW(rights, edge);
                for (ptrdiff_t j = 0; j < width; j++) x[j] += left * right[j];
            }
            if (row.is_single) for (ptrdiff_t j = 0; j < width; j++) ((float *)row.data)[j] = x[j];
        }
}
