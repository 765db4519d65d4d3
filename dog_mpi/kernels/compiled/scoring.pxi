cdef extern from "scoring.h" nogil:
    enum:
        LOGISTIC, SQUARED, SOFTMAX, MAX_OUTPUTS

    ctypedef struct Scoring:
        int loss
        Py_ssize_t nodes, outputs, width, batch
        double l2, clip, weight
        const double *class_weights
        double *models
        double *scales
        double *squares
        Py_ssize_t samples, rounds, index
        const double *features
        const double *labels
        const int64_t *counts
        const int64_t *bounds
        const int64_t *row_starts
        const void *columns
        bint has_long_columns, has_intercept
        double *gradient
        double *slopes
        double *losses
        double *qualities
        double *scores

    void score_single_samples(const Scoring *)
    void score_lone_sample(const Scoring *)
    void score_batches(const Scoring *)
    void score_points(const Scoring *, const double *, Py_ssize_t, double *, double *)
    void score_own_points(const Scoring *, const double *, const int64_t *, double *)
    double sum_losses(const Scoring *, double, double *)

cdef extern from "stepping.h" nogil:
    void apply_scale(const Scoring *, Py_ssize_t)

cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyArray_ArrFuncs:
        void (*dotfunc)(void *, cnp.npy_intp, void *, cnp.npy_intp, void *, cnp.npy_intp, void *) noexcept

    PyArray_ArrFuncs *PyDataType_GetArrFuncs(cnp.dtype)

cdef PyArray_ArrFuncs *NUMPY_LOOPS = PyDataType_GetArrFuncs(np.dtype(float))
cdef dict LOSS_NUMBERS = {"logistic": LOGISTIC, "squared": SQUARED, "softmax": SOFTMAX}


def score_losses(slopes, double factor, scores, labels, loss, kernel, weights):
    cdef Scoring s
    cdef double quality = 0
    s.loss, s.samples, s.outputs, s.weight = LOSS_NUMBERS[kernel], length(scores, 0), length(scores, 1), 1
    require(s.outputs > 0)
    s.class_weights = NULL if weights is None else floats(weights, max(s.outputs, 2))
    s.scores, s.slopes = floats(scores, s.samples * s.outputs), floats(slopes, s.samples * s.outputs)
    s.labels = floats(labels, s.samples)
    cdef double total = sum_losses(&s, factor, &quality)
    return total, quality


def inner_product(first, second):
    cdef Py_ssize_t count = length(first, 0)
    cdef double product
    NUMPY_LOOPS.dotfunc(floats(first, count), 8, floats(second, count), 8, &product, count, NULL)
    return product


@cython.final
cdef class FactoredGradient:
    cdef Scoring scoring
    cdef object held, loaded  # The arrays that `scoring` points into.

    cdef inline bint has_shape(self, Py_ssize_t rows, Py_ssize_t width) noexcept:
        return rows == self.scoring.nodes and width == self.scoring.outputs * self.scoring.width


@cython.final
cdef class Scorer:
    cdef Scoring *s
    cdef readonly FactoredGradient factored
    cdef readonly object gradient, scales, squares
    cdef readonly bint can_factor
    cdef public Py_ssize_t scored_index
    cdef double *gradient_rows
    cdef object node_slopes
    cdef bint has_single_samples

    steps_sparsely = True

    def __init__(self, models, loss, double l2, Py_ssize_t outputs, Py_ssize_t batch, clip, kernel, weights):
        cdef Py_ssize_t nodes = length(models, 0), parameters = length(models, 1)
        require(0 < outputs <= MAX_OUTPUTS and parameters % outputs == 0)
        self.factored, self.scored_index = FactoredGradient(), -1
        cdef Scoring *s = &self.factored.scoring
        self.s, self.gradient, self.node_slopes = s, np.zeros((nodes, parameters)), np.zeros(nodes)
        self.scales, self.squares = np.ones(nodes), np.zeros(nodes)
        self.factored.held = models, self.scales, self.squares, self.node_slopes, weights
        s.loss = LOSS_NUMBERS[kernel]
        s.nodes, s.outputs, s.width, s.batch = nodes, outputs, parameters // outputs, batch
        s.l2, s.clip, s.class_weights = l2, clip or 0, NULL if weights is None else floats(weights, max(outputs, 2))
        s.models, self.gradient_rows = floats(models, nodes * parameters), floats(self.gradient, nodes * parameters)
        s.scales, s.squares, s.weight = floats(self.scales, nodes), floats(self.squares, nodes), 1

    def weigh(self, double weight):
        self.s.weight = weight

    def load(self, loaded, losses, qualities, scores):
        cdef Scoring *s = self.s
        cdef Py_ssize_t samples = length(loaded.labels, 1), rounds = length(losses, 0)
        cdef Py_ssize_t size = length(loaded.labels, 0) * samples
        cdef Py_ssize_t entries
        features, labels, counts, bounds, slopes = loaded.features, loaded.labels, loaded.counts, loaded.bounds, None
        s.rounds = 0  # Nothing can be scored if a check fails.
        if length(labels, 0) != s.nodes:  # They are packed, so no node has a row, and the bounds count through all.
            require(bounds is not None)
            samples, bounds = padded_length(labels, counts), bounds + (counts.cumsum() - counts)[:, None]
        s.samples, s.labels, s.counts = samples, floats(labels, size), integers(counts, s.nodes)
        s.bounds = NULL if bounds is None else integers(bounds, s.nodes * (rounds + 1))
        s.losses, s.qualities = floats(losses, rounds * s.nodes), floats(qualities, rounds * s.nodes)
        s.scores = floats(scores, size * s.outputs)
        if cnp.PyArray_Check(features):
            s.features, s.row_starts, s.slopes = floats(features, size * s.width), NULL, floats(self.node_slopes, s.nodes)
            self.can_factor = self.has_single_samples = (
                s.batch == s.outputs == 1 and samples >= rounds and not (s.bounds or s.class_weights or s.clip)
            )
        else:
            entries, slopes = len(features.values), np.zeros_like(scores)
            s.features, s.row_starts = floats(features.values, entries), integers(features.starts, size + s.nodes)
            s.has_long_columns, s.has_intercept = is_packed(features.columns, cnp.NPY_INT64), features.intercept
            s.columns = address(features.columns, cnp.NPY_INT64 if s.has_long_columns else cnp.NPY_INT32, entries)
            s.slopes = floats(slopes, size * s.outputs)
            self.can_factor, self.has_single_samples = True, False
        self.factored.loaded = features, labels, counts, bounds, losses, qualities, scores, slopes
        s.rounds = rounds

    cdef int run(self, Py_ssize_t index, double *gradient) except -1:
        require(0 <= index < self.s.rounds)
        self.s.index, self.s.gradient, self.scored_index = index, gradient, index
        if self.has_single_samples and self.s.nodes == 1:
            score_lone_sample(self.s)
        elif self.has_single_samples:
            score_single_samples(self.s)
        else:
            score_batches(self.s)
        return 0

    def score(self, Py_ssize_t index):
        self.run(index, self.gradient_rows)

    def score_factored(self, Py_ssize_t index):
        require(self.can_factor)
        self.run(index, NULL)

    def evaluate(self, Py_ssize_t index, points, losses, gradient):
        cdef Py_ssize_t parameters = self.s.outputs * self.s.width, copies = length(points, 1) if length(points, 2) > 0 else 1
        cdef Py_ssize_t rows = copies * self.s.nodes
        require(0 <= index < self.s.rounds and length(points, 0) == self.s.nodes and points is not gradient)
        self.s.index = index
        score_points(self.s, floats(points, rows * parameters), copies, floats(losses, rows),
                     floats(gradient, rows * parameters))

    def losses_at(self, Py_ssize_t index, points, starts):
        cdef const int64_t *firsts = integers(starts, self.s.nodes + 1)
        cdef Py_ssize_t rows = firsts[self.s.nodes]
        require(0 <= index < self.s.rounds)
        self.s.index, losses = index, np.empty(rows)
        score_own_points(self.s, floats(points, rows * self.s.outputs * self.s.width), firsts, floats(losses, rows))
        return losses

    def apply_scales(self):
        for node in range(self.s.nodes):
            apply_scale(self.s, node)
