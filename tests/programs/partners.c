/* Each rank sends much to the rank half the job away and little to the next, then prints the CPUs that it is bound
 * to. With an argument, rank 0 instead puts and gets bytes in rank 1's window. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { MUCH = 1 << 20, LITTLE = 1 << 10, PUT = 50000, GET = 7000 };
static char out[MUCH], in[MUCH];

static void shift(int rank, int size, int by, int bytes) {
    MPI_Sendrecv(out, bytes, MPI_BYTE, (rank + by) % size, 0, in, bytes, MPI_BYTE, (rank + size - by) % size, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void one_sided(int rank) {
    char *memory;
    MPI_Win window;
    MPI_Win_allocate(PUT + GET, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    MPI_Win_fence(0, window);
    if (rank == 0) {
        MPI_Put(out, PUT, MPI_BYTE, 1, 0, PUT, MPI_BYTE, window);
        MPI_Get(in, GET, MPI_BYTE, 1, PUT, GET, MPI_BYTE, window);
    }
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void report_binding(int rank) {
    static const char key[] = "Cpus_allowed_list:";
    char line[4096];
    FILE *status = fopen("/proc/self/status", "r");
    if (status == NULL) {
        return;
    }
    while (fgets(line, sizeof line, status) != NULL) {
        if (strncmp(line, key, strlen(key)) == 0) {
            printf("bound %d %s", rank, line + strlen(key));
        }
    }
    fclose(status);
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 1) {
        one_sided(rank);
    } else {
        shift(rank, size, size / 2, MUCH);
        shift(rank, size, 1, LITTLE);
    }
    report_binding(rank);
    return MPI_Finalize();
}
