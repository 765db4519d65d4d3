/* The built-in losses with their gradients. */
#pragma once
#include "loops.h"

enum { LOGISTIC, SQUARED, SOFTMAX };
#define MAX_OUTPUTS 1000
#define UNDERFLOW_BOUND 1e-290 /* More than a sum of squares can lose by underflow. */

typedef struct {
    int loss;
    ptrdiff_t nodes, outputs, width, batch;
    double l2, clip; /* A clip of 0 is none. */
    double weight; /* Of every loaded sample. */
    const double *class_weights;
    double *models;
    double *scales, *squares; /* On sparse rows a model is scale * stored, and `squares` holds |stored|^2. */

    /* The loaded samples. */
    ptrdiff_t samples, rounds, index; /* `samples` are those in a node's row: 0 if they are packed. */
    const double *features, *labels;
    const int64_t *counts, *bounds;
    const int64_t *row_starts; /* If the rows are sparse: where their entries lie in `features` and `columns`. */
    const void *columns;
    int has_long_columns, has_intercept;

    double *gradient; /* Without it, only the slopes are kept, from which stepping and mixing form it. */
    double *slopes, *losses, *qualities, *scores;
} Scoring;

/* A node's gradient: slope * row + l2 * model where there is a model, else the row itself, if any. */
typedef struct {
    const double *row, *model;
    double slope, l2;
} Gradient;

INLINE Gradient factors_of(const Scoring *s, ptrdiff_t node) {
    if (s->index >= s->counts[node]) return (Gradient){0};
    const double *row = s->features + (node * s->samples + s->index) * s->width;
    return (Gradient){row, s->models + node * s->width, s->slopes[node], s->l2};
}

INLINE double logistic(double score, double label, double *slope, double *quality) {
    const double margin = label * score, decay = exp_of_negative(-fabs(margin));
    *slope = -label * (margin < 0 ? 1 : decay) / (1 + decay);
    *quality = (score > 0 ? 1.0 : -1.0) == label ? 1.0 : 0.0;
    return log1p_of_fraction(decay) + (margin < 0 ? -margin : 0);
}

INLINE double squared(double score, double label, double *slope, double *quality) {
    *slope = score - label;
    *quality = *slope * *slope;
    return *quality / 2;
}

INLINE double softmax(const double *scores, ptrdiff_t outputs, ptrdiff_t label, double *slopes, double *quality) {
    ptrdiff_t best = 0;
    double sum = 0;
    for (ptrdiff_t k = 1; k < outputs; k++) best = scores[k] > scores[best] ? k : best;
    for (ptrdiff_t k = 0; k < outputs; k++) slopes[k] = exp_of_negative(scores[k] - scores[best]);
    for (ptrdiff_t k = 0; k < outputs; k++) sum += slopes[k];
    for (ptrdiff_t k = 0; k < outputs; k++) slopes[k] = slopes[k] / sum - (k == label);
    *quality = best == label;
    return log_of_positive(sum) + (scores[best] - scores[label]) + 0 * sum; /* The last term passes a NaN on. */
}

/* ---- One dense sample and one score for each node: the nodes go through each stage together ---- */

INLINE void score_tile(const Scoring *s, ptrdiff_t first, ptrdiff_t count, ptrdiff_t width) {
    const ptrdiff_t index = s->index;
    double scores[TILE], squares[TILE], labels[TILE], *restrict slopes = s->slopes + first;
    const double l2 = s->l2, weight = s->weight, *models = s->models + first * width;
    const double *features = s->features + (first * s->samples + index) * width;
    double *restrict losses = s->losses + index * s->nodes + first;
    double *restrict qualities = s->qualities + index * s->nodes + first;
    for (ptrdiff_t i = 0; i < count; i++) {
        dot_and_square(features + i * s->samples * width, models + i * width, width, scores + i, squares + i);
        labels[i] = s->labels[(first + i) * s->samples + index];
        s->scores[(first + i) * s->samples + index] = scores[i];
    }
    if (s->loss == LOGISTIC)
        for (ptrdiff_t i = 0; i < count; i++)
            losses[i] = weight * logistic(scores[i], labels[i], slopes + i, qualities + i) + l2 / 2 * squares[i];
    else
        for (ptrdiff_t i = 0; i < count; i++)
            losses[i] = weight * squared(scores[i], labels[i], slopes + i, qualities + i) + l2 / 2 * squares[i];
    for (ptrdiff_t i = 0; i < count; i++) {
        const int is_real = index < s->counts[first + i];
        if (!is_real) losses[i] = qualities[i] = 0;
        slopes[i] *= weight;
        if (!s->gradient) continue;
        const double *restrict a = features + i * s->samples * width, *restrict x = models + i * width;
        double *restrict gradient = s->gradient + (first + i) * width, slope = slopes[i];
        for (ptrdiff_t j = 0; j < width; j++) gradient[j] = is_real ? slope * a[j] + l2 * x[j] : 0;
    }
}

DISPATCHED void score_single_samples(const Scoring *s) {
    for (ptrdiff_t first = 0; first < s->nodes; first += TILE) {
#define SCORE(width) score_tile(s, first, smaller(TILE, s->nodes - first), width)
        switch (s->width) {
            SHORT_CASES(SCORE)
            default: SCORE(s->width);
        }
    }
}

/* ---- Any loss and batch, on dense or sparse rows ---- */

/* The node's samples in this round, as places in the loaded labels. */
INLINE void round_span(const Scoring *s, ptrdiff_t node, ptrdiff_t *first, ptrdiff_t *end) {
    const int64_t *bounds = s->bounds ? s->bounds + node * (s->rounds + 1) + s->index : NULL;
    *first = node * s->samples + (bounds ? bounds[0] : smaller(s->index * s->batch, s->counts[node]));
    *end = node * s->samples + (bounds ? bounds[1] : smaller((s->index + 1) * s->batch, s->counts[node]));
}

/* Runs `statement` for each `value` and `column` of a sparse row, the intercept last. */
#define FOR_EACH_ENTRY(s, node, at, statement) \
    do { \
        const int64_t *span = (s)->row_starts + (at) + (node); \
        for (int64_t entry = span[0]; entry < span[1] + (s)->has_intercept; entry++) { \
            const double value = entry < span[1] ? (s)->features[entry] : 1; \
            const ptrdiff_t column = entry == span[1]        ? (s)->width - 1 \
                                     : (s)->has_long_columns ? ((const int64_t *)(s)->columns)[entry] \
                                                             : ((const int32_t *)(s)->columns)[entry]; \
            (void)column; \
            statement; \
        } \
    } while (0)

/* The loss of one sample's scores, with its slopes. Both are weighted. */
INLINE double weighted_loss(const Scoring *s, const double *scores, double label, double *slopes, double *quality) {
    double loss = s->loss == LOGISTIC  ? logistic(scores[0], label, slopes, quality)
                  : s->loss == SQUARED ? squared(scores[0], label, slopes, quality)
                                       : softmax(scores, s->outputs, label, slopes, quality);
    if (s->class_weights || s->weight != 1) {
        const ptrdiff_t own_class = s->loss == SOFTMAX ? (ptrdiff_t)label : label > 0;
        const double weight = s->weight * (s->class_weights ? s->class_weights[own_class] : 1);
        loss *= weight;
        for (ptrdiff_t k = 0; k < s->outputs; k++) slopes[k] *= weight;
    }
    return loss;
}

/* A sample's loss at the model scale * x, with its scores and its weighted and clipped slopes. */
INLINE double score_sample(const Scoring *s, ptrdiff_t node, ptrdiff_t at, const double *x, double scale,
                           double *scores, double *slopes, double *quality, const ptrdiff_t width) {
    const double label = s->labels[at], *row = s->row_starts ? NULL : s->features + at * width;
    for (ptrdiff_t k = 0; k < s->outputs; k++, x += width) {
        double sum = row ? dot(row, x, width) : 0;
        if (!row) FOR_EACH_ENTRY(s, node, at, sum += value * x[column]);
        scores[k] = scale * sum;
    }
    const double loss = weighted_loss(s, scores, label, slopes, quality);
    if (s->clip) {
        double square = row ? dot(row, row, width) : 0;
        if (!row) FOR_EACH_ENTRY(s, node, at, square += value * value);
        const double norm = sqrt(square + UNDERFLOW_BOUND) * sqrt(dot(slopes, slopes, s->outputs) + UNDERFLOW_BOUND);
        for (ptrdiff_t k = 0; k < s->outputs; k++) /* A sample too large for arithmetic counts as 0. */
            slopes[k] = norm <= s->clip ? slopes[k] : norm < INFINITY ? slopes[k] / norm * s->clip : 0;
    }
    return loss;
}

/* The sum of the node's losses in this round at the model `x`, each with the penalty, and the gradient of their mean.
 * Only at the played models are the scores and qualities kept, and the gradient perhaps left as slopes. */
INLINE double score_batch(const Scoring *s, ptrdiff_t node, const double *x, double *restrict gradient,
                          const int is_played, const ptrdiff_t width) {
    const ptrdiff_t outputs = s->outputs, parameters = outputs * width;
    double unkept_scores[MAX_OUTPUTS], unkept_slopes[MAX_OUTPUTS], loss = 0, quality = 0, own_quality;
    ptrdiff_t first, end;
    round_span(s, node, &first, &end);
    const double count = end - first, scale = gradient ? 1 : s->scales[node];
    for (ptrdiff_t j = 0; gradient && j < parameters; j++) gradient[j] = count ? s->l2 * x[j] : 0;
    for (ptrdiff_t at = first; at < end; at++) {
        double *scores = is_played ? s->scores + at * outputs : unkept_scores;
        double *slopes = gradient ? unkept_slopes : s->slopes + at * outputs;
        loss += score_sample(s, node, at, x, scale, scores, slopes, &own_quality, width);
        quality += own_quality;
        for (ptrdiff_t k = 0; gradient && k < outputs; k++) {
            const double slope = slopes[k] / count;
            if (s->clip && !slope) continue; /* 0 times an infinite feature is not 0. */
            if (s->row_starts) FOR_EACH_ENTRY(s, node, at, gradient[k * width + column] += slope * value);
            else for (ptrdiff_t j = 0; j < width; j++) gradient[k * width + j] += slope * s->features[at * width + j];
        }
    }
    if (is_played) s->qualities[s->index * s->nodes + node] = quality;
    if (!count) return 0;
    return loss + count * (s->l2 / 2 * (gradient ? dot(x, x, parameters) : scale * scale * s->squares[node]));
}

DISPATCHED void score_batches(const Scoring *shared) {
    const Scoring s = *shared;
    for (ptrdiff_t node = 0, parameters = s.outputs * s.width; node < s.nodes; node++) {
        double *gradient = s.gradient ? s.gradient + node * parameters : NULL;
        s.losses[s.index * s.nodes + node] = score_batch(&s, node, s.models + node * parameters, gradient, 1, s.width);
    }
}

/* Each node has `copies` rows of `points`. */
DISPATCHED void score_points(const Scoring *shared, const double *points, ptrdiff_t copies, double *losses,
                             double *gradient) {
    const Scoring s = *shared;
    for (ptrdiff_t node = 0, row = 0, parameters = s.outputs * s.width, first, end; node < s.nodes; node++) {
        round_span(&s, node, &first, &end);
        for (ptrdiff_t copy = 0; copy < copies; copy++, row++) {
            const double sum = score_batch(&s, node, points + row * parameters, gradient + row * parameters, 0, s.width);
            losses[row] = end > first ? sum / (end - first) : 0;
        }
    }
}

/* Adds one sample's loss at each of up to TILE points. The usual case goes in two stages, so that it vectorises. */
INLINE void add_sample_losses(const Scoring *s, ptrdiff_t node, ptrdiff_t at, const double *points, ptrdiff_t count,
                              double *restrict losses) {
    double scores[MAX_OUTPUTS], slopes[MAX_OUTPUTS], slope, quality;
    const double label = s->labels[at];
    if (s->loss == LOGISTIC && !s->row_starts && !s->class_weights && s->weight == 1) {
        for (ptrdiff_t i = 0; i < count; i++) scores[i] = dot(s->features + at * s->width, points + i * s->width, s->width);
        for (ptrdiff_t i = 0; i < count; i++) losses[i] += logistic(scores[i], label, &slope, &quality);
    } else
        for (ptrdiff_t i = 0; i < count; i++)
            losses[i] += score_sample(s, node, at, points + i * s->outputs * s->width, 1, scores, slopes, &quality, s->width);
}

/* As `score_points` without gradients, for the rows of `points` from starts[node] to starts[node + 1]. */
DISPATCHED void score_own_points(const Scoring *shared, const double *points, const int64_t *starts, double *losses) {
    const Scoring s = *shared;
    for (ptrdiff_t node = 0, parameters = s.outputs * s.width, first, end; node < s.nodes; node++) {
        round_span(&s, node, &first, &end);
        for (int64_t row = starts[node]; row < starts[node + 1]; row++) losses[row] = 0;
        for (ptrdiff_t at = first; at < end; at++)
            for (int64_t row = starts[node]; row < starts[node + 1]; row += TILE)
                add_sample_losses(&s, node, at, points + row * parameters, smaller(TILE, starts[node + 1] - row), losses + row);
        for (int64_t row = starts[node]; row < starts[node + 1] && first < end; row++) {
            const double *x = points + row * parameters;
            losses[row] = losses[row] / (end - first) + s.l2 / 2 * dot(x, x, parameters);
        }
    }
}

/* ---- For models that work out their own scores and gradients ---- */

DISPATCHED double sum_losses(const Scoring *s, double factor, double *quality) {
    double loss = 0, own_quality;
    for (ptrdiff_t at = 0; at < s->samples; at++) {
        loss += weighted_loss(s, s->scores + at * s->outputs, s->labels[at], s->slopes + at * s->outputs, &own_quality);
        *quality += own_quality;
    }
    for (ptrdiff_t j = 0; j < s->samples * s->outputs; j++) s->slopes[j] *= factor;
    return loss;
}

/* Returns the model's squared norm. It goes in stretches, so that the second loop finds the model in the cache. */
DISPATCHED double penalise(double *restrict gradient, const double *restrict x, ptrdiff_t parameters, double l2) {
    double square = 0;
    for (ptrdiff_t first = 0; first < parameters; first += 4 * TILE) {
        const ptrdiff_t end = smaller(first + 4 * TILE, parameters);
        for (ptrdiff_t j = first; j < end; j++) gradient[j] += l2 * x[j];
        square += dot(x + first, x + first, end - first);
    }
    return square;
}
