/* Each comment gives the function's arguments, from 0. A rank counts only what it sends. */
#include "collectives.h"

#include "counting.h"

/* Up to this size, libraries use recursive doubling for MPI_Allreduce. It is MPICH's default. */
enum { SHORT_ALLREDUCE_BYTES = 2048 };

/* Which arguments give the blocks of a buffer. */
typedef struct {
    int count, datatype;
    bool has_count_each, has_datatype_each;
} Blocks;

static Blocks equal_blocks(int count, int datatype) { return (Blocks){count, datatype, false, false}; }

static Blocks blocks_by_count(int counts, int datatype) { return (Blocks){counts, datatype, true, false}; }

static Blocks blocks_by_datatype(int counts, int datatypes) { return (Blocks){counts, datatypes, true, true}; }

static uint64_t block_bytes(const Call *call, Blocks blocks, int block) {
    const Word datatype = call->arguments[blocks.datatype];
    return bytes_of(blocks.has_count_each ? count_at(call, blocks.count, block) : count_argument(call, blocks.count),
                    blocks.has_datatype_each ? handle_at(datatype, block) : datatype);
}

static Group *group_at(const Call *call, int comm) { return group_of_comm(call->arguments[comm]); }

static bool is_in_place(const Call *call) { return call->arguments[0] == abi.in_place; }

static bool is_root(const Group *group, int root) { return root == (group->is_inter ? abi.root : group->rank); }

/* A collective sends no empty message. */
static void count_part(Call *call, Group *group, int peer, uint64_t bytes) {
    if (bytes) count_sent(call, group, peer, bytes);
}

static void count_to_each(Call *call, Group *group, Blocks blocks) {
    for (int peer = 0; group && peer < group->size; peer++) {
        count_part(call, group, peer, block_bytes(call, blocks, peer));
    }
}

/* send buffer, count, datatype, receive buffer, count, datatype, comm */
void count_alltoall(Call *call) {
    count_to_each(call, group_at(call, 6), is_in_place(call) ? equal_blocks(4, 5) : equal_blocks(1, 2));
}

/* send buffer, counts, displacements, datatype, receive buffer, counts, displacements, datatype, comm */
void count_alltoallv(Call *call) {
    count_to_each(call, group_at(call, 8), is_in_place(call) ? blocks_by_count(5, 7) : blocks_by_count(1, 3));
}

void count_alltoallw(Call *call) {
    count_to_each(call, group_at(call, 8), is_in_place(call) ? blocks_by_datatype(5, 7) : blocks_by_datatype(1, 3));
}

/* The communicator follows the root. The root's own count and datatype need not be valid. */
static void count_to_root(Call *call, int root_index) {
    Group *group = group_at(call, root_index + 1);
    const int root = int_argument(call, root_index);
    if (group && root >= 0 && !is_root(group, root)) count_part(call, group, root, buffer_bytes(call, 1));
}

static void count_from_root(Call *call, int root_index, Blocks blocks) {
    Group *group = group_at(call, root_index + 1);
    if (group && is_root(group, int_argument(call, root_index))) count_to_each(call, group, blocks);
}

/* send buffer, count, datatype, receive buffer, count, datatype, root, comm */
void count_gather(Call *call) { count_to_root(call, 6); }

void count_scatter(Call *call) { count_from_root(call, 6, equal_blocks(1, 2)); }

/* send buffer, count, datatype, receive buffer, counts, displacements, datatype, root, comm */
void count_gatherv(Call *call) { count_to_root(call, 7); }

/* send buffer, counts, displacements, datatype, receive buffer, count, datatype, root, comm */
void count_scatterv(Call *call) { count_from_root(call, 7, blocks_by_count(1, 3)); }

static void count_to_neighbours(Call *call, int comm, Blocks blocks) {
    Group *group = group_at(call, comm);
    if (!group || !find_neighbours(group)) return;
    for (int index = 0; index < group->neighbour_count; index++) {
        const int peer = group->neighbours[index];
        if (peer >= 0) count_part(call, group, peer, block_bytes(call, blocks, index));
    }
}

/* Their arguments are those of the collectives among all ranks. MPI_Neighbor_allgather sends as this one does. */
void count_neighbor_alltoall(Call *call) { count_to_neighbours(call, 6, equal_blocks(1, 2)); }

void count_neighbor_allgatherv(Call *call) { count_to_neighbours(call, 7, equal_blocks(1, 2)); }

void count_neighbor_alltoallv(Call *call) { count_to_neighbours(call, 8, blocks_by_count(1, 3)); }

void count_neighbor_alltoallw(Call *call) { count_to_neighbours(call, 8, blocks_by_datatype(1, 3)); }

static int rank_after(const Group *group, int rank, int64_t steps) { return (rank + steps) % group->size; }

/* In a binomial tree, the parent of a rank is that many ranks before it. */
static int64_t distance_to_parent(const Group *group, int root) {
    const int64_t own = rank_after(group, group->rank, group->size - root);
    return own & -own;
}

/* buffer, count, datatype, root, comm. The model is a binomial tree. */
void count_bcast(Call *call) {
    Group *group = group_at(call, 4);
    const int root = int_argument(call, 3);
    if (!group) return;
    if (group->is_inter) {
        count_from_root(call, 3, equal_blocks(1, 2));
        return;
    }
    const uint64_t bytes = buffer_bytes(call, 1);
    const int64_t ranks_left = group->size - rank_after(group, group->rank, group->size - root);
    const int64_t reach = group->rank == root ? group->size : distance_to_parent(group, root);
    for (int64_t step = 1; step < reach && step < ranks_left; step *= 2) {
        count_part(call, group, rank_after(group, group->rank, step), bytes);
    }
}

/* send buffer, receive buffer, count, datatype, operation, root, comm. The model is a binomial tree. */
void count_reduce(Call *call) {
    Group *group = group_at(call, 6);
    const int root = int_argument(call, 5);
    if (!group || root < 0 || is_root(group, root)) return;
    const int parent =
        group->is_inter ? root : rank_after(group, group->rank, group->size - distance_to_parent(group, root));
    count_part(call, group, parent, buffer_bytes(call, 2));
}

/* On an intercommunicator, each rank is taken to send its whole vector to one remote rank. */
static void count_to_remote_group(Call *call, Group *group, uint64_t bytes) {
    count_part(call, group, group->rank % group->size, bytes);
}

/* send buffer, receive buffer, count, datatype, operation, comm. The model is recursive doubling, after recursive
 * halving for a long vector. Each rank past the largest power of two has one below it stand in. */
void count_allreduce(Call *call) {
    Group *group = group_at(call, 5);
    if (!group) return;
    const uint64_t bytes = buffer_bytes(call, 2);
    if (group->is_inter) {
        count_to_remote_group(call, group, bytes);
        return;
    }
    int power = 1;
    while (power <= group->size / 2) power *= 2;
    count_part(call, group, group->rank ^ power, bytes);
    for (int step = 1; group->rank < power && step < power; step *= 2) {
        if (bytes <= SHORT_ALLREDUCE_BYTES) {
            count_part(call, group, group->rank ^ step, bytes);
            continue;
        }
        const uint64_t part = (bytes + 2 * step - 1) / (2 * step);
        count_part(call, group, group->rank ^ step, part);
        count_part(call, group, group->rank ^ step, part);
    }
}

/* In a ring, a rank passes every block but one to the next rank. */
static void count_round_ring(Call *call, Group *group, Blocks blocks, int kept_block) {
    const int next = rank_after(group, group->rank, 1);
    for (int block = 0; block < group->size; block++) {
        if (block != kept_block) count_part(call, group, next, block_bytes(call, blocks, block));
    }
}

static void count_any_allgather(Call *call, Group *group, Blocks received) {
    if (!group) return;
    if (group->is_inter) {
        count_to_each(call, group, equal_blocks(1, 2));
    } else {
        count_round_ring(call, group, received, rank_after(group, group->rank, 1));
    }
}

/* send buffer, count, datatype, receive buffer, count, datatype, comm */
void count_allgather(Call *call) { count_any_allgather(call, group_at(call, 6), equal_blocks(4, 5)); }

/* send buffer, count, datatype, receive buffer, counts, displacements, datatype, comm */
void count_allgatherv(Call *call) { count_any_allgather(call, group_at(call, 7), blocks_by_count(4, 6)); }

/* send buffer, receive buffer, count or counts, datatype, operation, comm */
static void count_any_reduce_scatter(Call *call, Blocks blocks) {
    Group *group = group_at(call, 5);
    if (!group) return;
    if (!group->is_inter) {
        count_round_ring(call, group, blocks, group->rank);
        return;
    }
    int local_size = 0;
    uint64_t bytes = 0;
    (void)MPI(Comm_size, group->owner, POINTER(&local_size));
    for (int block = 0; block < local_size; block++) bytes += block_bytes(call, blocks, block);
    count_to_remote_group(call, group, bytes);
}

void count_reduce_scatter(Call *call) { count_any_reduce_scatter(call, blocks_by_count(2, 3)); }

void count_reduce_scatter_block(Call *call) { count_any_reduce_scatter(call, equal_blocks(2, 3)); }

/* send buffer, receive buffer, count, datatype, operation, comm. The model is a chain. */
void count_scan(Call *call) {
    Group *group = group_at(call, 5);
    if (group) count_part(call, group, group->rank + 1, buffer_bytes(call, 2));
}
