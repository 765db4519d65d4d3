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
    cdef readonly bint is_in_round, is_waiting
    cdef public double ranks_per_core
    cdef public object on_waiting
    cdef bint is_timed
    cdef int64_t untimed, began, waited
    cdef Py_ssize_t upcoming
    cdef list steps
    cdef object record

    def rounds(self, list steps not None, record):
        self.steps, self.record, self.upcoming = steps, record, 0
        return self

    def __iter__(self):
        return self

    def __next__(self):
        cdef int64_t ended
        if self.is_timed:
            ended, self.is_timed = nanoseconds(), False
            self.untimed = self.record(1e-9 * (ended - self.began), 1e-9 * self.waited)
        self.is_in_round = self.upcoming < len(self.steps)
        if not self.is_in_round:
            raise StopIteration
        self.index, self.upcoming, self.round = self.upcoming, self.upcoming + 1, self.round + 1
        if self.untimed:
            self.untimed -= 1
        else:
            self.is_timed, self.waited, self.began = True, 0, nanoseconds()
        return self.steps[self.index]

    cpdef wait_for(self, call):
        cdef int64_t began = nanoseconds() if self.is_timed else 0
        self.is_waiting = True
        result = call()
        self.is_waiting = False
        if self.is_timed:
            self.waited += nanoseconds() - began
        return result

    cpdef give_way(self, double waited):
        cdef timespec moment
        moment.tv_sec, moment.tv_nsec = 0, 1000
        if self.ranks_per_core > (1 if waited > YIELDING_SECONDS else CROWDED):
            nanosleep(&moment, NULL)
        else:
            sched_yield()

    cpdef wait_until(self, test):
        cdef int64_t began = nanoseconds() if self.is_timed else 0, polls = 0, first_look = 0, first_yield = 0
        self.is_waiting = True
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
        self.is_waiting = False
        if self.is_timed:
            self.waited += nanoseconds() - began
