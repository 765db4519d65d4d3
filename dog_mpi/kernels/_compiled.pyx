# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False, auto_pickle=False, binding=False
"""The compiled twins of definitions.py. Each checks shapes once and holds its buffers, so a call costs little."""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

cdef extern from "loops.h" nogil:
    ctypedef struct Scoring:
        const double *models
        const double *features
        const double *labels
        const int64_t *counts
        double *gradient
        double *slopes
        double *losses
        double *qualities
        Py_ssize_t nodes, rounds, width, index
        double l2

    ctypedef struct Mixing:
        const double *table
        const double *weights
        const int64_t *starts
        const int32_t *slots
        Py_ssize_t nodes, width
        int prefetch

    ctypedef struct Drawing:
        double *features
        double *labels
        const int64_t *ids
        const double *centres
        const double *drifts
        Py_ssize_t nodes, count, width
        uint64_t first, seed, purpose
        double beta, deviation

    void score_logistic(const Scoring *)
    void mix_rows(const Mixing *, double *, const double *, const Scoring *, double)
    void gather_rows(double *, const double *, const int32_t *, Py_ssize_t, Py_ssize_t)
    void draw_flat(double *, const int64_t *, Py_ssize_t, Py_ssize_t, uint64_t, uint64_t, uint64_t)
    void draw_samples(const Drawing *)
    bint add_in_digits(int64_t *, const double *, Py_ssize_t, Py_ssize_t, const double *, Py_ssize_t, double)

cdef Py_ssize_t CACHE_BYTES = 1 << 22


cdef int require(bint fits) except -1:
    if not fits:
        raise ValueError("the arrays' shapes do not fit together")
    return 0


cdef class Rows:
    """The address of a (nodes, width) argument, looked up only when another array is passed than last time."""

    cdef object array
    cdef double[:, ::1] view
    cdef Py_ssize_t nodes, width

    def __init__(self, Py_ssize_t nodes, Py_ssize_t width):
        self.nodes, self.width, self.array = nodes, width, object()

    cdef inline double *of(self, array) except NULL:
        cdef double[:, ::1] view
        if array is not self.array:
            view = array
            require(view is not None and view.shape[0] == self.nodes and view.shape[1] == self.width)
            self.view, self.array = view, array
        return &self.view[0, 0]


cdef class LogisticScorer:
    cdef Scoring scoring
    cdef double[:, ::1] gradient
    cdef double[::1] slopes
    cdef object models, loaded

    def __init__(self, const double[:, ::1] models, double[:, ::1] gradient, double l2):
        require(models.shape[0] == gradient.shape[0] and models.shape[1] == gradient.shape[1])
        self.models, self.gradient, self.slopes = models, gradient, np.zeros(models.shape[0])
        self.scoring.models, self.scoring.slopes, self.scoring.l2 = &models[0, 0], &self.slopes[0], l2
        self.scoring.nodes, self.scoring.width = models.shape[0], models.shape[1]

    def load(self, const double[:, :, ::1] features, const double[:, ::1] labels, const int64_t[::1] counts,
             double[:, ::1] losses, double[:, ::1] qualities):
        cdef Scoring *s = &self.scoring
        require(features.shape[0] == labels.shape[0] == counts.shape[0] == s.nodes and features.shape[2] == s.width)
        require(features.shape[1] == labels.shape[1] == losses.shape[0] == qualities.shape[0])
        require(losses.shape[1] == qualities.shape[1] == s.nodes)
        self.loaded = features, labels, counts, losses, qualities
        s.features, s.labels, s.counts, s.rounds = &features[0, 0, 0], &labels[0, 0], &counts[0], features.shape[1]
        s.losses, s.qualities = &losses[0, 0], &qualities[0, 0]

    cdef int run(self, Py_ssize_t index, double *gradient) except -1:
        require(0 <= index < self.scoring.rounds)
        self.scoring.index, self.scoring.gradient = index, gradient
        score_logistic(&self.scoring)
        return 0

    def score(self, Py_ssize_t index):
        self.run(index, &self.gradient[0, 0])

    def score_for_mixer(self, Py_ssize_t index):
        self.run(index, NULL)


cdef inline int64_t nanoseconds() noexcept:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return <int64_t>now.tv_sec * 1_000_000_000 + now.tv_nsec


@cython.final
cdef class Stopwatch:
    cdef readonly Py_ssize_t index
    cdef readonly bint is_waiting
    cdef bint is_on
    cdef int64_t untimed, began, waited
    cdef Py_ssize_t upcoming
    cdef list steps
    cdef object record

    def laps(self, list steps not None, record):
        self.steps, self.record, self.upcoming = steps, record, 0
        return self

    def __iter__(self):
        return self

    def __next__(self):
        cdef int64_t ended
        if self.is_on:
            ended, self.is_on = nanoseconds(), False
            self.untimed = self.record(1e-9 * (ended - self.began), 1e-9 * self.waited)
        if self.upcoming >= len(self.steps):
            self.index = 0
            raise StopIteration
        self.index, self.upcoming = self.upcoming, self.upcoming + 1
        if self.untimed:
            self.untimed -= 1
        else:
            self.is_on, self.waited, self.began = True, 0, nanoseconds()
        return self.steps[self.index]

    cpdef wait_for(self, call):
        cdef int64_t began = nanoseconds() if self.is_on else 0
        self.is_waiting = True
        call()
        self.is_waiting = False
        if self.is_on:
            self.waited += nanoseconds() - began


cdef class Mixer:
    cdef Mixing mixing
    cdef Stopwatch stopwatch
    cdef object held, start, wait
    cdef double[:, ::1] table, outbox
    cdef const int32_t[::1] sent
    cdef Rows values, out, gradient

    def __init__(self, double[:, ::1] table, const int64_t[::1] starts, const int32_t[::1] slots,
                 const double[::1] weights, double[:, ::1] outbox, const int32_t[::1] sent):
        cdef Py_ssize_t nodes = starts.shape[0] - 1, width = table.shape[1]
        require(0 < nodes <= table.shape[0] and starts[nodes] == slots.shape[0] == weights.shape[0])
        require(outbox.shape[0] == sent.shape[0] and outbox.shape[1] == width)
        self.held, self.table, self.outbox, self.sent = (starts, slots, weights), table, outbox, sent
        self.mixing = Mixing(&table[0, 0], &weights[0], &starts[0], &slots[0], nodes, width,
                             nodes > 1 and table.shape[0] * width * 8 > CACHE_BYTES)
        self.values, self.out, self.gradient = Rows(nodes, width), Rows(nodes, width), Rows(nodes, width)

    def connect(self, Stopwatch stopwatch not None, start, wait):
        self.stopwatch, self.start, self.wait = stopwatch, start, wait

    def send(self, values):
        cdef const double *rows = self.values.of(values)
        if rows != self.mixing.table:
            memcpy(&self.table[0, 0], rows, self.mixing.nodes * self.mixing.width * sizeof(double))
        if self.sent.shape[0]:
            gather_rows(&self.outbox[0, 0], rows, &self.sent[0], self.sent.shape[0], self.mixing.width)
        if self.stopwatch is not None:
            self.stopwatch.wait_for(self.start)
        return values

    def mix(self, out, gradient=None, double step=0):
        cdef const Scoring *scored
        if self.stopwatch is not None:
            self.stopwatch.wait_for(self.wait)
        if type(gradient) is LogisticScorer:
            scored = &(<LogisticScorer>gradient).scoring
            require(scored.nodes == self.mixing.nodes and scored.width == self.mixing.width)
            require(scored.index < scored.rounds)
            mix_rows(&self.mixing, self.out.of(out), NULL, scored, step)
        else:
            mix_rows(&self.mixing, self.out.of(out), NULL if gradient is None else self.gradient.of(gradient), NULL, step)


def draw_uniform(double[:, ::1] out, const int64_t[::1] nodes, uint64_t time, uint64_t seed, uint64_t purpose):
    require(out.shape[0] == nodes.shape[0] and out.shape[1] % 4 == 0)
    draw_flat(&out[0, 0], &nodes[0], out.shape[0], out.shape[1] // 4, time, seed, purpose)


def draw_synthetic(double[:, :, ::1] features, double[:, ::1] labels, const int64_t[::1] nodes,
                   const double[::1] centres, const double[::1] drifts, uint64_t first, uint64_t seed,
                   uint64_t purpose, double beta, double deviation):
    require(features.shape[0] == labels.shape[0] == nodes.shape[0] == centres.shape[0])
    require(features.shape[1] == labels.shape[1] == drifts.shape[0])
    cdef Drawing drawing = Drawing(&features[0, 0, 0], &labels[0, 0], &nodes[0], &centres[0], &drifts[0],
                                   features.shape[0], features.shape[1], features.shape[2],
                                   first, seed, purpose, beta, deviation)
    draw_samples(&drawing)


def add_digits(int64_t[:, ::1] totals, const double[:, ::1] terms, const double[::1] units, double limit):
    require(totals.shape[0] == units.shape[0] and totals.shape[1] == terms.shape[1])
    return add_in_digits(&totals[0, 0], &terms[0, 0], terms.shape[0], terms.shape[1], &units[0], units.shape[0], limit)
