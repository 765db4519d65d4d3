cdef extern from "rules.h" nogil:
    enum:
        LANES

    void add_weighted_differences(const Mixing *, const double *, double *, double)
    void add_trimmed(const Mixing *, const double *, double *, double *, Py_ssize_t, double)
    void drop_rows(const Mixing *, const double *, double *, double *, Py_ssize_t)
    void make_points(const Mixing *, const double *, double *, double *, double, const double *)
    void add_limited(const Mixing *, const double *, double *, double *, const double *, double, double)


cdef inline Mixing mixing_heard(heard) except *:
    return mixing_of(heard.table, heard.starts, heard.slots, heard.weights)


cdef inline double *node_rows(array, const Mixing *m) except NULL:
    return floats(array, m.nodes * m.width)


cdef inline double *edge_rows(array, const Mixing *m) except NULL:
    return floats(array, m.starts[m.nodes] * m.width)


cdef inline double *edge_values(array, const Mixing *m) except NULL:
    return floats(array, m.starts[m.nodes])


cdef Py_ssize_t most_edges(const Mixing *m) noexcept:
    cdef Py_ssize_t most = 0, node
    for node in range(m.nodes):
        most = max(most, m.starts[node + 1] - m.starts[node])
    return most


def add_differences(out, heard, double factor):
    cdef Mixing m = mixing_heard(heard)
    add_weighted_differences(&m, node_rows(heard.own, &m), node_rows(out, &m), factor)


def add_trimmed_means(out, heard, Py_ssize_t dropped, double factor):
    cdef Mixing m = mixing_heard(heard)
    cdef Py_ssize_t most = most_edges(&m)
    require(dropped >= 0)
    scratch = np.zeros(most * LANES)
    add_trimmed(&m, node_rows(heard.own, &m), node_rows(out, &m), floats(scratch, most * LANES), dropped, factor)


def drop_farthest(weights, heard, Py_ssize_t dropped):
    cdef Mixing m = mixing_heard(heard)
    cdef Py_ssize_t most = most_edges(&m)
    require(dropped >= 0 and weights is not heard.weights)
    scratch = np.empty(most)
    drop_rows(&m, node_rows(heard.own, &m), edge_values(weights, &m), floats(scratch, most), dropped)


def move_towards(points, distances, heard, double share, radii):
    cdef Mixing m = mixing_heard(heard)
    make_points(&m, node_rows(heard.own, &m), edge_rows(points, &m), edge_values(distances, &m), share, floats(radii, m.nodes))


def add_limited_differences(out, sums, heard, limits, double memory, double factor):
    cdef Mixing m = mixing_heard(heard)
    add_limited(&m, node_rows(heard.own, &m), node_rows(out, &m), edge_rows(sums, &m), edge_values(limits, &m), memory, factor)
