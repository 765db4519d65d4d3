from dog_mpi.kernels.threefry import Purpose

cdef extern from "codecs.h" nogil:
    void copy_numbers(Rows, Rows, Py_ssize_t)
    void encode_halves(void *, Rows, Py_ssize_t)
    void decode_halves(Rows, const void *, Py_ssize_t)
    void round_to_singles(float *, double *, double *, const double *, Py_ssize_t)
    void encode_largest(uint8_t *, Rows, Py_ssize_t, Py_ssize_t, Py_ssize_t, int)
    void decode_largest(Rows, const uint8_t *, Py_ssize_t, Py_ssize_t, Py_ssize_t, int)
    void encode_levels(uint8_t *, Rows, double *, Py_ssize_t, Py_ssize_t, Py_ssize_t, int)
    void encode_signs(uint8_t *, Rows, Py_ssize_t, Py_ssize_t)
    void decode_levels(Rows, const uint8_t *, const double *, Py_ssize_t, Py_ssize_t, int)

cdef uint64_t ROUNDING = Purpose.ROUNDING


cdef class Floats:
    cdef readonly Py_ssize_t row_bytes
    cdef Py_ssize_t width, size

    def __init__(self, Py_ssize_t width, Py_ssize_t size):
        require(size in (2, 4, 8))
        self.width, self.size, self.row_bytes = width, size, width * size

    def encode(self, values, out, round, draw):
        cdef Py_ssize_t count = length(values, 0) * self.width
        cdef void *numbers = octets(out, count * self.size)
        if self.size == 2:
            encode_halves(numbers, packed_rows(values, 1, count), count)
        else:
            copy_numbers(Rows(numbers, count, self.size == 4), packed_rows(values, 1, count), count)

    def decode(self, encoded, out):
        cdef Py_ssize_t count = length(encoded, 0) * self.width
        cdef void *numbers = octets(encoded, count * self.size)
        if self.size == 2:
            decode_halves(packed_rows(out, 1, count), numbers, count)
        else:
            copy_numbers(packed_rows(out, 1, count), Rows(numbers, count, self.size == 4), count)


cdef class TopK:
    cdef readonly Py_ssize_t row_bytes
    cdef Py_ssize_t width, keep, position_bytes

    def __init__(self, Py_ssize_t width, Py_ssize_t keep):
        require(0 < keep <= width)
        self.width, self.keep, self.position_bytes = width, keep, np.min_scalar_type(width - 1).itemsize
        self.row_bytes = keep * (self.position_bytes + 4)

    def encode(self, values, out, round, draw):
        cdef Py_ssize_t rows = length(values, 0)
        encode_largest(octets(out, rows * self.row_bytes), packed_rows(values, rows, self.width), rows, self.width,
                       self.keep, self.position_bytes)

    def decode(self, encoded, out):
        cdef Py_ssize_t rows = length(encoded, 0)
        decode_largest(packed_rows(out, rows, self.width), octets(encoded, rows * self.row_bytes), rows, self.width,
                       self.keep, self.position_bytes)


cdef class Quantize:
    cdef readonly Py_ssize_t row_bytes
    cdef Py_ssize_t width, bits
    cdef uint64_t seed
    cdef const int64_t[::1] nodes
    cdef double[::1] levels
    cdef double[:, ::1] noise

    def __init__(self, Py_ssize_t width, int bits, uint64_t seed, const int64_t[::1] nodes):
        require(0 < bits <= 8)
        self.width, self.bits, self.seed, self.nodes = width, bits, seed, nodes
        self.row_bytes, self.levels = 4 + (width * bits + 7) // 8, np.arange(1 << bits) / (((1 << bits) - 1) / 2.0) - 1
        self.noise = np.empty((nodes.shape[0] * (bits > 1), (width + 3) // 4 * 4))

    def encode(self, values, out, uint64_t round, uint64_t draw):
        cdef Py_ssize_t rows = length(values, 0), padded = self.noise.shape[1]
        if rows == 0:
            return
        if self.bits == 1:
            encode_signs(octets(out, rows * self.row_bytes), packed_rows(values, rows, self.width), rows, self.width)
            return
        require(rows <= self.nodes.shape[0])
        draw_flat(&self.noise[0, 0], &self.nodes[0], rows, padded // 4, round - 1, self.seed, ROUNDING + (draw << 8))
        encode_levels(octets(out, rows * self.row_bytes), packed_rows(values, rows, self.width), &self.noise[0, 0], rows,
                      self.width, padded, self.bits)

    def decode(self, encoded, out):
        cdef Py_ssize_t rows = length(encoded, 0)
        decode_levels(packed_rows(out, rows, self.width), octets(encoded, rows * self.row_bytes), &self.levels[0], rows,
                      self.width, self.bits)
