from dog_mpi.kernels.definitions.counting import SCORE_BINS

cdef extern from "counting.h" nogil:
    bint add_in_digits(int64_t *, const double *, Py_ssize_t, Py_ssize_t, const double *, Py_ssize_t, double)
    void add_class_counts(int64_t *, Py_ssize_t, const double *, const double *, const int64_t *, Py_ssize_t,
                          Py_ssize_t, Py_ssize_t)
    void add_score_bins(uint32_t *, Py_ssize_t, double *, Py_ssize_t, int64_t *, const double *, const double *,
                        const int64_t *, Py_ssize_t, Py_ssize_t)


def add_digits(int64_t[:, ::1] totals, const double[:, ::1] terms, const double[::1] units, double limit):
    require(totals.shape[0] == units.shape[0] and totals.shape[1] == terms.shape[1])
    return add_in_digits(&totals[0, 0], &terms[0, 0], terms.shape[0], terms.shape[1], &units[0], units.shape[0], limit)


cdef Py_ssize_t padded_length(labels, counts) except -1:
    """The samples in each node's row, or 0 if they are packed."""
    if length(labels, 0) == length(counts, 0):
        return length(labels, 1)
    require(length(labels, 0) == 1 and counts.sum() <= length(labels, 1))
    return 0


def count_classes(table, labels, scores, counts):
    cdef Py_ssize_t nodes = length(counts, 0), size = length(labels, 0) * length(labels, 1), outputs = length(scores, 2)
    cdef Py_ssize_t classes = max(outputs, 2)
    add_class_counts(integers(table, nodes * 3 * classes), classes, floats(labels, size), floats(scores, size * outputs),
                     integers(counts, nodes), nodes, padded_length(labels, counts), outputs)


def count_scores(bins, earliest, seen, labels, scores, counts):
    cdef Py_ssize_t nodes = length(counts, 0), size = length(labels, 0) * length(labels, 1), room = length(earliest, 2)
    add_score_bins(<uint32_t *>address(bins, cnp.NPY_UINT32, 2 * nodes * SCORE_BINS), SCORE_BINS,
                   floats(earliest, 2 * nodes * room), room, integers(seen, 2 * nodes), floats(labels, size),
                   floats(scores, size), integers(counts, nodes), nodes, padded_length(labels, counts))
