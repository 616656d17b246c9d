#include "groups.h"

#include <inttypes.h>
#include <stdlib.h>

#include "state.h"

/* Stands for all processes outside MPI_COMM_WORLD, such as spawned ones. */
enum { OUTSIDE = -1 };

static Table comms, windows;
/* By rank in MPI_COMM_WORLD. */
static Table partners;

static void *failed(Fault fault) {
    state.fault = fault;
    return NULL;
}

static void *get(const Table *table, Word key) {
    lock();
    void *value = table_get(table, key);
    unlock();
    return value;
}

/* Returns what the table then holds, since another thread may have come first. */
static void *add(Table *table, Word key, void *value) {
    if (!value) return failed(OUT_OF_MEMORY);
    lock();
    void *held = table_get(table, key);
    if (!held) held = table_add(table, key, value) ? value : failed(OUT_OF_MEMORY);
    unlock();
    return held;
}

static void free_group(Group *group) {
    if (!group) return;
    (void)MPI(Group_free, POINTER(&group->peers));
    free(group->partners.slots);
    free(group->neighbours);
    free(group);
}

static Group *add_group(Table *table, Group described) {
    if (!MPI(Group_size, value_of(described.peers), POINTER(&described.size))) return failed(QUERY_FAILED);
    Group *group = malloc(sizeof *group);
    if (group) *group = described;
    Group *held = add(table, described.owner, group);
    if (held != group) free_group(group);
    return held;
}

/* A thread mostly sends as it did last, and then needs no lock to find the group and the partner. */
static _Thread_local Group *recent_group;
static _Thread_local Word recent_comm;
static _Thread_local Partner *recent_partner;
static _Thread_local int recent_peer;
/* Those hold only until some communicator or window is freed. */
static _Thread_local uint64_t recent_frees;
static _Atomic uint64_t frees;

Group *group_of_comm(Word comm) {
    const uint64_t frees_so_far = frees;
    if (recent_group && recent_frees == frees_so_far && recent_comm == handle(comm)) return recent_group;
    Group *known = recent_group = get(&comms, handle(comm));
    recent_comm = handle(comm);
    recent_partner = NULL;
    recent_frees = frees_so_far;
    // MPI is to report a null communicator as the fault of the program's own call.
    if (known || handle(comm) == abi.comm_null) return known;
    Group group = {.owner = handle(comm)};
    int is_inter = 0;
    const bool is_described = MPI(Comm_test_inter, comm, POINTER(&is_inter)) &&
                              MPI(Comm_rank, comm, POINTER(&group.rank)) &&
                              (is_inter ? MPI(Comm_remote_group, comm, POINTER(&group.peers))
                                        : MPI(Comm_group, comm, POINTER(&group.peers)));
    group.is_inter = is_inter;
    return is_described ? add_group(&comms, group) : failed(QUERY_FAILED);
}

Group *group_of_window(Word window) {
    Group *known = get(&windows, handle(window));
    if (known) return known;
    Group group = {.owner = handle(window)};
    return MPI(Win_get_group, window, POINTER(&group.peers)) ? add_group(&windows, group) : failed(QUERY_FAILED);
}

static void forget(Table *table, Word owner) {
    lock();
    Group *group = table_remove(table, owner);
    frees++;
    unlock();
    free_group(group);
}

void forget_comm(Word comm) { forget(&comms, comm); }

void forget_window(Word window) { forget(&windows, window); }

static Partner *look_up_partner(Group *group, int peer) {
    Partner *partner = get(&group->partners, peer);
    if (partner) return partner;
    const Word peers = value_of(group->peers);
    int rank = peer;
    if (peers != state.world_group &&
        !MPI(Group_translate_ranks, peers, 1, POINTER(&peer), state.world_group, POINTER(&rank))) {
        return failed(QUERY_FAILED);
    }
    Partner *fresh = calloc(1, sizeof *fresh);
    partner = add(&partners, rank < 0 ? OUTSIDE : rank, fresh);
    if (partner != fresh) free(fresh);
    return partner ? add(&group->partners, peer, partner) : NULL;
}

Partner *partner_in(Group *group, int peer) {
    if (group != recent_group || recent_frees != frees) return look_up_partner(group, peer);
    if (!recent_partner || recent_peer != peer) recent_partner = look_up_partner(group, peer);
    recent_peer = peer;
    return recent_partner;
}

/* One more than is needed, as malloc may give NULL for none. */
static int *new_ints(size_t count) { return malloc((count + 1) * sizeof(int)); }

static bool cartesian_neighbours(Group *group) {
    int dimensions;
    if (!MPI(Cartdim_get, group->owner, POINTER(&dimensions))) return false;
    group->neighbour_count = 2 * dimensions;
    int *pairs = group->neighbours = new_ints(group->neighbour_count);
    for (int axis = 0; pairs && axis < dimensions; axis++) {
        const Word below = POINTER(&pairs[2 * axis]), above = POINTER(&pairs[2 * axis + 1]);
        if (!MPI(Cart_shift, group->owner, axis, 1, below, above)) return false;
    }
    return pairs;
}

static bool graph_neighbours(Group *group) {
    if (!MPI(Graph_neighbors_count, group->owner, group->rank, POINTER(&group->neighbour_count))) return false;
    group->neighbours = new_ints(group->neighbour_count);
    return group->neighbours &&
           MPI(Graph_neighbors, group->owner, group->rank, group->neighbour_count, POINTER(group->neighbours));
}

static bool dist_graph_neighbours(Group *group) {
    int in, out, is_weighted;
    if (!MPI(Dist_graph_neighbors_count, group->owner, POINTER(&in), POINTER(&out), POINTER(&is_weighted))) {
        return false;
    }
    group->neighbour_count = out;
    int *destinations = group->neighbours = new_ints(2 * ((size_t)in + out));
    if (!destinations) return false;
    const int *out_weights = destinations + out, *sources = out_weights + out, *in_weights = sources + in;
    return MPI(Dist_graph_neighbors, group->owner, in, POINTER(sources), POINTER(in_weights), out,
               POINTER(destinations), POINTER(out_weights));
}

bool find_neighbours(Group *group) {
    // MPI allows one collective at a time on a communicator, so this needs no lock.
    if (group->neighbours) return true;
    int kind;
    if (MPI(Topo_test, group->owner, POINTER(&kind))) {
        if (kind == abi.cartesian && cartesian_neighbours(group)) return true;
        if (kind == abi.graph && graph_neighbours(group)) return true;
        if (kind == abi.dist_graph && dist_graph_neighbours(group)) return true;
    }
    group->neighbour_count = 0;
    return failed(QUERY_FAILED);
}

static void write_counter(FILE *out, const char *word, Word rank, Counter counter) {
    if (!counter.messages) return;
    if (rank == OUTSIDE) {
        fprintf(out, "outside %" PRIu64 "\n", counter.bytes);
    } else {
        fprintf(out, "%s %d %" PRIu64 " %" PRIu64 "\n", word, (int)rank, counter.bytes, counter.messages);
    }
}

void write_partners(FILE *out) {
    for (size_t index = 0; index < partners.capacity; index++) {
        const Partner *partner = partners.slots[index].value;
        if (!partner) continue;
        write_counter(out, "sent", partners.slots[index].key, partner->sent);
        write_counter(out, "fetched", partners.slots[index].key, partner->fetched);
    }
}
