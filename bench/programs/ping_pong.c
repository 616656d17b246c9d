/* Sends eight bytes back and forth between two ranks, and prints the seconds that the quickest batch took one way. */
#include <mpi.h>
#include <stdio.h>

enum { BATCHES = 50, TRIPS = 10000 };

int main(int argc, char **argv) {
    int rank, provided;
    MPI_Init_thread(&argc, &argv, argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double message = 0, quickest = 1e9;
    for (int batch = 0; batch < BATCHES; batch++) {
        const double start = MPI_Wtime();
        for (int step = 0; step < 2 * TRIPS; step++) {
            if (step % 2 == rank) {
                MPI_Send(&message, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD);
            } else {
                MPI_Recv(&message, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            }
        }
        const double seconds = (MPI_Wtime() - start) / (2 * TRIPS);
        if (seconds < quickest) quickest = seconds;
    }
    if (rank == 0) printf("%g\n", quickest);
    return MPI_Finalize();
}
