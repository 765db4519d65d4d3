/* Gradient steps, linear combinations and projections. */
#pragma once
#include "scoring.h"

#define FEW_TERMS 6
#define SMALLEST_SCALE 1e-6 /* Below it, the stored model's norm would lose too many digits. */

INLINE void combine_tile(Rows out, const double *factors, const Rows *terms, int terms_count, ptrdiff_t row,
                         ptrdiff_t first, ptrdiff_t count) {
    double sums[TILE];
    load_tile(sums, factors[0], from(terms[0], row, first), count);
    for (int k = 1; k < terms_count; k++) add_to_tile(sums, factors[k], from(terms[k], row, first), count);
    store_tile(from(out, row, first), sums, count);
}

DISPATCHED void combine_any_rows(Rows out, const double *factors, const Rows *terms, int count, ptrdiff_t rows,
                                 ptrdiff_t width) {
#define COMBINE_TILE(first, columns) combine_tile(out, factors, terms, count, row, first, columns)
    for (ptrdiff_t row = 0; row < rows; row++) FOR_EACH_TILE(COMBINE_TILE, width);
}

DISPATCHED void combine_rows(Rows out, const double *factors, const Rows *terms, int count, ptrdiff_t rows,
                             ptrdiff_t width) {
    int are_packed = out.stride == width, has_singles = out.is_single;
    for (int k = 0; k < count; k++) are_packed &= terms[k].stride == width, has_singles |= terms[k].is_single;
    if (are_packed) width *= rows, rows = 1;
    if (has_singles || count > FEW_TERMS) {
        combine_any_rows(out, factors, terms, count, rows, width);
        return;
    }
#define COMBINE(count) \
    for (ptrdiff_t row = 0; row < rows; row++) { \
        const double *x[count]; \
        double a[count], *sums = (double *)out.data + row * out.stride; \
        UNROLLED for (int k = 0; k < count; k++) a[k] = factors[k], x[k] = (double *)terms[k].data + row * terms[k].stride; \
        ELEMENTWISE for (ptrdiff_t j = 0; j < width; j++) { \
            double sum = a[0] * x[0][j]; \
            UNROLLED for (int k = 1; k < count; k++) sum += a[k] * x[k][j]; \
            sums[j] = sum; \
        } \
    }
    switch (count) { CASE(COMBINE, 1) CASE(COMBINE, 2) CASE(COMBINE, 3) CASE(COMBINE, 4) CASE(COMBINE, 5) CASE(COMBINE, 6) }
}

DISPATCHED void take_step_back(Rows models, Rows before, ptrdiff_t count) {
    IN_TYPE_OF(models, for (ptrdiff_t j = 0; j < count; j++) {
        const real old = NUMBERS(before)[j];
        NUMBERS(before)[j] = old - NUMBERS(models)[j];
        NUMBERS(models)[j] = old;
    });
}

DISPATCHED void descend_by_factors(const Scoring *shared, Rows values, double step) {
    const Scoring s = *shared;
#define DESCEND(width) \
    for (ptrdiff_t node = 0; node < s.nodes; node++) { \
        const Gradient g = factors_of(&s, node); \
        double *x = (double *)values.data + node * values.stride; \
        if (g.row) ELEMENTWISE for (ptrdiff_t j = 0; j < (width); j++) x[j] -= step * (g.slope * g.row[j] + g.l2 * g.model[j]); \
    }
    UNROLLED_IF_SHORT(DESCEND, s.width)
}

DISPATCHED void apply_scale(const Scoring *s, ptrdiff_t node) {
    const ptrdiff_t parameters = s->outputs * s->width;
    double *x = s->models + node * parameters, scale = s->scales[node];
    for (ptrdiff_t j = 0; scale != 1 && j < parameters; j++) x[j] *= scale;
    s->scales[node] = 1;
    s->squares[node] = dot(x, x, parameters);
}

/* The penalty shrinks the whole model, which only its scale records; the sample moves a few entries. */
static void descend_sparsely(const Scoring *s, double step) {
    for (ptrdiff_t node = 0, first, end; node < s->nodes; node++) {
        round_span(s, node, &first, &end);
        if (first == end) continue;
        s->scales[node] *= 1 - step * s->l2;
        if (!(fabs(s->scales[node]) >= SMALLEST_SCALE && fabs(s->scales[node]) <= 1)) apply_scale(s, node);
        double growth = 0;
        for (ptrdiff_t at = first; at < end; at++)
            for (ptrdiff_t k = 0; k < s->outputs; k++) {
                const double move = -step * s->slopes[at * s->outputs + k] / (end - first) / s->scales[node];
                double *x = s->models + (node * s->outputs + k) * s->width;
                FOR_EACH_ENTRY(s, node, at, growth += move * value * (2 * x[column] + move * value);
                               x[column] += move * value);
            }
        s->squares[node] += growth;
    }
}

DISPATCHED void project_rows_on_ball(Rows x, ptrdiff_t rows, ptrdiff_t width, double radius) {
    for (ptrdiff_t row = 0; row < rows; row++, x = from(x, 1, 0)) {
        const double norm = sqrt(squared_norm(x, width));
        if (norm > radius) IN_TYPE_OF(x, for (ptrdiff_t j = 0; j < width; j++) NUMBERS(x)[j] *= radius / norm);
    }
}

/* Michelot's method: raise a threshold until the entries above it exceed it by 1 in all. */
static void project_rows_on_simplex(double *x, ptrdiff_t rows, ptrdiff_t width, double slack) {
    for (ptrdiff_t row = 0; row < rows; row++, x += width) {
        double least = INFINITY, most = -INFINITY, sum = 0, threshold = -1;
        for (ptrdiff_t j = 0; j < width; j++) {
            least = x[j] < least ? x[j] : least;
            most = x[j] > most ? x[j] : most;
            sum += x[j];
        }
        if (!(fabs(sum) < INFINITY) || (least >= 0 && fabs(sum - 1) <= slack)) continue;
        for (ptrdiff_t j = 0; j < width; j++) x[j] -= most; /* So that huge entries cannot swallow the 1. */
        for (ptrdiff_t before = width + 1, above;; before = above) {
            sum = above = 0;
            for (ptrdiff_t j = 0; j < width; j++)
                if (x[j] > threshold) sum += x[j], above++;
            if (above >= before) break;
            threshold = (sum - 1) / above;
        }
        for (ptrdiff_t j = 0; j < width; j++) x[j] = x[j] > threshold ? x[j] - threshold : 0;
    }
}

DISPATCHED void square_rows(double *out, Rows x, ptrdiff_t rows, ptrdiff_t width) {
    for (ptrdiff_t row = 0; row < rows; row++) out[row] = squared_norm(from(x, row, 0), width);
}

DISPATCHED void reweight_rows(double *restrict x, const double *restrict losses, ptrdiff_t rows, ptrdiff_t width,
                              double rate) {
    for (ptrdiff_t row = 0; row < rows; row++, x += width, losses += width) {
        double top = -INFINITY, sum = 0;
        for (ptrdiff_t j = 0; j < width; j++) top = x[j] > 0 && -rate * losses[j] > top ? -rate * losses[j] : top;
        for (ptrdiff_t j = 0; j < width; j++) x[j] = x[j] > 0 ? x[j] * exp_of_negative(-rate * losses[j] - top) : 0;
        for (ptrdiff_t j = 0; j < width; j++) sum += x[j];
        for (ptrdiff_t j = 0; j < width; j++) x[j] /= sum;
    }
}

DISPATCHED void step_adaptively(double *restrict x, const double *restrict g, double *restrict squares,
                                const double *units, const double *scales, ptrdiff_t nodes, ptrdiff_t copies,
                                ptrdiff_t width) {
    for (ptrdiff_t node = 0; node < nodes; node++)
        for (ptrdiff_t k = 0; k < copies; k++, x += width, g += width, squares++) {
            *squares += dot(g, g, width);
            if (!(*squares > 0 && scales[k] > 0)) continue;
            const double rate = units[node] * scales[k] / sqrt(*squares);
            for (ptrdiff_t j = 0; j < width; j++) x[j] -= rate * g[j];
        }
}

/* `work` has room for two rows. */
DISPATCHED void hedge_rows(double *restrict w, double *restrict gaps, const double *restrict losses, double memory,
                           const double *first, double share, ptrdiff_t nodes, ptrdiff_t count, double *restrict work) {
    double *restrict excess = work, *restrict terms = work + count;
    for (ptrdiff_t node = 0; node < nodes; node++, w += count, losses += count) {
        double least = losses[0], mean = 0, sum = 0, divisor = gaps[node] > 1e-300 ? gaps[node] : 1e-300;
        for (ptrdiff_t k = 1; k < count; k++) least = losses[k] < least ? losses[k] : least;
        for (ptrdiff_t k = 0; k < count; k++) excess[k] = losses[k] - least;
        for (ptrdiff_t k = 0; k < count; k++) terms[k] = w[k] * exp_of_negative(-excess[k] / divisor);
        for (ptrdiff_t k = 0; k < count; k++) mean += w[k] * excess[k], sum += terms[k];
        const double gap = mean + gaps[node] * log_of_positive(sum);
        gaps[node] = memory * gaps[node] + (gap > 0 ? gap : 0);
        divisor = gaps[node] > 1e-300 ? gaps[node] : 1e-300, sum = 0;
        for (ptrdiff_t k = 0; k < count; k++) terms[k] = w[k] * exp_of_negative(-excess[k] / divisor);
        for (ptrdiff_t k = 0; k < count; k++) sum += terms[k];
        for (ptrdiff_t k = 0; k < count; k++) w[k] = (1 - share) * terms[k] / sum + share * first[k];
    }
}

DISPATCHED void average_points(double *restrict out, const double *weights, const double *restrict x, ptrdiff_t nodes,
                               ptrdiff_t copies, ptrdiff_t width) {
    memset(out, 0, nodes * width * sizeof *out);
    for (ptrdiff_t node = 0; node < nodes; node++, out += width)
        for (ptrdiff_t k = 0; k < copies; k++, x += width, weights++)
            for (ptrdiff_t j = 0; j < width; j++) out[j] += *weights * x[j];
}
