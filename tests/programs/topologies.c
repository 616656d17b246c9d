/* Makes each kind of topology with reorder=1 on twelve ranks, and aborts unless its neighbours, weights and neighbour
 * collectives are as the standard says. For each it prints "KIND MOVED CUT": how many processes got another rank, and
 * the weight of the edges between hosts.
 *
 * With an argument, the ranks claim to be dealt out in turn over three nodes of Slurm. With a second one, rank 0
 * kills the process that $LISTENER names once all ranks have started. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RANKS = 12, MOST = 4, NAME = 64 };

static int world_rank;
static char host[NAME];

#define CHECK(condition)                                                                                               \
    if (!(condition)) {                                                                                                \
        fprintf(stderr, "line %d fails on rank %d\n", __LINE__, world_rank);                                           \
        MPI_Abort(MPI_COMM_WORLD, 1);                                                                                  \
    }

typedef struct {
    int degree, ranks[MOST], weights[MOST];
} Neighbours;

/* A directed graph of uneven degrees, in which the last rank has no edge. 0 is no edge. */
static int weight_of(int from, int to) {
    if (from == RANKS - 1 || to == RANKS - 1) return 0;
    if (to == (from + 1) % (RANKS - 1)) return 100 + from;
    return from % 2 && to == (from + 4) % (RANKS - 1) ? 1 + from : 0;
}

/* In falling order, which no library would choose itself. */
static Neighbours neighbours_of(int rank, int is_outgoing) {
    Neighbours found = {0};
    for (int other = RANKS - 1; other >= 0; other--) {
        const int weight = is_outgoing ? weight_of(rank, other) : weight_of(other, rank);
        if (!weight) continue;
        found.ranks[found.degree] = other;
        found.weights[found.degree++] = weight;
    }
    return found;
}

static int rank_in(MPI_Comm comm) {
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

/* Each block says who sent it to whom, and from which host. */
static void exchange(const char *kind, MPI_Comm comm, const Neighbours *in, const Neighbours *out) {
    struct {
        int from, to;
        char host[NAME];
    } sent[MOST] = {0}, received[MOST] = {0};
    for (int index = 0; index < out->degree; index++) {
        sent[index].from = rank_in(comm);
        sent[index].to = out->ranks[index];
        strcpy(sent[index].host, host);
    }
    MPI_Neighbor_alltoall(sent, sizeof *sent, MPI_BYTE, received, sizeof *received, MPI_BYTE, comm);
    int own[2] = {rank_in(comm) != world_rank, 0}, sums[2];
    for (int index = 0; index < in->degree; index++) {
        if (in->ranks[index] == MPI_PROC_NULL) continue;
        CHECK(received[index].from == in->ranks[index] && received[index].to == rank_in(comm));
        if (strcmp(received[index].host, host)) own[1] += in->weights[index];
    }
    MPI_Reduce(own, sums, 2, MPI_INT, MPI_SUM, 0, comm);
    if (rank_in(comm) == 0) printf("%s %d %d\n", kind, sums[0], sums[1]);
    fflush(stdout);
    MPI_Comm_free(&comm);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void grid(const char *kind, int rows, int columns, int reorder) {
    MPI_Comm comm;
    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){rows, columns}, (int[]){0, 1}, reorder, &comm);
    CHECK((comm == MPI_COMM_NULL) == (world_rank >= rows * columns));
    if (comm == MPI_COMM_NULL) {
        MPI_Barrier(MPI_COMM_WORLD);
        return;
    }
    Neighbours around = {4, {0}, {1, 1, 1, 1}};
    MPI_Cart_shift(comm, 0, 1, &around.ranks[0], &around.ranks[1]);
    MPI_Cart_shift(comm, 1, 1, &around.ranks[2], &around.ranks[3]);
    const int rank = rank_in(comm), row = rank / columns;
    CHECK(around.ranks[0] == (row ? rank - columns : MPI_PROC_NULL));
    CHECK(around.ranks[3] == row * columns + (rank + 1) % columns);
    exchange(kind, comm, &around, &around);
}

static void check_graph(const char *kind, MPI_Comm comm, int has_weights, int keeps_order) {
    const int rank = rank_in(comm);
    Neighbours found[2];
    int is_weighted;
    MPI_Dist_graph_neighbors_count(comm, &found[0].degree, &found[1].degree, &is_weighted);
    CHECK(!is_weighted == !has_weights && found[0].degree <= MOST && found[1].degree <= MOST);
    MPI_Dist_graph_neighbors(comm, found[0].degree, found[0].ranks, found[0].weights, found[1].degree, found[1].ranks,
                             found[1].weights);
    for (int side = 0; side < 2; side++) {
        const Neighbours given = neighbours_of(rank, side);
        CHECK(found[side].degree == given.degree);
        for (int index = 0; index < given.degree; index++) {
            const int other = found[side].ranks[index], weight = side ? weight_of(rank, other) : weight_of(other, rank);
            CHECK(weight && (!keeps_order || other == given.ranks[index]));
            if (!has_weights) found[side].weights[index] = 1;
            CHECK(!has_weights || found[side].weights[index] == weight);
        }
    }
    exchange(kind, comm, &found[0], &found[1]);
}

static void adjacent(const char *kind, int has_weights) {
    const Neighbours in = neighbours_of(world_rank, 0), out = neighbours_of(world_rank, 1);
    // Through a volatile, since gcc takes Open MPI's small constants for arrays of no size.
    const int *volatile in_weights = !has_weights ? MPI_UNWEIGHTED : in.degree ? in.weights : MPI_WEIGHTS_EMPTY;
    const int *volatile out_weights = !has_weights ? MPI_UNWEIGHTED : out.degree ? out.weights : MPI_WEIGHTS_EMPTY;
    MPI_Comm comm;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, in.degree, in.ranks, in_weights, out.degree, out.ranks, out_weights,
                                   MPI_INFO_NULL, 1, &comm);
    check_graph(kind, comm, has_weights, 1);
}

/* Each process gives the edges of another rank. */
static void distributed(void) {
    const int source = (world_rank + 5) % RANKS;
    const Neighbours out = neighbours_of(source, 1);
    MPI_Comm comm;
    MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &source, &out.degree, out.ranks, out.weights, MPI_INFO_NULL, 1, &comm);
    check_graph("distributed", comm, 1, 0);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    world_rank = rank_in(MPI_COMM_WORLD);
    if (argc > 1) setenv("SLURMD_NODENAME", (const char *[]){"a", "b", "c"}[world_rank % 3], 1);
    if (argc > 2) MPI_Barrier(MPI_COMM_WORLD);
    if (argc > 2 && world_rank == 0) kill(atoi(getenv("LISTENER")), SIGKILL);
    char processor[MPI_MAX_PROCESSOR_NAME];
    int length;
    MPI_Get_processor_name(processor, &length);
    snprintf(host, NAME, "%.30s %.30s", processor, getenv("SLURMD_NODENAME") ? getenv("SLURMD_NODENAME") : "");
    grid("fixed", 3, 4, 0);
    grid("grid", 3, 4, 1);
    grid("smaller", 2, 5, 1);
    adjacent("adjacent", 1);
    adjacent("unweighted", 0);
    distributed();
    return MPI_Finalize();
}
