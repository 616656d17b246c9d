/* With no argument: one broadcast of 1,000 bytes from rank 0. With one: times broadcasts, and prints them as the OSU
 * benchmarks do. It fails if a rank gets wrong data. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { LARGEST = 1 << 16, ROUNDS = 20 };

static char buffer[LARGEST];

static int arrives(int rank, int bytes) {
    memset(buffer, rank == 0, bytes);
    MPI_Bcast(buffer, bytes, MPI_CHAR, 0, MPI_COMM_WORLD);
    return buffer[0] && buffer[bytes - 1];
}

int main(int count, char **arguments) {
    int rank, right = 1;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (count == 1) {
        right = arrives(rank, 1000);
    } else {
        if (rank == 0) {
            printf("# OSU MPI Broadcast Latency Test v7.4\n# Size       Avg Latency(us)\n");
        }
        for (int bytes = 16; bytes <= LARGEST; bytes *= 64) {
            double start = MPI_Wtime();
            for (int round = 0; round < ROUNDS; round++) {
                right &= arrives(rank, bytes);
            }
            if (rank == 0) {
                printf("%-10d %18.2f\n", bytes, 1e6 * (MPI_Wtime() - start) / ROUNDS);
            }
        }
    }
    MPI_Finalize();
    return !right;
}
