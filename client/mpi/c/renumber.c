#include "renumber.h"

#include <glob.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "counting.h"
#include "listener.h"
#include "state.h"

/* The ranks of a spawned process, or of another job, may not have this library. */
static bool is_within_world(Word comm) {
    Handle group;
    int size = 0;
    if (!MPI(Comm_size, comm, POINTER(&size)) || !MPI(Comm_group, comm, POINTER(&group))) return false;
    bool is_within = true;
    for (int rank = 0; is_within && value_of(group) != state.world_group && rank < size; rank++) {
        int in_world = -1;
        (void)MPI(Group_translate_ranks, value_of(group), 1, POINTER(&rank), state.world_group, POINTER(&in_world));
        is_within = in_world >= 0;
    }
    (void)MPI(Group_free, POINTER(&group));
    return is_within;
}

bool takes_over(Call *call, int reorder) {
    const Word comm = handle(call->arguments[0]);
    int is_inter = 1;
    if (!state.reorders || !int_argument(call, reorder) || comm == abi.comm_null) return false;
    if (state.fault == USES_SESSIONS && comm != abi.comm_world) return false;
    if (!MPI(Comm_test_inter, comm, POINTER(&is_inter)) || is_inter || !is_within_world(comm)) return false;
    call->arguments[reorder] = 0;
    return true;
}

bool all_agree(Word comm, bool own) {
    int given = own, least = 0;
    return MPI(Allreduce, POINTER(&given), POINTER(&least), 1, abi.integer, abi.minimum, comm) && least;
}

/* The lowest CPU in one of the lists that the kernel keeps for a CPU, or -1. */
static int first_in_list(int cpu, const char *list) {
    char pattern[128];
    snprintf(pattern, sizeof pattern, "/sys/devices/system/cpu/cpu%d/%s", cpu, list);
    glob_t paths;
    if (glob(pattern, 0, NULL, &paths) != 0) return -1;
    FILE *file = fopen(paths.gl_pathv[0], "re");
    globfree(&paths);
    int first = -1;
    if (!file) return -1;
    if (fscanf(file, "%d", &first) != 1) first = -1;
    fclose(file);
    return first;
}

/* The socket, NUMA node or cache that holds all of these CPUs, or -1. */
static int part_with(const cpu_set_t *cpus, const char *list) {
    int part = -1;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cpus)) continue;
        const int own = first_in_list(cpu, list);
        if (own < 0 || (part >= 0 && own != part)) return -1;
        part = own;
    }
    return part;
}

static void write_location(FILE *out) {
    struct utsname host = {0};
    cpu_set_t cpus;
    uname(&host);
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) CPU_ZERO(&cpus);
    const char *node = getenv("SLURMD_NODENAME");
    fprintf(out, "member %s %s %d %d %d\n", host.nodename, node && node[0] ? node : host.nodename,
            part_with(&cpus, "topology/core_siblings_list"), part_with(&cpus, "node*/cpulist"),
            part_with(&cpus, "cache/index3/shared_cpu_list"));
}

/* What rank 0 holds. Each array is by rank. */
typedef struct {
    int *lengths, *offsets;
    char *text;
    int length;
    /* The new rank and the predecessor. */
    int (*answers)[2];
} Gathered;

static bool make_room_for_text(Gathered *all, int size) {
    for (int rank = 0; rank < size; rank++) {
        all->offsets[rank] = all->length;
        if (__builtin_add_overflow(all->length, all->lengths[rank], &all->length)) return false;
    }
    all->text = malloc(all->length + 1u);
    return all->text;
}

/* Collective. MPI carries the text to rank 0, so that other messages progress while a rank is late. */
static bool gather(Word comm, int rank, int size, const Text *own, bool is_ready, Gathered *all) {
    if (rank == 0) {
        all->lengths = calloc(size, sizeof *all->lengths);
        all->offsets = calloc(size, sizeof *all->offsets);
        all->answers = calloc(size, sizeof *all->answers);
        is_ready = is_ready && all->lengths && all->offsets && all->answers;
    }
    if (!all_agree(comm, is_ready && own->length <= INT_MAX)) return false;
    const int length = own->length;
    int has_room = MPI(Gather, POINTER(&length), 1, abi.integer, POINTER(all->lengths), 1, abi.integer, 0, comm) &&
                   rank == 0 && make_room_for_text(all, size);
    if (!MPI(Bcast, POINTER(&has_room), 1, abi.integer, 0, comm) || !has_room) return false;
    return MPI(Gatherv, POINTER(own->bytes), length, abi.byte, POINTER(all->text), POINTER(all->lengths),
               POINTER(all->offsets), abi.byte, 0, comm);
}

/* False unless the reply gives the members each of their numbers once. */
static bool read_answers(const char *reply, int members, int size, int (*answers)[2]) {
    for (int rank = 0; rank < size; rank++) {
        char *end = NULL;
        const long number = rank < members ? strtol(reply, &end, 10) : rank;
        if (rank < members && (end == reply || number < 0 || number >= members || answers[number][1]++)) return false;
        answers[rank][0] = number;
        if (end) reply = end;
    }
    for (int rank = 0; rank < size; rank++) answers[rank][1] = answers[answers[rank][0]][0];
    return true;
}

static void ask_mapper(Gathered *all, int members, int size) {
    char *reply = ask_listener("reorder", all->text, all->length);
    if (!reply || !read_answers(reply, members, size, all->answers)) {
        memset(all->answers, -1, size * sizeof *all->answers);
    }
    free(reply);
}

bool renumber(const Call *call, int members, Describe describe, Renumbering *renumbering) {
    const Word comm = call->arguments[0];
    int rank, size;
    if (!MPI(Comm_rank, comm, POINTER(&rank)) || !MPI(Comm_size, comm, POINTER(&size))) return false;
    if (members > size) members = size;
    if (members < 3) return false;

    Text own;
    bool is_ready = open_text(&own);
    if (is_ready) {
        if (rank < members) write_location(own.out);
        is_ready = describe(call, rank, own.out);
        is_ready = close_text(&own) && is_ready;
    }
    Gathered all = {0};
    int answer[2] = {-1, -1};
    if (gather(comm, rank, size, &own, is_ready, &all)) {
        if (rank == 0) ask_mapper(&all, members, size);
        (void)MPI(Scatter, POINTER(all.answers), 2, abi.integer, POINTER(answer), 2, abi.integer, 0, comm);
    }
    free(own.bytes);
    free(all.lengths);
    free(all.offsets);
    free(all.text);
    free(all.answers);

    *renumbering = (Renumbering){.old_rank = rank, .new_rank = answer[0], .predecessor = answer[1]};
    return answer[0] >= 0 && MPI(Comm_split, comm, 0, answer[0], POINTER(&renumbering->comm));
}

int create_on(Renumbering *renumbering, Call *call) {
    call->arguments[0] = value_of(renumbering->comm);
    const int result = timed(call);
    (void)MPI(Comm_free, POINTER(&renumbering->comm));
    return result;
}
