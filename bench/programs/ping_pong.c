/* Sends eight bytes back and forth between two ranks. Batches take turns: one calls MPI's own functions, and the next
 * calls whatever LD_PRELOAD has put before them. So both see the same cores and the same load. It prints the median
 * seconds of one way for each. With an argument, it asks for MPI_THREAD_MULTIPLE. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCHES = 101, TRIPS = 5000 };

typedef struct {
    int (*send)(const void *, int, MPI_Datatype, int, int, MPI_Comm);
    int (*receive)(void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Status *);
    double seconds[BATCHES];
} Way;

static void *in_mpi_itself(const char *name) {
    Dl_info library;
    dladdr(dlsym(RTLD_DEFAULT, "PMPI_Get_version"), &library);
    return dlsym(dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
}

static double time_batch(const Way *way, int rank) {
    double message = 0;
    const double start = MPI_Wtime();
    for (int step = 0; step < 2 * TRIPS; step++) {
        if (step % 2 == rank) {
            way->send(&message, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD);
        } else {
            way->receive(&message, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
    return (MPI_Wtime() - start) / (2 * TRIPS);
}

static int by_value(const void *a, const void *b) { return *(const double *)a < *(const double *)b ? -1 : 1; }

int main(int argc, char **argv) {
    int rank, provided;
    MPI_Init_thread(&argc, &argv, argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    Way ways[2] = {{in_mpi_itself("MPI_Send"), in_mpi_itself("MPI_Recv"), {0}}, {MPI_Send, MPI_Recv, {0}}};
    for (int batch = 0; batch < 2 * BATCHES; batch++) {
        ways[batch % 2].seconds[batch / 2] = time_batch(&ways[batch % 2], rank);
    }
    for (int way = 0; rank == 0 && way < 2; way++) {
        qsort(ways[way].seconds, BATCHES, sizeof(double), by_value);
        printf("%g ", ways[way].seconds[BATCHES / 2]);
    }
    return MPI_Finalize();
}
