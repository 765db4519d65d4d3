cdef extern from "rules.h" nogil:
    enum:
        LANES

    ctypedef struct Sums:
        Rows rows
        const double *limits
        double memory

    void add_weighted_differences(const Mixing *, const double *, double *, double, bint)
    void add_any_differences(const Mixing *, Rows, Rows, double, bint)
    void add_trimmed(const Mixing *, Rows, Rows, double *, Py_ssize_t, double)
    void drop_rows(const Mixing *, Rows, double *, double *, Py_ssize_t)
    void make_points(const Mixing *, Rows, Rows, double *, double, const double *)
    void add_limited(const Mixing *, Rows, Rows, const Sums *, Py_ssize_t, double *, double)


cdef inline Mixing mixing_heard(heard) except *:
    return mixing_of(heard.table, heard.starts, heard.slots, heard.weights)


cdef inline Rows node_rows(array, const Mixing *m) except *:
    return rows_like(m.table, array, m.nodes, m.width)


cdef inline Rows out_rows(array, const Mixing *m) except *:
    """Unlike the other rows, they need not have the table's type."""
    return packed_rows(array, m.nodes, m.width)


cdef inline Rows edge_rows(array, const Mixing *m) except *:
    return rows_like(m.table, array, m.starts[m.nodes], m.width)


cdef inline double *edge_values(array, const Mixing *m) except NULL:
    return floats(array, m.starts[m.nodes])


cdef Py_ssize_t most_edges(const Mixing *m) noexcept:
    cdef Py_ssize_t most = 0, node
    for node in range(m.nodes):
        most = max(most, m.starts[node + 1] - m.starts[node])
    return most


def add_differences(out, heard, double factor, bint is_squared=False):
    cdef Mixing m = mixing_heard(heard)
    cdef Rows own = node_rows(heard.own, &m), sums = out_rows(out, &m)
    if own.is_single or sums.is_single:
        add_any_differences(&m, own, sums, factor, is_squared)
    else:
        add_weighted_differences(&m, <double *>own.data, <double *>sums.data, factor, is_squared)


def add_trimmed_means(out, heard, Py_ssize_t dropped, double factor):
    cdef Mixing m = mixing_heard(heard)
    cdef Py_ssize_t most = most_edges(&m)
    require(dropped >= 0)
    scratch = np.zeros(most * LANES)
    add_trimmed(&m, node_rows(heard.own, &m), out_rows(out, &m), floats(scratch, most * LANES), dropped, factor)


def drop_farthest(weights, heard, Py_ssize_t dropped):
    cdef Mixing m = mixing_heard(heard)
    cdef Py_ssize_t most = most_edges(&m)
    require(dropped >= 0 and weights is not heard.weights)
    scratch = np.empty(most)
    drop_rows(&m, node_rows(heard.own, &m), edge_values(weights, &m), floats(scratch, most), dropped)


def move_towards(points, distances, heard, double share, radii):
    cdef Mixing m = mixing_heard(heard)
    make_points(&m, node_rows(heard.own, &m), edge_rows(points, &m), edge_values(distances, &m), share, floats(radii, m.nodes))


def add_limited_differences(out, all_sums, heard, double factor):
    cdef Mixing m = mixing_heard(heard)
    cdef Sums sums[2]
    require(len(all_sums) <= 2)
    for at, (rows, limits, memory) in enumerate(all_sums):
        sums[at].rows, sums[at].limits, sums[at].memory = edge_rows(rows, &m), edge_values(limits, &m), memory
    moves = np.empty(m.width)
    add_limited(&m, node_rows(heard.own, &m), out_rows(out, &m), sums, len(all_sums), floats(moves, m.width), factor)
