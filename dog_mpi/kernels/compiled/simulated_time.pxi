cdef enum:
    CAUSES = 4
    LATENCY = 0


def deliver(times, senders, receivers, links, latency, durations, limits, busy_until):
    cdef Py_ssize_t nodes = length(times, 0), count = length(senders, 0), all_links = length(busy_until, 0), at, node
    cdef const double *now = floats(times, nodes)
    cdef const int32_t *sender = <int32_t *>address(senders, cnp.NPY_INT32, count)
    cdef const int32_t *receiver = <int32_t *>address(receivers, cnp.NPY_INT32, count)
    cdef const int32_t *link = <int32_t *>address(links, cnp.NPY_INT32, count)
    cdef const double *delay = floats(latency, count)
    cdef const double *duration = floats(durations, count)
    cdef const uint8_t *limit = octets(limits, count)
    cdef double *busy = floats(busy_until, all_links)
    cdef double end
    arrivals, under_way, reasons = np.zeros(nodes), np.zeros(nodes), np.zeros(nodes, dtype=np.int64)
    cdef double *arrival = floats(arrivals, nodes)
    cdef double *taken = floats(under_way, nodes)
    cdef int64_t *reason = integers(reasons, nodes)  # At first, the place of the node's last message.
    for at in range(count):
        node = receiver[at]
        if not (0 <= sender[at] < nodes and 0 <= node < nodes and 0 <= link[at] < all_links):
            require(False)
        end = busy[link[at]] = max(now[sender[at]], busy[link[at]]) + duration[at]
        end += delay[at]
        if end > arrival[node]:
            arrival[node], reason[node] = end, at
    for node in range(nodes):
        if arrival[node] > 0:
            at = reason[node]
            taken[node] = arrival[node] - now[sender[at]]
            reason[node] = CAUSES * <int64_t>link[at] + (LATENCY if 2 * delay[at] >= taken[node] else limit[at])
    return arrivals, under_way, reasons


def wait_for_arrivals(times, arrivals, under_way, reasons, waits):
    cdef Py_ssize_t nodes = length(times, 0), count = length(waits, 0), node
    cdef double *now = floats(times, nodes)
    cdef const double *arrival = floats(arrivals, nodes)
    cdef const double *taken = floats(under_way, nodes)
    cdef const int64_t *reason = integers(reasons, nodes)
    cdef double *waited = floats(waits, count)
    for node in range(nodes):
        if arrival[node] > now[node]:
            require(0 <= reason[node] < count)
            waited[reason[node]] += min(arrival[node] - now[node], taken[node])
            now[node] = arrival[node]
