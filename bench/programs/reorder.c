/* reorder FILE...: gives MPI_Dist_graph_create each graph, with reorder=0 and then reorder=1. A file has lines of
 * source, destination and weight. For each call it prints the weight between hosts, and the median seconds of the
 * slowest rank. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 1024, REPEATS = 11 };

static int destinations[MOST], weights[MOST];

static int read_edges(const char *path, int rank) {
    FILE *file = fopen(path, "r");
    if (!file) exit(2);
    int degree = 0, source;
    while (fscanf(file, "%d %d %d", &source, &destinations[degree], &weights[degree]) == 3) degree += source == rank;
    fclose(file);
    return degree;
}

static double weight_between_hosts(MPI_Comm graph, const char *path) {
    static char hosts[MOST][16];
    char own[MPI_MAX_PROCESSOR_NAME] = {0};
    int rank, length;
    MPI_Get_processor_name(own, &length);
    MPI_Comm_rank(graph, &rank);
    MPI_Allgather(own, sizeof *hosts, MPI_CHAR, hosts, sizeof *hosts, MPI_CHAR, graph);
    double weight = 0, sum;
    for (int edge = read_edges(path, rank) - 1; edge >= 0; edge--) {
        if (memcmp(hosts[destinations[edge]], own, sizeof *hosts)) weight += weights[edge];
    }
    MPI_Allreduce(&weight, &sum, 1, MPI_DOUBLE, MPI_SUM, graph);
    return sum;
}

static int by_value(const void *a, const void *b) { return *(const double *)a < *(const double *)b ? -1 : 1; }

static void measure(const char *path, int rank, int reorder) {
    double seconds[REPEATS], weight = 0;
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        const int degree = read_edges(path, rank);
        MPI_Comm graph;
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();
        MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &rank, &degree, destinations, weights, MPI_INFO_NULL, reorder, &graph);
        const double own = MPI_Wtime() - start;
        MPI_Allreduce(&own, &seconds[repeat], 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        weight = weight_between_hosts(graph, path);
        MPI_Comm_free(&graph);
    }
    qsort(seconds, REPEATS, sizeof *seconds, by_value);
    if (rank == 0) printf("%.0f %g ", weight, seconds[REPEATS / 2]);
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int file = 1; file < argc; file++) {
        measure(argv[file], rank, 0);
        measure(argv[file], rank, 1);
        if (rank == 0) puts("");
    }
    return MPI_Finalize();
}
