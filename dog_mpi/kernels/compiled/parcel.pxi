from cpython.mem cimport PyMem_Free, PyMem_Malloc

cdef extern from "parcel.h" nogil:
    void flag_far_rows(uint8_t *, Rows, Rows, double *, Py_ssize_t, Py_ssize_t, double)


cdef inline uint8_t *flags_of(array, Py_ssize_t size) except NULL:
    return <uint8_t *>address(array, cnp.NPY_BOOL, size)


cdef inline Py_ssize_t count_flags(const uint8_t *flags, Py_ssize_t size) noexcept:
    cdef Py_ssize_t count = 0, at
    for at in range(size):
        count += flags[at]
    return count


cdef tuple flagged_in_each(const uint8_t *flags, Py_ssize_t size, list lengths):
    cdef Py_ssize_t first = 0, stretch
    counts = []
    for stretch in lengths:
        require(0 <= stretch <= size - first)
        counts.append(count_flags(flags + first, stretch))
        first += stretch
    return tuple(counts)


def are_far(values, others, double squared_limit):
    cdef cnp.npy_intp rows = length(values, 0), width = length(values, 1)
    cdef Rows x = packed_rows(values, rows, width), y = packed_rows(others, rows, width)
    out = cnp.PyArray_EMPTY(1, &rows, cnp.NPY_BOOL, 0)
    cdef double *difference = <double *>PyMem_Malloc(width * sizeof(double))
    if not difference:
        raise MemoryError
    flag_far_rows(<uint8_t *>cnp.PyArray_DATA(out), x, y, difference, rows, width, squared_limit)
    PyMem_Free(difference)
    return out


@cython.final
cdef class Parcel:
    cdef readonly object encoded, outbox, inbox, present, senders, arriving, leaving
    cdef object codec, _links
    cdef list sent_counts, received_counts
    cdef const int32_t *sent
    cdef uint8_t *is_present
    cdef uint8_t *is_leaving
    cdef Py_ssize_t hosted, received, outgoing, row_bytes

    def __init__(self, links, codec):
        self.hosted, (sent, self.received) = len(links.starts) - 1, links.most_rows
        self.codec, self.row_bytes = codec, codec.row_bytes
        self.encoded, self.outbox, self.inbox = [
            np.zeros((rows, self.row_bytes), dtype=np.uint8) for rows in (self.hosted, sent, self.received)]
        self.present, self.leaving = np.ones(self.hosted + self.received, dtype=bool), np.ones(sent, dtype=bool)
        self.senders, self.arriving = self.present[:self.hosted], self.present[self.hosted:]
        self.is_present, self.is_leaving = flags_of(self.present, len(self.present)), flags_of(self.leaving, sent)
        self.links = links

    @property
    def links(self):
        return self._links

    @links.setter
    def links(self, links):
        cdef Py_ssize_t outgoing = len(links.sent), at
        cdef const int32_t *sent = <int32_t *>address(links.sent, cnp.NPY_INT32, outgoing)
        require(outgoing <= len(self.outbox))
        for at in range(outgoing):
            require(0 <= sent[at] < self.hosted)
        self._links, self.sent, self.outgoing = links, sent, outgoing
        self.sent_counts, self.received_counts = links.sent_counts, links.received_counts

    def choose(self, senders):
        cdef Py_ssize_t at
        cdef const uint8_t *is_sender
        if is_packed(senders, cnp.NPY_BOOL):
            is_sender = flags_of(senders, self.hosted)
            for at in range(self.hosted):
                self.is_present[at] = is_sender[at] != 0
        else:
            self.senders[:] = True if senders is None else senders
        for at in range(self.outgoing):
            self.is_leaving[at] = self.is_present[self.sent[at]]

    def is_empty(self):
        return count_flags(self.is_present, self.hosted + self.received) == 0

    def pack(self):
        cdef uint8_t *target = <uint8_t *>cnp.PyArray_DATA(self.outbox)
        cdef const uint8_t *source = <uint8_t *>cnp.PyArray_DATA(self.encoded)
        cdef Py_ssize_t at
        for at in range(self.outgoing):
            if self.is_leaving[at]:
                memcpy(target, source + self.sent[at] * self.row_bytes, self.row_bytes)
                target += self.row_bytes
        return flagged_in_each(self.is_leaving, self.outgoing, self.sent_counts)

    def expected(self):
        return flagged_in_each(self.is_present + self.hosted, self.received, self.received_counts)

    def messages(self, readers):
        cdef const int64_t *counts = integers(readers, self.hosted + self.received)
        cdef int64_t total = 0
        cdef Py_ssize_t at
        for at in range(self.hosted + self.received):
            total += counts[at] * self.is_present[at]
        return total

    def unpack_own(self, out, encoded):
        self.unpack(out, encoded, self.is_present, self.hosted, False)

    def unpack_inbox(self, out):
        self.unpack(out, self.inbox, self.is_present + self.hosted, self.received, True)

    cdef unpack(self, out, encoded, const uint8_t *flags, Py_ssize_t rows, bint is_inbox):
        cdef Py_ssize_t flagged = count_flags(flags, rows), width = length(out, 1), arrived = 0, at
        cdef Rows target = packed_rows(out, rows, width)
        cdef Py_ssize_t size = width * number_bytes(target)
        cdef const uint8_t *source
        if flagged == 0:
            return
        if flagged == rows:
            self.codec.decode(encoded, out)
            return
        if type(self.codec) is Floats and self.row_bytes == size:  # The encoded rows are the rows themselves.
            source = octets(encoded, rows * size)
        else:
            self.codec.decode(encoded, decoded := np.empty_like(out))
            source = <uint8_t *>cnp.PyArray_DATA(decoded)
        for at in range(rows):
            if flags[at]:
                memcpy(<uint8_t *>target.data + at * size, source + (arrived if is_inbox else at) * size, size)
                arrived += 1
