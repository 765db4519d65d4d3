from dog_mpi.kernels.definitions.mixing import LONG_ROW, Buffers, Weights

cdef extern from "mixing.h" nogil:
    ctypedef struct Mixing:
        Rows table
        const double *weights
        const int64_t *starts
        const int32_t *slots
        Py_ssize_t nodes, width
        int prefetch

    ctypedef struct Addends:
        Rows gradient
        const Scoring *scored
        double step
        Rows rounding
        bint is_taken

    void mix_rows(const Mixing *, double *, const double *, const Scoring *, double)
    void mix_any_rows(const Mixing *, const Addends *, Rows)
    void gather_rows(void *, const void *, const int32_t *, Py_ssize_t, Py_ssize_t)

cdef Py_ssize_t CACHE_BYTES = 1 << 22


cdef Mixing mixing_of(table, starts, slots, weights) except *:
    cdef Py_ssize_t nodes = length(starts, 0) - 1, rows = length(table, 0), width = length(table, 1)
    cdef const int64_t *first_edges = integers(starts, nodes + 1)
    require(0 < nodes <= rows)
    return Mixing(packed_rows(table, rows, width), floats(weights, first_edges[nodes]), first_edges,
                  <int32_t *>address(slots, cnp.NPY_INT32, first_edges[nodes]), nodes, width,
                  nodes > 1 and rows * width * 8 > CACHE_BYTES)


def split_weights(const int32_t[::1] starts, const int32_t[::1] columns, const double[::1] values):
    cdef Py_ssize_t nodes = starts.shape[0] - 1, entries = columns.shape[0], node, at, column, last, edges = 0
    require(nodes > 0 and entries == values.shape[0])
    arrays = np.zeros(nodes + 1, np.int64), np.empty(entries, np.int32), np.empty(entries), np.zeros(nodes)
    all_sums = np.zeros((2, nodes))
    cdef int64_t *new_starts = integers(arrays[0], nodes + 1)
    cdef int32_t *senders = <int32_t *>address(arrays[1], cnp.NPY_INT32, entries)
    cdef double *weights = floats(arrays[2], entries)
    cdef double *kept = floats(arrays[3], nodes)
    cdef double *sums = floats(all_sums, 2 * nodes)
    cdef double least = 1, value, total, own
    cdef bint is_new
    for node in range(nodes):
        require(0 <= starts[node] <= starts[node + 1] <= entries)
        last, total, own, is_new = 0, 0, 0, True
        for at in range(starts[node], starts[node + 1]):
            column, value = columns[at], values[at]
            if not last <= column < nodes:
                return None
            is_new, last = is_new | (column != last), column
            if value == 0:
                continue
            least = value if value < least or value != value else least
            total += value
            sums[nodes + column] += value
            if not is_new:
                weights[edges - 1] += value
                continue
            # Without a branch, since the diagonal's place in a row cannot be foreseen.
            senders[edges], weights[edges], is_new = column, value, column == node
            own += value * is_new
            edges += not is_new
        new_starts[node + 1], kept[node], sums[node] = edges, own, total
    return Weights(arrays[0], arrays[1][:edges], arrays[2][:edges], arrays[3], all_sums, least)


@cython.final
cdef class Meter:
    cdef public int64_t messages, bytes
    cdef Clock clock
    cdef object log
    cdef int64_t *rounds
    cdef Py_ssize_t logged

    def __init__(self, Clock clock not None):
        self.clock = clock

    def load(self, log):
        self.rounds = integers(log, 3 * length(log, 0))
        self.log, self.logged = log, length(log, 0)

    cpdef charge(self, int64_t messages, int64_t bytes, int64_t mpi_bytes):
        cdef int64_t *entry
        self.messages += messages
        self.bytes += bytes
        if self.clock.index < self.logged:
            entry = self.rounds + 3 * self.clock.index
            entry[0] += messages
            entry[1] += bytes
            entry[2] += mpi_bytes


@cython.final
cdef class Mixer:
    cdef readonly object own, outbox, inbox, encoded
    cdef Mixing mixing
    cdef Meter meter
    cdef Transfer transfer
    cdef bint has_adopted, mixes_encoded, is_rounded
    cdef object links, buffers, table, coded_table, spare_table, received, rounding, codec
    cdef Rows own_rows, rounding_rows
    cdef void *outbox_rows
    cdef const int32_t *sent
    cdef Py_ssize_t gathered, row_bytes, messages, mpi_rows

    def __init__(self, links, Py_ssize_t width, Meter meter not None, codec=None, row_type=float, buffers=None):
        cdef Py_ssize_t nodes = len(links.starts) - 1
        cdef Py_ssize_t rows = nodes + sum(links.received_counts)
        self.mixes_encoded = (type(codec) is Floats and codec.row_bytes == 4 * width and width >= LONG_ROW
                              and np.dtype(row_type) == float)
        self.buffers = buffers or Buffers()
        table = self.buffers.take("table", nodes if self.mixes_encoded else rows, width, row_type)
        self.links, self.meter, self.codec = links, meter, codec
        self.mixing = mixing_of(table, links.starts, links.slots, links.weights)
        self.table, self.own, self.received = table, table[:nodes], table[nodes:]
        self.own_rows = self.mixing.table
        self.row_bytes = table.itemsize * width if codec is None else codec.row_bytes
        self.messages, self.mpi_rows = links.messages, len(links.sent)
        self.sent = <int32_t *>address(links.sent, cnp.NPY_INT32, self.mpi_rows)
        if codec is None:
            self.encoded, self.inbox = self.own.view(np.uint8), self.received.view(np.uint8)
        else:
            self.coded_table = self.buffers.take("coded", rows, self.row_bytes, np.uint8)
            self.encoded, self.inbox = self.coded_table[:nodes], self.coded_table[nodes:]
        if self.mixes_encoded:
            self.mixing.table = Rows(cnp.PyArray_DATA(self.coded_table), width, True)
        self.gathered = self.mpi_rows if nodes > 1 else 0
        self.outbox = np.zeros((self.gathered, self.row_bytes), dtype=np.uint8) if nodes > 1 else self.encoded
        self.outbox_rows = cnp.PyArray_DATA(self.outbox)

    def connect(self, Transfer transfer not None):
        self.transfer = transfer

    cdef adopt(self, values):
        """A lone node's row of the table is also its outbox, so an array that is this row is sent without a copy."""
        fits = has_shape(values, 1, self.mixing.width) and is_packed(values, cnp.PyArray_TYPE(self.own))
        if self.has_adopted or self.mixing.nodes > 1 or self.codec is not None or not fits:
            return values
        self.own[:], self.has_adopted = values, True
        return self.own

    cdef send_beside_adopted(self, values):
        """The outbox is borrowed from the adopted array, which must be whole again before anything reads it.

        So the exchange ends here, and `mix` reads a copy of the table.
        """
        if self.spare_table is None:
            self.spare_table = np.empty_like(self.table)
        adopted, self.own[:] = self.own.copy(), values
        if self.is_rounded:
            np.subtract(values, self.own, self.rounding)
        if self.transfer is not None:
            self.transfer.start()
            self.transfer.wait()
        self.spare_table[:], self.own[:] = self.table, adopted
        self.mixing.table.data = cnp.PyArray_DATA(self.spare_table)

    cpdef send(self, values, where, int64_t number, int64_t round, int64_t draw):
        cdef Py_ssize_t nodes = self.mixing.nodes, width = self.mixing.width
        cdef Rows rows = packed_rows(values, nodes, width), own = self.own_rows
        cdef void *encoded = own.data if self.codec is None else cnp.PyArray_DATA(self.encoded)
        require(own.is_single or not rows.is_single)
        self.is_rounded = self.codec is not None or rows.is_single != own.is_single
        if self.is_rounded and self.rounding is None:
            self.rounding = self.buffers.take("rounding", nodes, width, self.own.dtype)
            self.rounding_rows = packed_rows(self.rounding, nodes, width)
        if self.has_adopted and rows.data != own.data:
            self.send_beside_adopted(values)
        else:
            if self.has_adopted:
                self.mixing.table = own
            if self.mixes_encoded:
                round_to_singles(<float *>encoded, <double *>own.data, <double *>self.rounding_rows.data,
                                 <double *>rows.data, nodes * width)
            elif self.codec is not None:
                self.codec.encode(values, self.encoded, round, draw)
            elif rows.data != own.data:
                copy_numbers(own, rows, nodes * width)
            if self.gathered:
                gather_rows(self.outbox_rows, encoded, self.sent, self.gathered, self.row_bytes)
            if self.transfer is not None:
                self.transfer.start()
            if self.is_rounded and not self.mixes_encoded:
                if self.codec is not None:
                    self.codec.decode(self.encoded, self.own)
                add_multiple(self.rounding_rows, rows, -1, own, nodes, width)
        self.meter.charge(self.messages, self.messages * self.row_bytes, self.mpi_rows * self.row_bytes)
        if self.has_adopted and self.is_rounded:
            return self.spare_table[:1]
        return self.own if self.is_rounded else values

    cpdef mix(self, out, gradient, double step):
        cdef Py_ssize_t nodes = self.mixing.nodes, width = self.mixing.width
        cdef Rows rows = packed_rows(out, nodes, width), nothing = Rows(NULL, 0, False)
        cdef Addends a = Addends(nothing, NULL, step, nothing, gradient is taken)
        if self.transfer is not None:
            self.transfer.wait()
            if self.codec is not None and not self.mixes_encoded:
                self.codec.decode(self.inbox, self.received)
        if type(gradient) is FactoredGradient:
            a.scored = &(<FactoredGradient>gradient).scoring
            require(a.scored.nodes == nodes and a.scored.width == width and a.scored.index < a.scored.rounds)
            require(not a.scored.row_starts)
        elif a.is_taken and rows.data == self.own_rows.data:
            raise ValueError("no step can be taken in an adopted array while it travels")
        elif gradient is not None and not a.is_taken:
            a.gradient = packed_rows(gradient, nodes, width)
        if self.is_rounded and not a.is_taken:
            a.rounding = self.rounding_rows
        if self.mixing.table.is_single or rows.is_single or a.gradient.is_single or a.is_taken:
            mix_any_rows(&self.mixing, &a, rows)
            return
        mix_rows(&self.mixing, <double *>rows.data, <double *>a.gradient.data, a.scored, step)
        if self.is_rounded:
            add_multiple(rows, rows, 1, a.rounding, nodes, width)
