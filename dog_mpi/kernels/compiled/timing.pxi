from cpython.exc cimport PyErr_CheckSignals
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, nanosleep, timespec

cdef extern from "sched.h" nogil:
    int sched_yield()

cdef extern from *:
    """
    #ifdef __x86_64__
    #define read_counter() ((int64_t)__builtin_ia32_rdtsc())
    #else
    #define read_counter() ((int64_t)0)
    #endif
    """
    int64_t read_counter()

cdef enum:
    POLLS_BETWEEN_LOOKS = 1024  # At the time and at signals.
    POLLS_IN_A_ROW = 8
    CROWDED = 8

cdef double YIELDING_SECONDS = 1e-4


cdef inline int64_t nanoseconds() noexcept:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return <int64_t>now.tv_sec * 1_000_000_000 + now.tv_nsec


cdef bint is_counter_steady():
    """Linux takes the CPU's counter for its own clock only if that runs evenly, and alike on all cores."""
    try:
        with open("/sys/devices/system/clocksource/clocksource0/current_clocksource", "rb") as source:
            return read_counter() != 0 and source.read().strip() == b"tsc"
    except OSError:
        return False


cdef bint HAS_COUNTER = is_counter_steady()


cdef inline int64_t ticks() noexcept:
    """In a unit of its own. The counter takes under half of the clock's time, and a round reads it four times."""
    return read_counter() if HAS_COUNTER else nanoseconds()


@cython.final
cdef class Clock:
    cdef readonly Py_ssize_t index
    cdef public int64_t round
    cdef readonly bint is_in_round, is_waiting
    cdef public bint waits_in_mpi
    cdef public double ranks_per_core
    cdef public object on_waiting
    cdef public list spans
    cdef bint is_timed
    cdef int64_t untimed, began, waiting_since
    cdef Py_ssize_t upcoming
    cdef list steps
    cdef object record
    cdef int64_t waited_nanoseconds, waited_ticks  # The ticks are those since the last look,
    cdef int64_t looked_at, looked_at_tick  # whose moment this is.

    def __cinit__(self):
        self.looked_at, self.looked_at_tick = nanoseconds(), ticks()

    @property
    def waited(self):
        """The waits' share of the ticks since the last look is their share of the time, whatever a tick lasts."""
        cdef int64_t now = nanoseconds(), tick = ticks()
        cdef double share = self.waited_ticks / <double>max(tick - self.looked_at_tick, 1)
        self.waited_nanoseconds += <int64_t>(min(max(share, 0), 1) * (now - self.looked_at))
        self.waited_ticks, self.looked_at, self.looked_at_tick = 0, now, tick
        return self.waited_nanoseconds

    cdef inline void begin_waiting(self) noexcept:
        self.is_waiting, self.waiting_since = True, ticks()

    cdef inline void end_waiting(self) noexcept:
        self.waited_ticks += ticks() - self.waiting_since
        self.is_waiting = False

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
        self.starts, self.is_under_way, self.spans = self.starts + 1, True, self.clock.spans
        cdef int64_t began = 0 if self.spans is None else nanoseconds()
        self.clock.begin_waiting()
        self.begin()
        self.clock.end_waiting()
        if self.spans is not None:
            self.place = len(self.spans)
            self.spans.append(("send", began, nanoseconds(), self.cargo))

    cpdef wait(self):
        if not self.is_under_way:
            return
        spans = self.clock.spans if self.spans is None else self.spans
        cdef int64_t began = 0 if spans is None else nanoseconds()
        self.clock.begin_waiting()
        if self.clock.waits_in_mpi:
            self.block()
        else:
            self.clock.poll(self.test)
        self.clock.end_waiting()
        self.is_under_way = False
        if spans is not None:
            spans.append(("wait", began, nanoseconds(), None if self.spans is None else self.place))
