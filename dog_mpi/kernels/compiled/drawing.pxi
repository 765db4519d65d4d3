cdef extern from "drawing.h" nogil:
    ctypedef struct Drawing:
        double *features
        double *labels
        const int64_t *ids
        const double *centres
        const double *drifts
        Py_ssize_t nodes, count, width
        uint64_t first, seed, purpose
        double beta, deviation

    void draw_flat(double *, const int64_t *, Py_ssize_t, Py_ssize_t, uint64_t, uint64_t, uint64_t)
    void draw_for_pairs(double *, const int64_t *, const int64_t *, Py_ssize_t, uint64_t, uint64_t, uint64_t, bint)
    void draw_samples(const Drawing *)


def draw_uniform(out, nodes, uint64_t time, uint64_t seed, uint64_t purpose):
    cdef Py_ssize_t rows = length(out, 0), slots = length(out, 1) // 4
    draw_flat(floats(out, 4 * rows * slots), integers(nodes, rows), rows, slots, time, seed, purpose)


def draw_pairs(firsts, seconds, uint64_t time, uint64_t seed, uint64_t purpose, bint unordered=False):
    cdef Py_ssize_t count = len(firsts)
    out = np.empty(count)
    draw_for_pairs(floats(out, count), integers(firsts, count), integers(seconds, count), count, time, seed, purpose,
                   unordered)
    return out


def draw_synthetic(double[:, :, ::1] features, double[:, ::1] labels, const int64_t[::1] nodes,
                   const double[::1] centres, const double[::1] drifts, uint64_t first, uint64_t seed,
                   uint64_t purpose, double beta, double deviation):
    require(features.shape[0] == labels.shape[0] == nodes.shape[0] == centres.shape[0])
    require(features.shape[1] == labels.shape[1] == drifts.shape[0])
    cdef Drawing drawing = Drawing(&features[0, 0, 0], &labels[0, 0], &nodes[0], &centres[0], &drifts[0],
                                   features.shape[0], features.shape[1], features.shape[2],
                                   first, seed, purpose, beta, deviation)
    draw_samples(&drawing)
