/* The exchanges of `bench` on a ring of ranks, in C.
 *
 *     mpirun -n N exchange BYTES...
 *
 * For each size and transport it prints the transport, the size, and the mean over the ranks of an exchange's seconds. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SECONDS 0.05
#define LEAST_EXCHANGES 100

enum { PERSISTENT, NONBLOCKING, POINT_TO_POINT, ALLREDUCE, TRANSPORTS };
static const char *names[] = {"persistent", "nonblocking", "point-to-point", "allreduce"};

static MPI_Comm ring, everyone;
static int degree, peers[2], counts[2], from_start[2], in_turn[2];
static char *outbox, *inbox;
static MPI_Request requests[4];

/* By the library's quickest calls, as in comm/exchange.py. */
static void finish(int count) {
#ifdef MPICH_VERSION
    int done = 0, which[4];
    if (count == 1) MPI_Waitany(1, requests, which, MPI_STATUS_IGNORE);
    while (count > 1 && done != MPI_UNDEFINED) MPI_Waitsome(count, requests, &done, which, MPI_STATUSES_IGNORE);
#else
    if (count == 1) MPI_Wait(requests, MPI_STATUS_IGNORE);
    else MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
#endif
}

/* This rank's seconds for each of so many exchanges in a row. */
static double seconds_each(int transport, long exchanges) {
    MPI_Barrier(MPI_COMM_WORLD);
    const double began = MPI_Wtime();
    for (long done = 0; done < exchanges; done++) {
        if (transport == PERSISTENT) MPI_Start(requests);
        else if (transport == POINT_TO_POINT) MPI_Startall(2 * degree, requests);
        else if (transport == NONBLOCKING)
            MPI_Ineighbor_alltoallv(outbox, counts, from_start, MPI_BYTE, inbox, counts, in_turn, MPI_BYTE, ring, requests);
        else MPI_Iallreduce(MPI_IN_PLACE, inbox, (counts[0] + 7) / 8, MPI_DOUBLE, MPI_SUM, everyone, requests);
        finish(transport == POINT_TO_POINT ? 2 * degree : 1);
    }
    return (MPI_Wtime() - began) / exchanges;
}

/* Returns the number of persistent requests that it made. */
static int prepare(int transport, int bytes) {
    memset(outbox, 1, bytes), memset(inbox, 0, 2 * (size_t)bytes + 8);
    counts[0] = counts[1] = in_turn[1] = bytes;
    if (transport == PERSISTENT)
        MPI_Neighbor_alltoallv_init(outbox, counts, from_start, MPI_BYTE, inbox, counts, in_turn, MPI_BYTE, ring,
                                    MPI_INFO_NULL, requests);
    for (int peer = 0; transport == POINT_TO_POINT && peer < degree; peer++) {
        MPI_Recv_init(inbox + in_turn[peer], bytes, MPI_BYTE, peers[peer], 0, everyone, requests + peer);
        MPI_Send_init(outbox, bytes, MPI_BYTE, peers[peer], 0, everyone, requests + degree + peer);
    }
    return transport == PERSISTENT ? 1 : transport == POINT_TO_POINT ? 2 * degree : 0;
}

int main(int argc, char **argv) {
    int rank, size, threads;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threads);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    degree = size > 2 ? 2 : 1, peers[0] = (rank + 1) % size, peers[1] = (rank + size - 1) % size;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, degree, peers, MPI_UNWEIGHTED, degree, peers, MPI_UNWEIGHTED,
                                   MPI_INFO_NULL, 0, &ring);
    MPI_Comm_dup(MPI_COMM_WORLD, &everyone);
    for (int word = 1; word < argc; word++) {
        const int bytes = atoi(argv[word]);
        for (int transport = 0; transport < TRANSPORTS; transport++) {
            outbox = malloc(bytes), inbox = malloc(2 * (size_t)bytes + 8);
            const int made = prepare(transport, bytes);
            seconds_each(transport, 2);
            double slowest = seconds_each(transport, LEAST_EXCHANGES), sum;
            MPI_Allreduce(MPI_IN_PLACE, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
            const long exchanges = SECONDS / slowest;
            const double own = seconds_each(transport, exchanges > LEAST_EXCHANGES ? exchanges : LEAST_EXCHANGES);
            MPI_Reduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
            if (rank == 0) printf("%s %d %.9g\n", names[transport], bytes, sum / size);
            for (int request = 0; request < made; request++) MPI_Request_free(requests + request);
            free(outbox), free(inbox);
        }
    }
    return MPI_Finalize();
}
