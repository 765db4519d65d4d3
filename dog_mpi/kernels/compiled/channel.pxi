@cython.final
cdef class Channel:
    cdef readonly Py_ssize_t width
    cdef readonly int64_t round_sum, sent_in
    cdef readonly bint is_pending
    cdef public int64_t exchanges
    cdef list routes
    cdef Clock clock
    cdef Py_ssize_t nodes
    cdef int64_t every, steps, number, uses
    cdef bint is_partial, takes_singles
    cdef object refuse, route, unsent, repeated

    def __init__(self, list routes, Clock clock not None, shape, refuse, *, every=1, steps=1, number=0, partial=False,
                 row_type=float):
        self.routes, self.clock, (self.nodes, self.width), self.refuse = routes, clock, shape, refuse
        self.every, self.steps, self.number, self.is_partial = every, steps, number, partial
        self.takes_singles = np.dtype(row_type) == np.float32

    @property
    def talks(self):
        return self.talks_now()

    cdef inline bint talks_now(self) noexcept:
        return len(self.routes) > 0 and (self.every == 1 or self.clock.round % self.every == 0)

    def adopt(self, values):
        if self.steps > 1 or self.is_pending or len(self.routes) != 1 or type(self.routes[0]) is not Mixer:
            return values
        if getattr(values, "base", None) is not None:
            return values
        return (<Mixer>self.routes[0]).adopt(values)

    cdef inline packed(self, array, str name):
        if not has_shape(array, self.nodes, self.width):
            self.refuse("shape", name, array)
        cdef int kind = cnp.NPY_FLOAT32 if self.takes_singles and is_single(array) else cnp.NPY_FLOAT64
        return array if is_packed(array, kind) else np.require(array, cnp.PyArray_DescrFromType(kind), "CAE")

    cdef inline bint fits_nodes(self, flags) except -1:
        if cnp.PyArray_Check(flags):
            return length(flags, 0) == self.nodes and length(flags, 1) < 0
        return getattr(flags, "shape", None) == (self.nodes,)

    def send(self, values, where=None):
        if self.is_pending:
            self.refuse("resent")
        if not self.clock.is_in_round:
            self.refuse("outside")
        if where is not None and not self.is_partial:
            self.refuse("partial")
        if where is not None and not self.fits_nodes(where):
            self.refuse("shape", "where", where)
        rows = self.packed(values, "send")
        if self.sent_in != self.clock.round:
            self.sent_in, self.uses = self.clock.round, 0
        self.is_pending = True
        if self.talks_now():
            return self.start(rows, where)
        self.route, self.unsent = None, rows
        return rows

    cdef start(self, values, where):
        cdef int64_t exchange = self.exchanges, draw = self.number + ((self.uses & 0xFFFF) << 8)
        self.route = self.routes[exchange % len(self.routes) if len(self.routes) > 1 else 0]
        self.exchanges, self.uses, self.round_sum = exchange + 1, self.uses + 1, self.round_sum + self.sent_in
        if type(self.route) is Mixer:
            return (<Mixer>self.route).send(values, where, exchange, self.sent_in, draw)
        return self.route.send(values, where, exchange, self.sent_in, draw)

    def mix(self, out, gradient=None, double step=0):
        cdef int64_t repeat
        if not self.is_pending:
            self.refuse("unsent")
        if self.sent_in != self.clock.round:
            self.refuse("unmixed")
        result = self.packed(out, "mix")
        if result is not out and out.dtype.kind != "f":
            self.refuse("whole")
        if gradient is taken:
            if self.steps > 1:
                self.refuse("taken")
        elif gradient is not None and type(gradient) is not FactoredGradient:
            gradient = self.packed(gradient, "mix")
        elif gradient is not None and not (<FactoredGradient>gradient).has_shape(self.nodes, self.width):
            self.refuse("shape", "mix", gradient)
        self.is_pending = False
        if self.route is None:
            step_from(result, self.unsent, gradient, step)
        else:
            if self.steps > 1 and (self.repeated is None or is_single(self.repeated) != is_single(result)):
                self.repeated = np.empty_like(result)
            for repeat in range(self.steps - 1):
                self.route.mix(self.repeated, None, 0.0)
                self.start(self.repeated, None)
            if type(self.route) is Mixer:
                (<Mixer>self.route).mix(result, gradient, step)
            else:
                self.route.mix(result, gradient, step)
        if result is not out:
            out[:] = result
