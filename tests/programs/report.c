/* Each rank prints its number, its host, its CPUs, its GPUs, the size of its node-local communicator, and the sum of
 * all ranks' numbers. With an argument, the last rank then exits with that status. */
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void list_cpus(char *text, size_t size) {
    cpu_set_t cpus;
    size_t length = 0;
    sched_getaffinity(0, sizeof cpus, &cpus);
    for (int cpu = 0; cpu < CPU_SETSIZE && length < size; cpu++) {
        if (CPU_ISSET(cpu, &cpus)) {
            length += (size_t)snprintf(text + length, size - length, "%s%d", length > 0 ? "," : "", cpu);
        }
    }
}

int main(int argc, char **argv) {
    int rank, size, local_size, sum;
    char host[256], cpus[4096];
    MPI_Comm node;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &local_size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);

    gethostname(host, sizeof host);
    list_cpus(cpus, sizeof cpus);
    const char *gpus = getenv("CUDA_VISIBLE_DEVICES");
    printf("rank %d %s %s %s %d %d\n", rank, host, cpus, gpus != NULL ? gpus : "-", local_size, sum);
    fflush(stdout);

    MPI_Comm_free(&node);
    MPI_Finalize();
    return argc > 1 && rank == size - 1 ? atoi(argv[1]) : 0;
}
