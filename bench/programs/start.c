/* Prints the times at which the last rank entered main and left MPI_Init. Each rank exchanges bytes with the one half
 * the job away, so that there is something to gain. */
#include <mpi.h>
#include <stdio.h>
#include <time.h>

enum { BYTES = 1 << 16 };
static char out[BYTES], in[BYTES];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

int main(int argc, char **argv) {
    double own[2] = {now()}, last[2];
    int rank, size;
    MPI_Init(&argc, &argv);
    own[1] = now();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const int partner = (rank + size / 2) % size;
    MPI_Sendrecv(out, BYTES, MPI_BYTE, partner, 0, in, BYTES, MPI_BYTE, partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Reduce(own, last, 2, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("%.4f %.4f\n", last[0], last[1]);
    return MPI_Finalize();
}
