from dog_mpi.kernels.definitions.stepping import DOUBLE_SLACK, SINGLE_SLACK, TAKEN, TakenStep

cdef extern from "stepping.h" nogil:
    enum:
        FEW_TERMS

    void combine_rows(Rows, const double *, const Rows *, int, Py_ssize_t, Py_ssize_t)
    void take_step_back(Rows, Rows, Py_ssize_t)
    void descend_by_factors(const Scoring *, Rows, double)
    void descend_sparsely(const Scoring *, double)
    void square_rows(double *, Rows, Py_ssize_t, Py_ssize_t)
    void step_adaptively(double *, const double *, double *, const double *, const double *, Py_ssize_t, Py_ssize_t,
                         Py_ssize_t)
    void hedge_rows(double *, double *, const double *, double, const double *, double, Py_ssize_t, Py_ssize_t, double *)
    void average_points(double *, const double *, const double *, Py_ssize_t, Py_ssize_t, Py_ssize_t)
    void reweight_rows(double *, const double *, Py_ssize_t, Py_ssize_t, double)
    void project_rows_on_ball(Rows, Py_ssize_t, Py_ssize_t, double)
    void project_rows_on_simplex(double *, Py_ssize_t, Py_ssize_t, double)

cdef object taken = TAKEN  # Quicker to reach than a name of the module.


def combine(out, *terms):
    cdef Py_ssize_t rows = length(out, 0), width = length(out, 1), count = len(terms) // 2, k
    cdef double few_factors[FEW_TERMS]
    cdef Rows few_arrays[FEW_TERMS]
    cdef double *factors = few_factors
    cdef Rows *arrays = few_arrays
    if len(terms) % 2 or not count:
        raise ValueError("expected pairs of a number and an array")
    if count > FEW_TERMS:
        room = np.empty(count * (sizeof(double) + sizeof(Rows)), dtype=np.uint8)
        factors = <double *>cnp.PyArray_DATA(room)
        arrays = <Rows *>(factors + count)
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
    if gradient is taken:
        return
    if type(gradient) is not FactoredGradient:
        add_multiple(own, own, -step, rows_of(gradient, rows, width), rows, width)
        return
    s = &(<FactoredGradient>gradient).scoring
    require((<FactoredGradient>gradient).has_shape(rows, width) and s.index < s.rounds and not own.is_single)
    if not s.row_starts:
        descend_by_factors(s, own, step)
    elif own.data == <void *>s.models:
        descend_sparsely(s, step)
    else:
        raise ValueError("a factored gradient of sparse rows can only step the models themselves")


cpdef step_from(out, values, gradient, double step):
    cdef Py_ssize_t rows = length(out, 0), width = length(out, 1)
    cdef Rows target = rows_of(out, rows, width), source = rows_of(values, rows, width)
    cdef double one = 1
    if gradient is taken:
        return
    if type(gradient) is FactoredGradient:
        # The step is not taken in `out`, which the gradient may still read.
        values = values if out is values else values.copy()
        descend(values, gradient, step)
        source = rows_of(values, rows, width)
    elif gradient is not None:
        add_multiple(target, source, -step, rows_of(gradient, rows, width), rows, width)
        return
    if out is not values:
        combine_rows(target, &one, &source, 1, rows, width)


def take_back(models, before):
    cdef Py_ssize_t rows = length(models, 0), width = length(models, 1)
    cdef Rows x = packed_rows(models, rows, width)
    take_step_back(x, rows_like(x, before, rows, width), rows * width)


def project_on_ball(values, double radius):
    cdef Py_ssize_t rows = length(values, 0), width = length(values, 1)
    project_rows_on_ball(packed_rows(values, rows, width), rows, width, radius)


def project_on_simplex(values):
    cdef Py_ssize_t rows = length(values, 0), width = length(values, 1)
    wide = widened(values)
    project_rows_on_simplex(floats(wide, rows * width), rows, width, DOUBLE_SLACK if wide is values else SINGLE_SLACK)
    write_back(values, wide)


def squared_norms(values):
    cdef cnp.npy_intp rows = length(values, 0), width = length(values, 1)
    cdef Rows x = rows_of(values, rows, width)
    out = cnp.PyArray_EMPTY(1, &rows, cnp.NPY_FLOAT64, 0)
    square_rows(floats(out, rows), x, rows, width)
    return out


def reweight(shares, losses, double rate):
    cdef Py_ssize_t rows = length(shares, 0), width = length(shares, 1)
    require(shares is not losses)
    wide, losses = widened(shares), widened(losses)
    reweight_rows(floats(wide, rows * width), floats(losses, rows * width), rows, width, rate)
    write_back(shares, wide)


def adagrad_step(points, gradients, squares, units, scales):
    cdef Py_ssize_t nodes = length(points, 0), copies = length(points, 1), width = length(points, 2)
    wide, gradients = widened(points), widened(gradients)
    step_adaptively(floats(wide, nodes * copies * width), floats(gradients, nodes * copies * width),
                    floats(squares, nodes * copies), floats(units, nodes), floats(scales, copies), nodes, copies, width)
    write_back(points, wide)


def adahedge(weights, gaps, losses, double memory, first, double share):
    cdef cnp.npy_intp nodes = length(weights, 0), count = length(weights, 1), room = 2 * count
    require(count > 0)
    work = cnp.PyArray_EMPTY(1, &room, cnp.NPY_FLOAT64, 0)
    hedge_rows(floats(weights, nodes * count), floats(gaps, nodes), floats(losses, nodes * count), memory,
               floats(first, count), share, nodes, count, floats(work, room))


def weighted_mean(out, weights, points):
    cdef Py_ssize_t nodes = length(points, 0), copies = length(points, 1), width = length(points, 2)
    wide, points = np.empty(out.shape) if is_single(out) else out, widened(points)
    average_points(floats(wide, nodes * width), floats(weights, nodes * copies), floats(points, nodes * copies * width),
                   nodes, copies, width)
    write_back(out, wide)
