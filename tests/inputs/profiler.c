/* A profiler in the manner of mpiP: while MPI_Pcontrol has it on, it counts calls and the time in them. */
#include <mpi.h>
#include <stdio.h>

static int is_on = 1, starts, polls;
static double waited;
static char name[MPI_MAX_OBJECT_NAME];

int MPI_Pcontrol(const int level, ...) { return is_on = level, MPI_SUCCESS; }

int MPI_Start(MPI_Request *request) { return starts += is_on, PMPI_Start(request); }

int MPI_Test(MPI_Request *request, int *is_done, MPI_Status *status) {
    return polls += is_on && starts, PMPI_Test(request, is_done, status);
}

int MPI_Wait(MPI_Request *request, MPI_Status *status) {
    const double began = PMPI_Wtime();
    const int result = PMPI_Wait(request, status);
    waited += is_on * (PMPI_Wtime() - began);
    return result;
}

int MPI_Waitany(int count, MPI_Request *requests, int *index, MPI_Status *status) {
    const double began = PMPI_Wtime();
    const int result = PMPI_Waitany(count, requests, index, status);
    waited += is_on * (PMPI_Wtime() - began);
    return result;
}

int MPI_Comm_set_name(MPI_Comm comm, const char *given) {
    int kind;
    PMPI_Topo_test(comm, &kind);
    if (kind == MPI_DIST_GRAPH) snprintf(name, sizeof name, "%s", given);
    return PMPI_Comm_set_name(comm, given);
}

int MPI_Finalize(void) {
    int rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) printf("profile,%s,%d,%d,%f\n", name, starts, polls, waited);
    return PMPI_Finalize();
}
