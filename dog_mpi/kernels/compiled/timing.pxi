from cpython.exc cimport PyErr_CheckSignals
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, nanosleep, timespec

cdef extern from "sched.h" nogil:
    int sched_yield()

cdef enum:
    POLLS_BETWEEN_LOOKS = 1024  # At the time and at signals.
    POLLS_IN_A_ROW = 8
    CROWDED = 8

cdef double YIELDING_SECONDS = 1e-4


cdef inline int64_t nanoseconds() noexcept:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return <int64_t>now.tv_sec * 1_000_000_000 + now.tv_nsec


@cython.final
cdef class Clock:
    cdef readonly Py_ssize_t index
    cdef public int64_t round
    cdef readonly int64_t waited
    cdef readonly bint is_in_round, is_waiting
    cdef public bint waits_in_mpi
    cdef public double ranks_per_core
    cdef public object on_waiting
    cdef public list spans
    cdef bint is_timed
    cdef int64_t untimed, began
    cdef Py_ssize_t upcoming
    cdef list steps
    cdef object record

    def now(self):
        return nanoseconds()

    def rounds(self, list steps not None, record):
        self.steps, self.record, self.upcoming = steps, record, 0
        return self

    def __iter__(self):
        return self

    def __next__(self):
        if self.is_timed:
            self.is_timed = False
            self.untimed = self.record(1e-9 * (nanoseconds() - self.began))
        self.is_in_round = self.upcoming < len(self.steps)
        if not self.is_in_round:
            raise StopIteration
        self.index, self.upcoming, self.round = self.upcoming, self.upcoming + 1, self.round + 1
        if self.untimed:
            self.untimed -= 1
        else:
            self.is_timed, self.began = True, nanoseconds()
        return self.steps[self.index]

    cpdef give_way(self, double waited):
        cdef timespec moment
        moment.tv_sec, moment.tv_nsec = 0, 1000
        if self.ranks_per_core > (1 if waited > YIELDING_SECONDS else CROWDED):
            nanosleep(&moment, NULL)
        else:
            sched_yield()

    cdef poll(self, test):
        cdef int64_t polls = 0, first_look = 0, first_yield = 0
        while not test():
            polls += 1
            if self.ranks_per_core > 1 and polls % POLLS_IN_A_ROW == 0:
                first_yield = first_yield or nanoseconds()
                self.give_way(1e-9 * (nanoseconds() - first_yield))
            if polls % POLLS_BETWEEN_LOOKS == 0:
                PyErr_CheckSignals()
                first_look = first_look or nanoseconds()
                if self.on_waiting is not None:
                    self.on_waiting(1e-9 * (nanoseconds() - first_look))


@cython.final
cdef class Transfer:
    cdef public object begin, test, block, cargo
    cdef readonly int64_t starts
    cdef Clock clock
    cdef bint is_under_way
    cdef list spans
    cdef Py_ssize_t place

    def __init__(self, Clock clock not None, begin, test, block, cargo=None):
        self.clock, self.begin, self.test, self.block, self.cargo = clock, begin, test, block, cargo

    cpdef start(self):
        cdef int64_t began = nanoseconds(), ended
        self.clock.is_waiting = self.is_under_way = True
        self.starts += 1
        self.begin()
        self.clock.is_waiting, ended = False, nanoseconds()
        self.clock.waited += ended - began
        self.spans = self.clock.spans
        if self.spans is not None:
            self.place = len(self.spans)
            self.spans.append(("send", began, ended, self.cargo))

    cpdef wait(self):
        cdef int64_t began, ended
        if not self.is_under_way:
            return
        self.clock.is_waiting, began = True, nanoseconds()
        if self.clock.waits_in_mpi:
            self.block()
        else:
            self.clock.poll(self.test)
        self.clock.is_waiting, self.is_under_way, ended = False, False, nanoseconds()
        self.clock.waited += ended - began
        if self.spans is not None:
            self.spans.append(("wait", began, ended, self.place))
        elif self.clock.spans is not None:
            self.clock.spans.append(("wait", began, ended, None))
