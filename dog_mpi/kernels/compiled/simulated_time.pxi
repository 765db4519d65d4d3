from libc.math cimport INFINITY


cdef enum:
    OF_SLOWEST = 4
    PATH = 8  # The columns of a critical path.
    NOT_SENT = -1


cdef inline void add_to_path(double *path, uint8_t column, double seconds) noexcept:
    path[column % OF_SLOWEST] += seconds
    if OF_SLOWEST <= column < PATH:
        path[column] += seconds


def time_messages(sizes, access, access_columns, senders, receivers, seconds_per_byte, link_columns, is_sent):
    cdef Py_ssize_t nodes = length(sizes, 0), count = length(senders, 0), at, node
    cdef const double *size = floats(sizes, nodes)
    cdef const double *rate = floats(access, nodes)
    cdef const uint8_t *access_column = octets(access_columns, nodes)
    cdef const int32_t *sender = <int32_t *>address(senders, cnp.NPY_INT32, count)
    cdef const int32_t *receiver = <int32_t *>address(receivers, cnp.NPY_INT32, count)
    cdef const double *per_byte = floats(seconds_per_byte, count)
    cdef const uint8_t *sent = <uint8_t *>address(is_sent, cnp.NPY_BOOL, count)
    durations, columns, on_lines = np.empty(count), link_columns.copy(), np.zeros((2, nodes))
    cdef double *duration = floats(durations, count)
    cdef uint8_t *column = octets(columns, 2 * count) + count
    cdef double *leaving = floats(on_lines, 2 * nodes)
    cdef double *entering = leaving + nodes
    cdef double on_link, on_line
    for at in range(count):
        leaving[sender[at]] += size[sender[at]] * sent[at]
        entering[receiver[at]] += size[sender[at]] * sent[at]
    for node in range(nodes):
        leaving[node], entering[node] = leaving[node] / rate[node], entering[node] / rate[node]
    for at in range(count):
        on_link = size[sender[at]] * sent[at] * per_byte[at]
        on_line = max(leaving[sender[at]], entering[receiver[at]])
        node = sender[at] + (entering[receiver[at]] > leaving[sender[at]]) * (receiver[at] - sender[at])
        column[at] += (on_line > on_link) * (access_column[node] - column[at])  # Branches could not be predicted.
        duration[at] = max(on_link, on_line) if sent[at] else NOT_SENT
    return durations, columns, on_lines


cdef inline double earliest_sender(
    Py_ssize_t first, Py_ssize_t stop, const double *now, const int32_t *sender, const double *duration
) noexcept:
    cdef double earliest = INFINITY
    cdef Py_ssize_t at
    for at in range(first, stop):
        if duration[at] != NOT_SENT:
            earliest = min(earliest, now[sender[at]])
    return earliest


cdef inline Py_ssize_t send_to_node(
    Py_ssize_t first, Py_ssize_t stop, const double *now, const int32_t *sender, const double *delay,
    const double *duration, double *busy, const double *free_to_send, double free_to_receive, bint *is_held
) noexcept:
    """Sends one node's messages, and returns the place of the last to arrive, or -1. `is_held` if a line held it up."""
    cdef Py_ssize_t last = -1, at
    cdef double by_link, end, latest = 0
    cdef int held = 0
    for at in range(first, stop):
        if duration[at] != NOT_SENT:
            by_link = max(now[sender[at]], busy[at]) + duration[at]
            busy[at] = max(by_link, max(free_to_send[sender[at]], free_to_receive))
            end = busy[at] + delay[at]
            last += (end > latest) * (at - last)  # A branch here could not be predicted.
            held += (end > latest) * ((busy[at] > by_link) - held)
            latest = max(latest, end)
    is_held[0] = held
    return last


def deliver(times, paths, starts, senders, latency, durations, columns, on_lines, busy_until, access_columns, lines_free):
    cdef Py_ssize_t nodes = length(times, 0), count, node, at, holder
    cdef const int64_t *start = integers(starts, nodes + 1)
    count = start[nodes]
    cdef const double *now = floats(times, nodes)
    cdef const double *path = floats(paths, nodes * PATH)
    cdef const int32_t *sender = <int32_t *>address(senders, cnp.NPY_INT32, count)
    cdef const double *delay = floats(latency, count)
    cdef const double *duration = floats(durations, count)
    cdef const uint8_t *column = octets(columns, 2 * count)
    cdef const double *leaving = floats(on_lines, 2 * nodes)
    cdef const double *entering = leaving + nodes
    cdef double *busy = floats(busy_until, count)
    cdef const uint8_t *access_column = octets(access_columns, nodes)
    cdef double *free_to_send = floats(lines_free, 2 * nodes)
    cdef double *free_to_receive = free_to_send + nodes
    cdef double earliest
    cdef bint is_held
    cdef uint8_t limit
    arrivals, arriving_paths = np.zeros(nodes), np.empty((nodes, PATH))
    cdef double *arrival = floats(arrivals, nodes)
    cdef double *arriving = floats(arriving_paths, nodes * PATH)
    for node in range(nodes):
        if leaving[node] > 0:
            free_to_send[node] = max(free_to_send[node], now[node]) + leaving[node]
    for node in range(nodes):
        if entering[node] > 0:
            earliest = earliest_sender(start[node], start[node + 1], now, sender, duration)
            free_to_receive[node] = max(free_to_receive[node], earliest) + entering[node]
        at = send_to_node(
            start[node], start[node + 1], now, sender, delay, duration, busy, free_to_send, free_to_receive[node], &is_held
        )
        if at < 0:
            memset(arriving, 0, PATH * sizeof(double))
        else:
            arrival[node] = busy[at] + delay[at]
            memcpy(arriving, path + <Py_ssize_t>sender[at] * PATH, PATH * sizeof(double))
            if busy[at] > now[sender[at]] + duration[at]:
                holder = node if free_to_receive[node] > free_to_send[sender[at]] else sender[at]
                limit = access_column[holder] if is_held else column[count + at]
                add_to_path(arriving, limit, arrival[node] - now[sender[at]])
            else:
                add_to_path(arriving, column[at], delay[at])
                add_to_path(arriving, column[count + at], duration[at])
        arriving += PATH
    return arrivals, arriving_paths


def wait_for_arrivals(times, paths, arrivals, arriving_paths):
    cdef Py_ssize_t nodes = length(times, 0), node
    cdef double *now = floats(times, nodes)
    cdef double *path = floats(paths, nodes * PATH)
    cdef const double *arrival = floats(arrivals, nodes)
    cdef const double *arriving = floats(arriving_paths, nodes * PATH)
    for node in range(nodes):
        if arrival[node] > now[node]:
            now[node] = arrival[node]
            memcpy(path + node * PATH, arriving + node * PATH, PATH * sizeof(double))
