/* DOG on a ring of ranks in C, with a persistent neighbourhood collective: the limit that dog_mpi is measured against.
 *
 *     mpirun -n N dog ROUNDS FEATURES STEP [FEATURES.npy LABELS.npy]
 *
 * It reads shards of ROUNDS rows for each node, or draws the synthetic stream with dog_mpi's own vectorised generator,
 * since libm would be an easier rival. The gradient is fused into the mixing. Prints the loop's seconds and the loss. */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../dog_mpi/kernels/compiled/drawing.h"

#define L2 0.001
#define BLOCK 1024

static const double *map_npy(const char *path) {
    int file = open(path, O_RDONLY);
    const unsigned char *bytes = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ, MAP_SHARED, file, 0);
    if (bytes == MAP_FAILED) perror(path), MPI_Abort(MPI_COMM_WORLD, 1);
    return (const double *)(bytes + 10 + bytes[8] + 256 * bytes[9]);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const long rounds = atol(argv[1]), width = atol(argv[2]);
    const double step = atof(argv[3]), *stored = argc > 4 ? map_npy(argv[4]) : NULL, *stored_labels = stored ? map_npy(argv[5]) : NULL;

    int peers[2] = {(rank + 1) % size, (rank + size - 1) % size}, degree = size > 2 ? 2 : 1;
    const double weight = 1.0 / (degree + 1);
    double *restrict x = calloc(width, 8), *restrict theirs = calloc(2 * width, 8);
    double *drawn = stored ? NULL : malloc(BLOCK * width * 8), labels[BLOCK], drifts[BLOCK], losses[BLOCK], sums[BLOCK];
    MPI_Comm ring;
    MPI_Request exchange;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, degree, peers, MPI_UNWEIGHTED, degree, peers, MPI_UNWEIGHTED,
                                   MPI_INFO_NULL, 0, &ring);
    int counts[2] = {width, width}, from_start[2] = {0, 0}, in_turn[2] = {0, width};
    MPI_Neighbor_alltoallv_init(x, counts, from_start, MPI_DOUBLE, theirs, counts, in_turn, MPI_DOUBLE, ring,
                                MPI_INFO_NULL, &exchange);

    const int64_t node = rank;
    const double centre = sin(rank + 1);
    double total = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    const double began = MPI_Wtime();
    for (long first = 0; first < rounds; first += BLOCK) {
        const long count = smaller(BLOCK, rounds - first);
        for (long t = 0; t < count; t++) {
            if (stored) labels[t] = stored_labels[rank * rounds + first + t];
            else drifts[t] = 0.5 * sin(first + t + 1);
        }
        if (!stored) draw_samples(&(Drawing){drawn, labels, &node, &centre, drifts, 1, count, width, first, 0, 0, 0.1, 1});
        for (long t = 0; t < count; t++) {
            const double *restrict a = stored ? stored + (rank * rounds + first + t) * width : drawn + t * width;
            MPI_Start(&exchange);
            double score = 0, square = 0;
#pragma omp simd reduction(+ : score, square)
            for (long j = 0; j < width; j++) score += a[j] * x[j], square += x[j] * x[j];
            const double margin = labels[t] * score, decay = exp(-fabs(margin));
            losses[t] = log1p(decay) + fmax(-margin, 0) + L2 / 2 * square;
            const double push = step * labels[t] * (margin < 0 ? 1 : decay) / (1 + decay), keep = weight - step * L2;
#ifdef MPICH /* Its MPI_Wait yields after each poll, which would make this an easier rival. */
            MPI_Waitany(1, &exchange, &(int){0}, MPI_STATUS_IGNORE);
#else
            MPI_Wait(&exchange, MPI_STATUS_IGNORE);
#endif
            if (degree == 1)
                for (long j = 0; j < width; j++) x[j] = keep * x[j] + weight * theirs[j] + push * a[j];
            else
                for (long j = 0; j < width; j++) x[j] = keep * x[j] + weight * (theirs[j] + theirs[width + j]) + push * a[j];
        }
        MPI_Reduce(losses, sums, count, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
        for (long t = 0; rank == 0 && t < count; t++) total += sums[t];
    }
    if (rank == 0) printf("%.9g %.17g\n", MPI_Wtime() - began, total / rounds / size);
    MPI_Request_free(&exchange);
    return MPI_Finalize();
}
