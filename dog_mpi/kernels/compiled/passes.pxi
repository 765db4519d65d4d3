from libc.string cimport memcmp

from dog_mpi.kernels.definitions.passes import ALIGNMENT

cdef extern from "passes.h" nogil:
    void narrow(float *, const double *, Py_ssize_t)
    double penalise(Rows, Rows, Rows, Py_ssize_t, Py_ssize_t, Py_ssize_t, double, double)

cdef size_t alignment = ALIGNMENT


cdef inline cnp.ndarray packed(values, int kind):
    """The array itself, if it is in C's order and of that type."""
    if is_packed(values, kind):
        return values
    return cnp.PyArray_FROM_OTF(values, kind, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST)


def aligned_copy(values, cnp.dtype row_type not None):
    cdef cnp.ndarray source = packed(values, cnp.NPY_FLOAT64)
    cdef int kind = row_type.type_num
    require(kind == cnp.NPY_FLOAT32 or kind == cnp.NPY_FLOAT64)
    cdef cnp.npy_intp count = cnp.PyArray_SIZE(source), size = count * (4 if kind == cnp.NPY_FLOAT32 else 8) + alignment
    cdef cnp.ndarray room = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
    cdef char *start = <char *>cnp.PyArray_DATA(room)
    start += -<size_t>start % alignment
    if kind == cnp.NPY_FLOAT32:
        narrow(<float *>start, <double *>cnp.PyArray_DATA(source), count)
    else:
        memcpy(start, cnp.PyArray_DATA(source), 8 * count)
    cdef cnp.ndarray copy = cnp.PyArray_SimpleNewFromData(source.ndim, cnp.PyArray_DIMS(source), kind, start)
    cnp.set_array_base(copy, room)
    return copy


def are_same(first, second):
    cdef Py_ssize_t count = length(first, 0)
    cdef Rows own = packed_rows(first, 1, count)
    return not memcmp(own.data, rows_like(own, second, 1, count).data, count * number_bytes(own))


def add_penalty(gradient, parts, model, double l2):
    cdef Py_ssize_t parameters = length(model, 0), first = 0, count
    cdef Rows x = packed_rows(model, 1, parameters), out = rows_like(x, gradient, 1, parameters)
    cdef double square = 0
    cdef cnp.ndarray values
    require(gradient is not model)
    for part in parts:
        values = packed(part, cnp.PyArray_TYPE(<cnp.ndarray>model))
        count = cnp.PyArray_SIZE(values)
        require(first + count <= parameters)
        square = penalise(out, rows_like(x, values, 1, count), x, first, first + count, parameters, l2, square)
        first += count
    require(first == parameters)
    return square
