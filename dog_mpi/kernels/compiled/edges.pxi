cdef extern from "edges.h" nogil:
    void sum_edge_rows(Rows, Rows, const int64_t *, const double *, Py_ssize_t, Py_ssize_t)
    void multiply_edge_rows(Rows, Rows, Rows, const int64_t *, Py_ssize_t, Py_ssize_t, Py_ssize_t, int, double *)
    void add_edge_products(Rows, Rows, Rows, const int64_t *, Py_ssize_t, Py_ssize_t, Py_ssize_t, double *)


cdef const int64_t *edge_starts(starts, Py_ssize_t nodes, Py_ssize_t edges) except NULL:
    cdef const int64_t *places = integers(starts, nodes + 1)
    cdef Py_ssize_t node
    require(places[0] == 0 and places[nodes] == edges)
    for node in range(nodes):
        require(places[node] <= places[node + 1])
    return places


def sum_over_edges(out, rows, starts, weights=None):
    cdef Py_ssize_t nodes = length(out, 0), edges = length(rows, 0), width = length(out, 1)
    sum_edge_rows(rows_of(out, nodes, width), rows_of(rows, edges, width), edge_starts(starts, nodes, edges),
                  NULL if weights is None else floats(weights, edges), nodes, width)


def multiply_by_edges(out, matrices, vectors, starts, bint transposed=False):
    cdef Py_ssize_t nodes = length(matrices, 0), edges = length(out, 0), given = length(vectors, 1), made = length(out, 1)
    cdef Py_ssize_t height = given if transposed else made, width = made if transposed else given
    cdef Rows own = rows_of(matrices, nodes, height * width)
    wide, vectors, room = widened(out), widened(vectors), np.empty(width)
    multiply_edge_rows(rows_of(wide, edges, made), own, rows_of(vectors, edges, given), edge_starts(starts, nodes, edges),
                       nodes, height, width, transposed, floats(room, width))
    write_back(out, wide)


def add_outer_products(matrices, lefts, rights, starts):
    cdef Py_ssize_t nodes = length(matrices, 0), edges = length(lefts, 0)
    cdef Py_ssize_t height = length(lefts, 1), width = length(rights, 1)
    cdef Rows own = rows_of(matrices, nodes, height * width)
    lefts, rights, room = widened(lefts), widened(rights), np.empty(width)
    add_edge_products(own, rows_of(lefts, edges, height), rows_of(rights, edges, width), edge_starts(starts, nodes, edges),
                      nodes, height, width, floats(room, width))
