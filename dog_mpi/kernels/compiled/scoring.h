/* The built-in losses with their gradients. */
#pragma once
#include "rows.h"

enum { LOGISTIC, SQUARED, SOFTMAX };
#define MAX_OUTPUTS 1000
#define TILE_VALUES 2048 /* A tile has no more parameters than this, so that its later stages find them in the cache. */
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

/* ---- From the scores of up to TILE samples to their losses, slopes and qualities ---- */

#define LOSS_ARGUMENTS \
    ptrdiff_t count, const double *restrict scores, const double *restrict labels, double *restrict losses, \
    double *restrict slopes, double *restrict qualities

/* Each series has a loop of its own, so that the CPU works on several samples while it waits for one's terms. */
INLINE void logistic(LOSS_ARGUMENTS) {
    double decays[TILE];
    for (ptrdiff_t i = 0; i < count; i++) decays[i] = exp_of_negative(-fabs(labels[i] * scores[i]));
    for (ptrdiff_t i = 0; i < count; i++) {
        slopes[i] = -labels[i] * (labels[i] * scores[i] < 0 ? 1 : decays[i]) / (1 + decays[i]);
        qualities[i] = (scores[i] > 0 ? 1.0 : -1.0) == labels[i] ? 1.0 : 0.0;
    }
    for (ptrdiff_t i = 0; i < count; i++) {
        const double margin = labels[i] * scores[i];
        losses[i] = log1p_of_fraction(decays[i]) + (margin < 0 ? -margin : 0);
    }
}

INLINE void squared(LOSS_ARGUMENTS) {
    for (ptrdiff_t i = 0; i < count; i++) {
        slopes[i] = scores[i] - labels[i];
        qualities[i] = slopes[i] * slopes[i];
        losses[i] = qualities[i] / 2;
    }
}

/* Each of `count` samples with each of its outputs. The samples are the inner loop, since outputs are often few. */
#define FOR_EACH_SCORE(count, outputs) for (ptrdiff_t k = 0; k < (outputs); k++) for (ptrdiff_t i = 0; i < (count); i++)

INLINE void softmax(ptrdiff_t outputs, LOSS_ARGUMENTS) {
    double tops[TILE], guesses[TILE], sums[TILE];
    for (ptrdiff_t i = 0; i < count; i++) tops[i] = scores[i * outputs], guesses[i] = sums[i] = 0;
    FOR_EACH_SCORE(count, outputs) {
        const double score = scores[i * outputs + k];
        guesses[i] = score > tops[i] ? k : guesses[i];
        tops[i] = score > tops[i] ? score : tops[i];
    }
    FOR_EACH_SCORE(count, outputs) slopes[i * outputs + k] = scores[i * outputs + k] - tops[i];
    for (ptrdiff_t j = 0; j < count * outputs; j++) slopes[j] = exp_of_negative(slopes[j]);
    FOR_EACH_SCORE(count, outputs) sums[i] += slopes[i * outputs + k];
    FOR_EACH_SCORE(count, outputs) slopes[i * outputs + k] /= sums[i];
    for (ptrdiff_t i = 0; i < count; i++) {
        const ptrdiff_t of_label = i * outputs + (ptrdiff_t)labels[i];
        slopes[of_label] -= 1;
        losses[i] = tops[i] - scores[of_label];
    }
    for (ptrdiff_t i = 0; i < count; i++) {
        losses[i] = log_of_positive(sums[i]) + losses[i] + 0 * sums[i]; /* The last term passes a NaN on. */
        qualities[i] = guesses[i] == labels[i] ? 1.0 : 0.0;
    }
}

/* The weights change the losses and the slopes. */
INLINE void weighted_losses(const Scoring *s, LOSS_ARGUMENTS) {
    if (s->loss == LOGISTIC) logistic(count, scores, labels, losses, slopes, qualities);
    else if (s->loss == SQUARED) squared(count, scores, labels, losses, slopes, qualities);
    else softmax(s->outputs, count, scores, labels, losses, slopes, qualities);
    if (!s->class_weights && s->weight == 1) return;
    for (ptrdiff_t i = 0; i < count; i++) {
        const ptrdiff_t own_class = s->loss == SOFTMAX ? (ptrdiff_t)labels[i] : labels[i] > 0;
        const double weight = s->weight * (s->class_weights ? s->class_weights[own_class] : 1);
        losses[i] *= weight;
        for (ptrdiff_t k = 0; k < s->outputs; k++) slopes[i * s->outputs + k] *= weight;
    }
}

/* ---- One dense sample and one score for each node: the nodes go through each stage together ---- */

INLINE void score_nodes(const Scoring *s, ptrdiff_t first, ptrdiff_t count) {
    const ptrdiff_t index = s->index, samples = s->samples;
    double scores[TILE], squares[TILE], labels[TILE], *restrict slopes = s->slopes + first;
    const double l2 = s->l2, *models = s->models + first * s->width;
    const double *features = s->features + (first * samples + index) * s->width;
    double *restrict losses = s->losses + index * s->nodes + first;
    double *restrict qualities = s->qualities + index * s->nodes + first;
#define MULTIPLY(width) \
    for (ptrdiff_t i = 0; i < count; i++) { \
        dot_and_square(features + i * samples * (width), models + i * (width), width, scores + i, squares + i); \
        labels[i] = s->labels[(first + i) * samples + index]; \
        s->scores[(first + i) * samples + index] = scores[i]; \
    }
    UNROLLED_IF_SHORT(MULTIPLY, s->width)
    weighted_losses(s, count, scores, labels, losses, slopes, qualities);
    for (ptrdiff_t i = 0; i < count; i++) {
        const int is_real = index < s->counts[first + i];
        losses[i] = is_real ? losses[i] + l2 / 2 * squares[i] : 0;
        qualities[i] = is_real ? qualities[i] : 0;
    }
#define WRITE_GRADIENTS(width) \
    for (ptrdiff_t i = 0; i < count; i++) { \
        const double *a = features + i * samples * (width), *x = models + i * (width), slope = slopes[i]; \
        double *gradient = s->gradient + (first + i) * (width); \
        if (index >= s->counts[first + i]) memset(gradient, 0, (width) * sizeof(double)); \
        else ELEMENTWISE for (ptrdiff_t j = 0; j < (width); j++) gradient[j] = slope * a[j] + l2 * x[j]; \
    }
    if (s->gradient) UNROLLED_IF_SHORT(WRITE_GRADIENTS, s->width)
}

DISPATCHED void score_single_samples(const Scoring *s) {
    for (ptrdiff_t first = 0; first < s->nodes; first += TILE) score_nodes(s, first, smaller(TILE, s->nodes - first));
}

/* With one node to a rank, setting up the loops over nodes would take as long as the arithmetic. */
DISPATCHED void score_lone_sample(const Scoring *s) { score_nodes(s, 0, 1); }

/* ---- Any loss and batch, on dense or sparse rows: samples go through each stage together, whoever has them ---- */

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

/* Models at which the round's samples are scored, and what is wanted at each. */
typedef struct {
    const double *points;
    const int64_t *starts; /* Node i has the rows from starts[i] to starts[i + 1]. Without them, each has `copies`. */
    ptrdiff_t copies;
    double *losses; /* The sum over the samples, each with the penalty. */
    double *gradient; /* Of their mean, if it is wanted. */
    int penalises_mean; /* Whether a loss is instead the samples' mean, to which the penalty is then added. */
    int are_played; /* Only then are the scores and qualities kept, and a missing gradient is left as slopes. */
} Points;

/* The sample at the place `at` in the loaded labels, to be scored at a `row` of the points. */
typedef struct {
    ptrdiff_t node, row, at;
    double batch; /* The node's samples in the round. */
    int is_first, is_last; /* Of those. */
} Pair;

typedef struct {
    ptrdiff_t count;
    Pair pairs[TILE];
    double labels[TILE], losses[TILE], qualities[TILE], squares[TILE], scores[TILE_VALUES], slopes[TILE_VALUES];
} Tile;

INLINE void find_dense_scores(const Scoring *s, const Points *p, Tile *t, const ptrdiff_t outputs, const ptrdiff_t width) {
    for (ptrdiff_t i = 0; i < t->count; i++) {
        const double *a = s->features + t->pairs[i].at * width, *x = p->points + t->pairs[i].row * outputs * width;
        if (outputs == 1 && t->pairs[i].is_last) {
            dot_and_square(a, x, width, t->scores + i, t->squares + i);
            continue;
        }
        for (ptrdiff_t k = 0; k < outputs; k++) t->scores[i * outputs + k] = dot(a, x + k * width, width);
        if (t->pairs[i].is_last) t->squares[i] = dot(x, x, outputs * width);
    }
}

INLINE void find_sparse_scores(const Scoring *s, const Points *p, Tile *t) {
    const int is_scaled = p->are_played && !p->gradient;
    for (ptrdiff_t i = 0, parameters = s->outputs * s->width; i < t->count; i++) {
        const Pair pair = t->pairs[i];
        const double *x = p->points + pair.row * parameters, scale = is_scaled ? s->scales[pair.node] : 1;
        for (ptrdiff_t k = 0; k < s->outputs; k++) {
            double sum = 0;
            FOR_EACH_ENTRY(s, pair.node, pair.at, sum += value * x[k * s->width + column]);
            t->scores[i * s->outputs + k] = scale * sum;
        }
        if (pair.is_last) t->squares[i] = is_scaled ? scale * scale * s->squares[pair.node] : dot(x, x, parameters);
    }
}

INLINE void clip_slopes(const Scoring *s, Tile *t) {
    for (ptrdiff_t i = 0; i < t->count; i++) {
        const double *row = s->row_starts ? NULL : s->features + t->pairs[i].at * s->width;
        double *slopes = t->slopes + i * s->outputs, square = row ? dot(row, row, s->width) : 0;
        if (!row) FOR_EACH_ENTRY(s, t->pairs[i].node, t->pairs[i].at, square += value * value);
        const double norm = sqrt(square + UNDERFLOW_BOUND) * sqrt(dot(slopes, slopes, s->outputs) + UNDERFLOW_BOUND);
        for (ptrdiff_t k = 0; k < s->outputs; k++) /* A sample too large for arithmetic counts as 0. */
            slopes[k] = norm <= s->clip ? slopes[k] : norm < INFINITY ? slopes[k] / norm * s->clip : 0;
    }
}

/* A row's pairs follow each other, so only the first pair of a tile may go on from an earlier sum. */
INLINE void add_losses(const Scoring *s, const Points *p, const Tile *t) {
    double sum = p->losses[t->pairs[0].row];
    for (ptrdiff_t i = 0; i < t->count; i++) {
        const Pair pair = t->pairs[i];
        sum = (pair.is_first ? 0 : sum) + t->losses[i];
        if (pair.is_last) {
            const double penalty = s->l2 / 2 * t->squares[i];
            sum = p->penalises_mean ? sum / pair.batch + penalty : sum + pair.batch * penalty;
        }
        p->losses[pair.row] = sum;
    }
}

INLINE void keep_outcomes(const Scoring *s, const Points *p, const Tile *t) {
    double *qualities = s->qualities + s->index * s->nodes, sum = qualities[t->pairs[0].node];
    for (ptrdiff_t i = 0; i < t->count; i++)
        qualities[t->pairs[i].node] = sum = (t->pairs[i].is_first ? 0 : sum) + t->qualities[i];
    FOR_EACH_SCORE(t->count, s->outputs) {
        s->scores[t->pairs[i].at * s->outputs + k] = t->scores[i * s->outputs + k];
        if (!p->gradient) s->slopes[t->pairs[i].at * s->outputs + k] = t->slopes[i * s->outputs + k];
    }
}

INLINE void add_gradients(const Scoring *s, const Points *p, const Tile *t, const int is_sparse,
                          const ptrdiff_t outputs, const ptrdiff_t width) {
    for (ptrdiff_t i = 0; i < t->count; i++) {
        const Pair pair = t->pairs[i];
        const double *x = p->points + pair.row * outputs * width;
        double *gradient = p->gradient + pair.row * outputs * width;
        for (ptrdiff_t k = 0; k < outputs; k++, x += width, gradient += width) {
            const double slope = t->slopes[i * outputs + k] / pair.batch;
            if (pair.is_first) ELEMENTWISE for (ptrdiff_t j = 0; j < width; j++) gradient[j] = s->l2 * x[j];
            if (s->clip && !slope) continue; /* 0 times an infinite feature is not 0. */
            if (is_sparse) FOR_EACH_ENTRY(s, pair.node, pair.at, gradient[column] += slope * value);
            else ELEMENTWISE for (ptrdiff_t j = 0; j < width; j++) gradient[j] += slope * s->features[pair.at * width + j];
        }
    }
}

/* Leaves the tile empty. */
DISPATCHED void score_tile(const Scoring *shared, const Points *wanted, Tile *t) {
    const Scoring s = *shared; /* Copies, which stores to the results cannot alias. */
    const Points p = *wanted;
#define FIND_DENSE_SCORES(width) s.outputs == 1 ? find_dense_scores(&s, &p, t, 1, width) : find_dense_scores(&s, &p, t, s.outputs, width)
    if (s.row_starts) find_sparse_scores(&s, &p, t);
    else UNROLLED_IF_SHORT(FIND_DENSE_SCORES, s.width)
    weighted_losses(&s, t->count, t->scores, t->labels, t->losses, t->slopes, t->qualities);
    if (s.clip) clip_slopes(&s, t);
    add_losses(&s, &p, t);
    if (p.are_played) keep_outcomes(&s, &p, t);
#define ADD_DENSE_GRADIENTS(width) s.outputs == 1 ? add_gradients(&s, &p, t, 0, 1, width) : add_gradients(&s, &p, t, 0, s.outputs, width)
    if (p.gradient && s.row_starts) add_gradients(&s, &p, t, 1, s.outputs, s.width);
    else if (p.gradient) UNROLLED_IF_SHORT(ADD_DENSE_GRADIENTS, s.width)
    t->count = 0;
}

static void score_in_tiles(const Scoring *s, const Points *p) {
    const ptrdiff_t parameters = s->outputs * s->width, fitting = TILE_VALUES / (s->row_starts ? s->outputs : parameters);
    const ptrdiff_t room = fitting ? smaller(TILE, fitting) : 1;
    Tile t;
    t.count = 0;
    for (ptrdiff_t node = 0, row = 0, first, end; node < s->nodes; node++) {
        round_span(s, node, &first, &end);
        for (const ptrdiff_t next = p->starts ? p->starts[node + 1] : row + p->copies; row < next; row++) {
            if (first == end) {
                p->losses[row] = 0;
                if (p->are_played) s->qualities[s->index * s->nodes + node] = 0;
                if (p->gradient) memset(p->gradient + row * parameters, 0, parameters * sizeof(double));
            }
            for (ptrdiff_t at = first; at < end; at++) {
                t.pairs[t.count] = (Pair){node, row, at, end - first, at == first, at == end - 1};
                t.labels[t.count] = s->labels[at];
                if (++t.count == room) score_tile(s, p, &t);
            }
        }
    }
    if (t.count) score_tile(s, p, &t);
}

static void score_batches(const Scoring *s) {
    score_in_tiles(s, &(Points){s->models, .copies = 1, s->losses + s->index * s->nodes, s->gradient, .are_played = 1});
}

/* The mean loss and its gradient at `copies` rows of `points` for each node. */
static void score_points(const Scoring *s, const double *points, ptrdiff_t copies, double *losses, double *gradient) {
    score_in_tiles(s, &(Points){points, .copies = copies, losses, gradient});
    for (ptrdiff_t node = 0, first, end; node < s->nodes; node++) {
        round_span(s, node, &first, &end);
        for (ptrdiff_t copy = 0; copy < copies && first < end; copy++) losses[node * copies + copy] /= end - first;
    }
}

/* The mean loss at the rows of `points` from starts[node] to starts[node + 1]. */
static void score_own_points(const Scoring *s, const double *points, const int64_t *starts, double *losses) {
    score_in_tiles(s, &(Points){points, starts, .losses = losses, .penalises_mean = 1});
}

/* ---- For models that work out their own scores and gradients ---- */

DISPATCHED double sum_losses(const Scoring *s, double factor, double *quality) {
    double loss = 0, losses[TILE], qualities[TILE];
    for (ptrdiff_t first = 0; first < s->samples; first += TILE) {
        const ptrdiff_t count = smaller(TILE, s->samples - first), place = first * s->outputs;
        weighted_losses(s, count, s->scores + place, s->labels + first, losses, s->slopes + place, qualities);
        for (ptrdiff_t i = 0; i < count; i++) loss += losses[i], *quality += qualities[i];
    }
    for (ptrdiff_t j = 0; j < s->samples * s->outputs; j++) s->slopes[j] *= factor;
    return loss;
}
