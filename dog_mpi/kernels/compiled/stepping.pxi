cdef extern from "stepping.h" nogil:
    enum:
        MAX_TERMS

    ctypedef struct Rows:
        double *data
        Py_ssize_t stride

    void combine_rows(Rows, const double *, const Rows *, int, Py_ssize_t, Py_ssize_t)
    void descend_by_factors(const Scoring *, Rows, double)
    void descend_sparsely(const Scoring *, double)
    void square_rows(double *, Rows, Py_ssize_t, Py_ssize_t)
    void step_adaptively(double *, const double *, double *, const double *, const double *, Py_ssize_t, Py_ssize_t,
                         Py_ssize_t)
    void hedge_rows(double *, double *, const double *, double, const double *, double, Py_ssize_t, Py_ssize_t, double *)
    void average_points(double *, const double *, const double *, Py_ssize_t, Py_ssize_t, Py_ssize_t)
    void reweight_rows(double *, const double *, Py_ssize_t, Py_ssize_t, double)
    void project_rows_on_ball(double *, Py_ssize_t, Py_ssize_t, double)
    void project_rows_on_simplex(double *, Py_ssize_t, Py_ssize_t)


cdef inline Rows rows_of(array, Py_ssize_t rows, Py_ssize_t width) except *:
    """The rows may lie apart, as in a slice of some columns."""
    require(has_shape(array, rows, width))
    cdef cnp.ndarray checked = <cnp.ndarray>array
    if cnp.PyArray_TYPE(checked) != cnp.NPY_FLOAT64 or (width > 1 and cnp.PyArray_STRIDE(checked, 1) != 8):
        raise ValueError("expected float64 rows whose entries lie side by side")
    return Rows(<double *>cnp.PyArray_DATA(checked), cnp.PyArray_STRIDE(checked, 0) // 8)


def combine(out, *terms):
    cdef Py_ssize_t rows = length(out, 0), width = length(out, 1), count = len(terms) // 2, k
    cdef double factors[MAX_TERMS]
    cdef Rows arrays[MAX_TERMS]
    if len(terms) % 2 or not 0 < count <= MAX_TERMS:
        raise ValueError(f"expected from 1 to {MAX_TERMS} pairs of a number and an array")
    for k in range(count):
        factors[k], arrays[k] = terms[2 * k], rows_of(terms[2 * k + 1], rows, width)
    combine_rows(rows_of(out, rows, width), factors, arrays, count, rows, width)


cdef void add_multiple(Rows out, Rows first, double factor, Rows second, Py_ssize_t rows, Py_ssize_t width) noexcept:
    cdef double[2] factors = [1, factor]
    cdef Rows[2] terms = [first, second]
    combine_rows(out, factors, terms, 2, rows, width)


cpdef descend(values, gradient, double step):
    cdef Py_ssize_t rows = length(values, 0), width = length(values, 1)
    cdef Rows own = rows_of(values, rows, width)
    cdef const Scoring *s
    if type(gradient) is not FactoredGradient:
        add_multiple(own, own, -step, rows_of(gradient, rows, width), rows, width)
        return
    s = &(<FactoredGradient>gradient).scoring
    require((<FactoredGradient>gradient).has_shape(rows, width) and s.index < s.rounds)
    if not s.row_starts:
        descend_by_factors(s, own, step)
    elif own.data == s.models:
        descend_sparsely(s, step)
    else:
        raise ValueError("a factored gradient of sparse rows can only step the models themselves")


def project_on_ball(values, double radius):
    cdef Py_ssize_t rows = length(values, 0), width = length(values, 1)
    project_rows_on_ball(floats(values, rows * width), rows, width, radius)


def project_on_simplex(values):
    cdef Py_ssize_t rows = length(values, 0), width = length(values, 1)
    project_rows_on_simplex(floats(values, rows * width), rows, width)


def squared_norms(values):
    cdef cnp.npy_intp rows = length(values, 0), width = length(values, 1)
    cdef Rows x = rows_of(values, rows, width)
    out = cnp.PyArray_EMPTY(1, &rows, cnp.NPY_FLOAT64, 0)
    square_rows(floats(out, rows), x, rows, width)
    return out


def reweight(shares, losses, double rate):
    cdef Py_ssize_t rows = length(shares, 0), width = length(shares, 1)
    require(shares is not losses)
    reweight_rows(floats(shares, rows * width), floats(losses, rows * width), rows, width, rate)


def adagrad_step(points, gradients, squares, units, scales):
    cdef Py_ssize_t nodes = length(points, 0), copies = length(points, 1), width = length(points, 2)
    step_adaptively(floats(points, nodes * copies * width), floats(gradients, nodes * copies * width),
                    floats(squares, nodes * copies), floats(units, nodes), floats(scales, copies), nodes, copies, width)


def adahedge(weights, gaps, losses, double memory, first, double share):
    cdef cnp.npy_intp nodes = length(weights, 0), count = length(weights, 1), room = 2 * count
    require(count > 0)
    work = cnp.PyArray_EMPTY(1, &room, cnp.NPY_FLOAT64, 0)
    hedge_rows(floats(weights, nodes * count), floats(gaps, nodes), floats(losses, nodes * count), memory,
               floats(first, count), share, nodes, count, floats(work, room))


def weighted_mean(out, weights, points):
    cdef Py_ssize_t nodes = length(points, 0), copies = length(points, 1), width = length(points, 2)
    average_points(floats(out, nodes * width), floats(weights, nodes * copies), floats(points, nodes * copies * width),
                   nodes, copies, width)
