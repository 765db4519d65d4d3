# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False, auto_pickle=False, binding=False, cdivision=True
"""The compiled kernels. What a file in compiled/ computes is said by its namesake in definitions/."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

cnp.import_array()


cdef int require(bint fits) except -1:
    if not fits:
        raise ValueError("the arrays' shapes do not fit together")
    return 0


cdef inline Py_ssize_t length(array, int axis) noexcept:
    """-1 unless it is an array with that axis."""
    if not cnp.PyArray_Check(array) or cnp.PyArray_NDIM(<cnp.ndarray>array) <= axis:
        return -1
    return cnp.PyArray_DIM(<cnp.ndarray>array, axis)


cdef inline bint has_shape(array, Py_ssize_t rows, Py_ssize_t width) noexcept:
    return length(array, 0) == rows and length(array, 1) == width and length(array, 2) < 0


cdef inline bint is_packed(array, int kind) noexcept:
    return (cnp.PyArray_Check(array) and cnp.PyArray_TYPE(<cnp.ndarray>array) == kind
            and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>array))


cdef inline void *address(array, int kind, Py_ssize_t size) except NULL:
    """Of a C-ordered array of this type and size. NumPy's own interface takes a tenth of a memoryview's time."""
    if not is_packed(array, kind) or cnp.PyArray_SIZE(<cnp.ndarray>array) != size:
        raise ValueError(f"expected a C-ordered array of {size} values of the type {cnp.PyArray_DescrFromType(kind)}")
    return cnp.PyArray_DATA(<cnp.ndarray>array)


cdef inline double *floats(array, Py_ssize_t size) except NULL:
    return <double *>address(array, cnp.NPY_FLOAT64, size)


cdef inline int64_t *integers(array, Py_ssize_t size) except NULL:
    return <int64_t *>address(array, cnp.NPY_INT64, size)


cdef inline uint8_t *octets(array, Py_ssize_t size) except NULL:
    return <uint8_t *>address(array, cnp.NPY_UINT8, size)


include "compiled/rows.pxi"
include "compiled/drawing.pxi"
include "compiled/counting.pxi"
include "compiled/reading.pxi"
include "compiled/timing.pxi"
include "compiled/scoring.pxi"
include "compiled/passes.pxi"
include "compiled/stepping.pxi"
include "compiled/optimizers.pxi"
include "compiled/codecs.pxi"
include "compiled/mixing.pxi"
include "compiled/parcel.pxi"
include "compiled/rules.pxi"
include "compiled/edges.pxi"
include "compiled/channel.pxi"
include "compiled/simulated_time.pxi"
