/* Sends known traffic on six ranks.
 *
 *   exchanges exact     uses the calls that are counted exactly, and prints "expect FROM TO BYTES" for each message
 *   exchanges threads   does the same for sends from four threads at once
 *   exchanges freed     does the same for a send whose communicator and datatype another thread frees
 *   exchanges models    makes one call of each other collective, whose size tells it from the others
 *   exchanges late      has rank 0 sleep for a second, while the others wait in MPI
 *   exchanges jump      has rank 0 leave an MPI call through its error handler, and then makes a ring
 *   exchanges spawn     sends to a process that it has spawned
 */
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { RANKS = 6, ROOM = 1 << 18, THREADS = 4 };

static int world_rank;
static char out[ROOM], in[ROOM];

static int in_world(MPI_Comm comm, int rank) {
    MPI_Group group, world;
    int is_inter, translated;
    MPI_Comm_test_inter(comm, &is_inter);
    is_inter ? MPI_Comm_remote_group(comm, &group) : MPI_Comm_group(comm, &group);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_translate_ranks(group, 1, &rank, world, &translated);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    return translated;
}

static void expect(int from, int to, int bytes) {
    if (from != to) dprintf(STDOUT_FILENO, "expect %d %d %d\n", from, to, bytes);
}

static void expect_to(MPI_Comm comm, int rank, int bytes) {
    if (rank != MPI_PROC_NULL) expect(world_rank, in_world(comm, rank), bytes);
}

static int rank_in(MPI_Comm comm, int steps) {
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    return (rank + steps + size) % size;
}

static void sends(MPI_Comm comm) {
    const int next = rank_in(comm, 1), previous = rank_in(comm, -1);
    int (*const blocking[])(const void *, int, MPI_Datatype, int, int, MPI_Comm) = {MPI_Send, MPI_Bsend, MPI_Ssend,
                                                                                    MPI_Rsend};
    typedef int (*Starts)(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
    const Starts immediate[] = {MPI_Isend, MPI_Ibsend, MPI_Issend, MPI_Irsend};
    const Starts persistent[] = {MPI_Send_init, MPI_Bsend_init, MPI_Ssend_init, MPI_Rsend_init};
    MPI_Datatype strided;
    MPI_Type_vector(3, 2, 5, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    for (int mode = 0; mode < 4; mode++) {
        MPI_Request receives[5], send;
        for (int index = 0; index < 5; index++) {
            MPI_Irecv(in + 4096 * index, 4096, MPI_PACKED, previous, 0, comm, &receives[index]);
        }
        MPI_Barrier(comm);
        blocking[mode](out, 10 + mode, MPI_DOUBLE, next, 0, comm);
        expect_to(comm, next, 8 * (10 + mode));
        immediate[mode](out, 2 + mode, strided, next, 0, comm, &send);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        expect_to(comm, next, 24 * (2 + mode));
        persistent[mode](out, 700 + mode, MPI_INT, next, 0, comm, &send);
        for (int start = 0; start < 3; start++) {
            start ? MPI_Startall(1, &send) : MPI_Start(&send);
            MPI_Wait(&send, MPI_STATUS_IGNORE);
            expect_to(comm, next, 4 * (700 + mode));
        }
        MPI_Request_free(&send);
        MPI_Status statuses[5];
        MPI_Waitall(5, receives, statuses);
    }
    MPI_Type_free(&strided);

    // A receive may get the handle of a send that was freed.
    MPI_Request receive;
    MPI_Recv_init(in, 9, MPI_CHAR, next, 0, comm, &receive);
    MPI_Start(&receive);
    MPI_Send(out, 9, MPI_CHAR, previous, 0, comm);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    MPI_Request_free(&receive);
    expect_to(comm, previous, 9);
    MPI_Sendrecv(out, 31, MPI_CHAR, previous, 0, in, 99, MPI_CHAR, next, 0, comm, MPI_STATUS_IGNORE);
    expect_to(comm, previous, 31);
    MPI_Sendrecv_replace(in, 37, MPI_SHORT, next, 0, previous, 0, comm, MPI_STATUS_IGNORE);
    expect_to(comm, next, 74);
    MPI_Send(out, 1000, MPI_CHAR, MPI_PROC_NULL, 0, comm);
}

static void expect_to_each(MPI_Comm comm, int peers, const int *counts, int size) {
    for (int peer = 0; peer < peers; peer++) {
        if (counts[peer]) expect_to(comm, peer, size * counts[peer]);
    }
}

static void collectives(MPI_Comm comm) {
    const int own = rank_in(comm, 0), size = rank_in(comm, -1 - own) + 1, root = 1;
    int sent[RANKS], received[RANKS], same[RANKS], both[RANKS], offsets[RANKS], bytes[RANKS];
    MPI_Datatype sent_types[RANKS], received_types[RANKS];
    for (int peer = 0; peer < size; peer++) {
        sent[peer] = 2 * own + peer;
        received[peer] = 2 * peer + own;
        same[peer] = 11;
        both[peer] = own + peer;
        offsets[peer] = 256 * peer;
        sent_types[peer] = peer % 2 ? MPI_INT : MPI_DOUBLE;
        received_types[peer] = own % 2 ? MPI_INT : MPI_DOUBLE;
        bytes[peer] = sent[peer] * (peer % 2 ? 4 : 8);
    }
    MPI_Request request;
    MPI_Alltoall(out, 11, MPI_INT, in, 11, MPI_INT, comm);
    expect_to_each(comm, size, same, 4);
    MPI_Ialltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 11, MPI_DOUBLE, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_to_each(comm, size, same, 8);
    MPI_Alltoallv(out, sent, offsets, MPI_INT, in, received, offsets, MPI_INT, comm);
    expect_to_each(comm, size, sent, 4);
    MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, in, both, offsets, MPI_SHORT, comm);
    expect_to_each(comm, size, both, 2);
    MPI_Alltoallw(out, sent, offsets, sent_types, in, received, offsets, received_types, comm);
    expect_to_each(comm, size, bytes, 1);

    own == root ? MPI_Gather(MPI_IN_PLACE, 5, MPI_DATATYPE_NULL, in, 13, MPI_INT, root, comm)
                : MPI_Gather(out, 13, MPI_INT, NULL, 0, MPI_INT, root, comm);
    expect_to(comm, root, 52);
    MPI_Gatherv(out, 2 * own + root, MPI_INT, in, received, offsets, MPI_INT, root, comm);
    expect_to(comm, root, 4 * (2 * own + root));
    MPI_Scatter(out, 11, MPI_SHORT, in, 11, MPI_SHORT, root, comm);
    if (own == root) expect_to_each(comm, size, same, 2);
    MPI_Iscatterv(out, sent, offsets, MPI_INT, in, 2 * root + own, MPI_INT, root, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (own == root) expect_to_each(comm, size, sent, 4);

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    MPI_Alltoallv_init(out, sent, offsets, MPI_INT, in, received, offsets, MPI_INT, comm, MPI_INFO_NULL, &request);
    for (int start = 0; start < 2; start++) {
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        expect_to_each(comm, size, sent, 4);
    }
    MPI_Request_free(&request);
#endif
#if MPI_VERSION >= 4
    MPI_Count large_sent[RANKS], large_received[RANKS];
    MPI_Aint large_offsets[RANKS];
    for (int peer = 0; peer < size; peer++) {
        large_sent[peer] = sent[peer];
        large_received[peer] = received[peer];
        large_offsets[peer] = offsets[peer];
    }
    MPI_Alltoallv_c(out, large_sent, large_offsets, MPI_INT, in, large_received, large_offsets, MPI_INT, comm);
    expect_to_each(comm, size, sent, 4);
#endif
}

static void between_groups(MPI_Comm half) {
    MPI_Comm inter;
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, RANKS - 1 - world_rank % 2, 7, &inter);
    const int own = rank_in(half, 0), same[] = {3, 3, 3}, is_odd = world_rank % 2;
    MPI_Sendrecv(out, 41, MPI_CHAR, own, 0, in, 41, MPI_CHAR, own, 0, inter, MPI_STATUS_IGNORE);
    expect_to(inter, own, 41);
    MPI_Alltoall(out, 3, MPI_INT, in, 3, MPI_INT, inter);
    expect_to_each(inter, 3, same, 4);
    MPI_Gather(out, 17, MPI_INT, in, 17, MPI_INT, is_odd ? 2 : own == 2 ? MPI_ROOT : MPI_PROC_NULL, inter);
    if (is_odd) expect_to(inter, 2, 68);
    MPI_Comm_free(&inter);
}

static void neighbours(MPI_Comm comm) {
    MPI_Comm grid, graph;
    MPI_Cart_create(comm, 2, (int[]){2, 3}, (int[]){0, 1}, 0, &grid);
    int around[4];
    MPI_Cart_shift(grid, 0, 1, &around[0], &around[1]);
    MPI_Cart_shift(grid, 1, 1, &around[2], &around[3]);
    const int offsets[] = {0, 100, 200, 300}, sent[] = {1, 2, 3, 4}, received[] = {2, 1, 4, 3};
    MPI_Neighbor_allgather(out, 5, MPI_INT, in, 5, MPI_INT, grid);
    MPI_Neighbor_alltoallv(out, sent, offsets, MPI_INT, in, received, offsets, MPI_INT, grid);
    for (int side = 0; side < 4; side++) {
        expect_to(grid, around[side], 20);
        expect_to(grid, around[side], 4 * sent[side]);
    }
    MPI_Comm_free(&grid);

    const int sources[] = {rank_in(comm, -2), rank_in(comm, -1)}, destinations[] = {rank_in(comm, 2), rank_in(comm, 1)};
    MPI_Dist_graph_create_adjacent(comm, 2, sources, sent, 2, destinations, sent, MPI_INFO_NULL, 0, &graph);
    const MPI_Aint places[] = {0, 100};
    const MPI_Datatype types[] = {MPI_DOUBLE, MPI_SHORT};
    MPI_Neighbor_alltoallw(out, sent, places, types, in, sent, places, types, graph);
    expect_to(graph, destinations[0], 8);
    expect_to(graph, destinations[1], 4);
    MPI_Comm_free(&graph);
}

static void one_sided(MPI_Comm comm) {
    const int next = rank_in(comm, 1), target = in_world(comm, next);
    int *memory, one = 1, old[2];
    MPI_Win window;
    MPI_Win_allocate(4096, 4, MPI_INFO_NULL, comm, &memory, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out, 50, MPI_INT, next, 0, 50, MPI_INT, window);
    expect(world_rank, target, 200);
    MPI_Get(in, 70, MPI_INT, next, 100, 70, MPI_INT, window);
    expect(target, world_rank, 280);
    MPI_Accumulate(out, 6, MPI_INT, next, 200, 6, MPI_INT, MPI_SUM, window);
    expect(world_rank, target, 24);
    MPI_Get_accumulate(out, 7, MPI_INT, in + 1000, 7, MPI_INT, next, 300, 7, MPI_INT, MPI_NO_OP, window);
    expect(target, world_rank, 28);
    MPI_Fetch_and_op(&one, &old[0], MPI_INT, next, 400, MPI_SUM, window);
    expect(world_rank, target, 4);
    expect(target, world_rank, 4);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static int send_from_callback(MPI_Comm comm, int key, void *value, void *extra) {
    (void)comm, (void)key, (void)value, (void)extra;
    const MPI_Comm world = MPI_COMM_WORLD;
    MPI_Sendrecv_replace(in, 43, MPI_CHAR, rank_in(world, 1), 0, rank_in(world, -1), 0, world, MPI_STATUS_IGNORE);
    expect_to(world, rank_in(world, 1), 43);
    return MPI_SUCCESS;
}

/* One runs in MPI_Comm_free, and one in MPI_Finalize. */
static void callbacks(void) {
    int key;
    MPI_Comm copy;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, send_from_callback, &key, NULL);
    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    MPI_Comm_set_attr(copy, key, NULL);
    MPI_Comm_free(&copy);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

static void exact(void) {
    static char attached[ROOM];
    MPI_Buffer_attach(attached, ROOM);
    // Each communicator may get the handle of the one before it.
    for (int colours = 1; colours <= 2; colours++) {
        MPI_Comm reversed;
        MPI_Comm_split(MPI_COMM_WORLD, world_rank % colours, -world_rank, &reversed);
        sends(reversed);
        collectives(reversed);
        colours == 1 ? one_sided(reversed) : between_groups(reversed);
        if (colours == 1) neighbours(reversed);
        MPI_Comm_free(&reversed);
    }
    sends(MPI_COMM_WORLD);
    callbacks();
}

static MPI_Comm of_thread[THREADS];

static void *send_often(void *argument) {
    const int thread = (intptr_t)argument;
    enum { BATCH = 500 };
    const MPI_Comm comm = of_thread[thread];
    char own[BATCH][16];
    MPI_Request requests[2 * BATCH];
    MPI_Status statuses[2 * BATCH];
    for (int step = 1; step < RANKS; step++) {
        for (int index = 0; index < BATCH; index++) {
            MPI_Irecv(own[index], 16, MPI_CHAR, rank_in(comm, -step), 0, comm, &requests[index]);
            MPI_Isend(out, 1 + thread, MPI_CHAR, rank_in(comm, step), 0, comm, &requests[BATCH + index]);
        }
        MPI_Waitall(2 * BATCH, requests, statuses);
        expect_to(comm, rank_in(comm, step), BATCH * (1 + thread));
    }
    return NULL;
}

static void threads(void) {
    pthread_t started[THREADS];
    for (int thread = 0; thread < THREADS; thread++) {
        MPI_Comm_split(MPI_COMM_WORLD, 0, thread % 2 ? world_rank : -world_rank, &of_thread[thread]);
    }
    for (intptr_t thread = 0; thread < THREADS; thread++) {
        pthread_create(&started[thread], NULL, send_often, (void *)thread);
    }
    for (int thread = 0; thread < THREADS; thread++) pthread_join(started[thread], NULL);
}

static MPI_Datatype of_four;

static void *send_and_wait(void *unused) {
    MPI_Ssend(out, 1, of_four, 1, 0, of_thread[0]);
    return unused;
}

static void freed(void) {
    MPI_Comm_dup(MPI_COMM_WORLD, &of_thread[0]);
    MPI_Type_contiguous(4, MPI_INT, &of_four);
    MPI_Type_commit(&of_four);
    pthread_t sender;
    if (world_rank == 0) pthread_create(&sender, NULL, send_and_wait, NULL);
    if (world_rank == 1) MPI_Probe(0, 0, of_thread[0], MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) {
        MPI_Type_free(&of_four);
        MPI_Comm_free(&of_thread[0]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 1) MPI_Recv(in, 4, MPI_INT, 0, 0, of_thread[0], MPI_STATUS_IGNORE);
    if (world_rank == 0) pthread_join(sender, NULL);
    if (world_rank == 0) expect(0, 1, 16);
}

static void models(void) {
    MPI_Scan(out, in, 1, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD);
    MPI_Bcast(in, 10, MPI_BYTE, 1, MPI_COMM_WORLD);
    MPI_Reduce(out, in, 100, MPI_BYTE, MPI_BOR, 0, MPI_COMM_WORLD);
    MPI_Allreduce(out, in, 1000, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD);
    MPI_Allgather(out, 2000, MPI_BYTE, in, 2000, MPI_BYTE, MPI_COMM_WORLD);
    MPI_Reduce_scatter_block(out, in, 4000, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD);
    MPI_Allreduce(out, in, 200000, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD);
}

static jmp_buf before_call;

// cppcheck-suppress constParameter
static void jump_back(MPI_Comm *comm, int *error, ...) {
    (void)comm, (void)error;
    longjmp(before_call, 1);
}

static void jump(void) {
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(jump_back, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    if (world_rank == 0 && !setjmp(before_call)) MPI_Send(out, 1, MPI_BYTE, RANKS, 0, MPI_COMM_WORLD);
    MPI_Comm ring;
    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){rank_in(MPI_COMM_WORLD, -1 - world_rank) + 1}, (int[]){1}, 1, &ring);
}

static void spawn(const char *program) {
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL) {
        MPI_Comm_spawn(program, (char *[]){"spawn", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                       MPI_ERRCODES_IGNORE);
        if (world_rank == 0) MPI_Send(out, 77, MPI_BYTE, 0, 0, other);
    } else {
        MPI_Recv(in, 77, MPI_BYTE, 0, 0, other, MPI_STATUS_IGNORE);
    }
    MPI_Comm_disconnect(&other);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    const int wanted = strcmp(mode, "threads") && strcmp(mode, "freed") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE;
    int provided;
    MPI_Init_thread(&argc, &argv, wanted, &provided);
    if (provided < wanted) MPI_Abort(MPI_COMM_WORLD, 2);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    if (!strcmp(mode, "exact")) exact();
    if (!strcmp(mode, "threads")) threads();
    if (!strcmp(mode, "freed")) freed();
    if (!strcmp(mode, "models")) models();
    if (!strcmp(mode, "late") && world_rank == 0) sleep(1);
    if (!strcmp(mode, "late")) MPI_Barrier(MPI_COMM_WORLD);
    if (!strcmp(mode, "jump")) jump();
    if (!strcmp(mode, "spawn")) spawn(argv[0]);
    return MPI_Finalize();
}
