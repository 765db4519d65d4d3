cdef extern from "rows.h" nogil:
    ctypedef struct Rows:
        void *data
        Py_ssize_t stride
        bint is_single


cdef inline bint is_single(array) noexcept:
    return cnp.PyArray_Check(array) and cnp.PyArray_TYPE(<cnp.ndarray>array) == cnp.NPY_FLOAT32


cdef inline Py_ssize_t number_bytes(Rows rows) noexcept:
    return 4 if rows.is_single else 8


cdef inline Rows rows_of(array, Py_ssize_t rows, Py_ssize_t width) except *:
    """The rows may lie apart, as in a slice of some columns."""
    require(has_shape(array, rows, width))
    cdef cnp.ndarray checked = <cnp.ndarray>array
    cdef int kind = cnp.PyArray_TYPE(checked), shift = 2 if kind == cnp.NPY_FLOAT32 else 3
    cdef bint has_gaps = cnp.PyArray_STRIDE(checked, 1) != 1 << shift and width > 1 and rows > 0
    if kind not in (cnp.NPY_FLOAT64, cnp.NPY_FLOAT32) or has_gaps:
        raise ValueError("expected float64 or float32 rows whose entries lie side by side")
    return Rows(cnp.PyArray_DATA(checked), cnp.PyArray_STRIDE(checked, 0) >> shift, kind == cnp.NPY_FLOAT32)


cdef inline Rows packed_rows(array, Py_ssize_t rows, Py_ssize_t width) except *:
    return rows_like(Rows(NULL, 0, is_single(array)), array, rows, width)


cdef inline Rows rows_like(Rows others, array, Py_ssize_t rows, Py_ssize_t width) except *:
    """Packed, and of the others' type."""
    cdef int kind = cnp.NPY_FLOAT32 if others.is_single else cnp.NPY_FLOAT64
    return Rows(address(array, kind, rows * width), width, others.is_single)


cdef inline widened(array):
    """For the kernels that take only float64, since neural models hardly use them."""
    return array.astype(float, order="C") if is_single(array) else array


cdef inline write_back(array, wide):
    if wide is not array:
        array[...] = wide
