cdef enum:
    OF_SLOWEST = 4
    PATH = 8  # The columns of a critical path.


cdef inline void add_to_path(double *path, uint8_t column, double seconds) noexcept:
    path[column % OF_SLOWEST] += seconds
    if OF_SLOWEST <= column < PATH:
        path[column] += seconds


def deliver(times, paths, senders, receivers, links, latency, durations, columns, busy_until):
    cdef Py_ssize_t nodes = length(times, 0), count = length(senders, 0), all_links = length(busy_until, 0), at, node
    cdef const double *now = floats(times, nodes)
    cdef const double *path = floats(paths, nodes * PATH)
    cdef const int32_t *sender = <int32_t *>address(senders, cnp.NPY_INT32, count)
    cdef const int32_t *receiver = <int32_t *>address(receivers, cnp.NPY_INT32, count)
    cdef const int32_t *link = <int32_t *>address(links, cnp.NPY_INT32, count)
    cdef const double *delay = floats(latency, count)
    cdef const double *duration = floats(durations, count)
    cdef const uint8_t *column = octets(columns, 2 * count)
    cdef double *busy = floats(busy_until, all_links)
    arrivals, arriving_paths, lasts = np.zeros(nodes), np.empty((nodes, PATH)), np.zeros(nodes, dtype=np.int64)
    cdef double *arrival = floats(arrivals, nodes)
    cdef double *arriving = floats(arriving_paths, nodes * PATH)
    cdef int64_t *last = integers(lasts, nodes)
    cdef double end, sent_at, latest = 0
    cdef Py_ssize_t latest_at = 0
    node = -1
    for at in range(count):
        if not (<size_t>sender[at] < <size_t>nodes and <size_t>receiver[at] < <size_t>nodes
                and <size_t>link[at] < <size_t>all_links):
            require(False)
        if receiver[at] != node:  # A receiver's messages mostly follow each other, so its latest stays in registers.
            node = receiver[at]
            latest, latest_at = arrival[node], last[node]
        end = busy[link[at]] = max(now[sender[at]], busy[link[at]]) + duration[at]
        end += delay[at]
        latest_at += (end > latest) * (at - latest_at)  # A branch here could not be predicted.
        latest = max(latest, end)
        arrival[node], last[node] = latest, latest_at
    for node in range(nodes):
        if arrival[node] > 0:
            at = last[node]
            sent_at = now[sender[at]]
            memcpy(arriving, path + <Py_ssize_t>sender[at] * PATH, PATH * sizeof(double))
            if busy[link[at]] > sent_at + duration[at]:
                add_to_path(arriving, column[count + at], arrival[node] - sent_at)
            else:
                add_to_path(arriving, column[at], delay[at])
                add_to_path(arriving, column[count + at], duration[at])
        else:
            memset(arriving, 0, PATH * sizeof(double))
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
