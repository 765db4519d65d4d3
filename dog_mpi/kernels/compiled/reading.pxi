from libc.string cimport memmove

cdef extern from "reading.h" nogil:
    ctypedef struct Reading:
        double *features
        double *labels
        Py_ssize_t size, samples
        bint has_intercept
        const double *stored_features
        const double *stored_labels
        Py_ssize_t rows, width
        const int64_t *starts
        const int64_t *counts
        const int64_t *listed
        Py_ssize_t nodes
        const double *fill
        const double *centre
        const double *scale
        Py_ssize_t scaling_stride

    bint read_stretches(const Reading *)
    Py_ssize_t count_rows(const Reading *, Py_ssize_t, Py_ssize_t)
    bint are_finite(const double *, Py_ssize_t)


def read_rows(out, features, labels, stretches, fill, centre, scale):
    cdef Reading r
    starts, counts, listed = stretches
    r.rows, r.width, r.nodes = length(features, 0), length(features, 1), length(counts, 0)
    r.stored_features, r.stored_labels = floats(features, r.rows * r.width), floats(labels, r.rows)
    r.starts, r.counts = integers(starts, r.nodes), integers(counts, r.nodes)
    r.listed = NULL if listed is None else integers(listed, length(listed, 0))
    r.size, r.samples = length(out, 0) * length(out, 1), padded_length(out, counts)
    r.has_intercept = length(out, 2) > r.width
    r.features = floats(out, r.size * (r.width + r.has_intercept))
    r.scaling_stride = r.width if length(centre if fill is None else fill, 1) >= 0 else 0
    cdef Py_ssize_t scaled = r.nodes * r.width if r.scaling_stride else r.width
    r.fill = NULL if fill is None else floats(fill, scaled)
    r.centre = NULL if centre is None else floats(centre, scaled)
    r.scale = NULL if centre is None else floats(scale, scaled)
    cdef Py_ssize_t count = count_rows(&r, length(out, 1), length(listed, 0))
    require(0 <= count <= r.size)
    found = np.empty(count)
    r.labels = floats(found, count)
    if not read_stretches(&r):
        raise IndexError("no such row is stored")
    return found


def copy_if_finite(out, row, tuple names not None):
    cdef Py_ssize_t count = length(out, 0), at
    cdef double *values = floats(out, count)
    try:
        if type(row) is dict and len(<dict>row) == len(names) == count:
            for at in range(count):
                values[at] = (<dict>row)[names[at]]
        elif (type(row) is list or type(row) is tuple) and len(row) == count:
            for at in range(count):
                with cython.boundscheck(True):  # A cell's own code may shorten a list.
                    values[at] = row[at]
        elif not cnp.PyArray_CheckExact(row) or length(row, 0) != count or length(row, 1) >= 0:
            return False
        elif is_packed(row, cnp.NPY_FLOAT64):
            memmove(values, cnp.PyArray_DATA(<cnp.ndarray>row), count * sizeof(double))
        elif cnp.PyArray_CanCastSafely(cnp.PyArray_TYPE(<cnp.ndarray>row), cnp.NPY_FLOAT64):
            cnp.PyArray_CopyInto(<cnp.ndarray>out, <cnp.ndarray>row)
        else:
            return False
    except (KeyError, TypeError, OverflowError):
        return False
    return are_finite(values, count)
