from dog_mpi.kernels.definitions.optimizers import EPSILON, SQUARES_DECAY

cdef extern from "optimizers.h" nogil:
    ctypedef struct Directions:
        Rows out
        Rows gradient
        const int64_t *counts
        double clip
        Py_ssize_t nodes
        Py_ssize_t width

    void direct_by_momentum(Directions, Rows, double, int)
    void direct_by_adam(Directions, Rows, Rows, double *, double, double, double)


cdef Directions directions(out, gradient, counts, double clip) except *:
    cdef Py_ssize_t nodes = length(out, 0), width = length(out, 1)
    cdef Rows own = packed_rows(out, nodes, width)
    require(out is not gradient)
    return Directions(own, rows_like(own, gradient, nodes, width), integers(counts, nodes), clip, nodes, width)


def momentum_direction(out, gradient, counts, double clip, velocity, double decay, bint looks_ahead):
    cdef Directions s = directions(out, gradient, counts, clip)
    direct_by_momentum(s, rows_like(s.out, velocity, s.nodes, s.width), decay, looks_ahead)


def adam_direction(out, gradient, counts, double clip, means, squares, weights, double decay):
    cdef Directions s = directions(out, gradient, counts, clip)
    direct_by_adam(s, rows_like(s.out, means, s.nodes, s.width), rows_like(s.out, squares, s.nodes, s.width),
                   floats(weights, 2 * s.nodes), decay, SQUARES_DECAY, EPSILON)
