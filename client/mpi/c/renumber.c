#include "renumber.h"

#include <limits.h>
#include <stdlib.h>
#include <time.h>

#include "listener.h"
#include "location.h"
#include "state.h"
#include "timer.h"

enum { PAUSE_NANOSECONDS = 250000 };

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

/* What a process is told first. A new rank of -1 means that all keep theirs. */
typedef struct {
    int new_rank, in_degree, out_degree;
    /* Whether any rank has a neighbour. */
    int has_lists;
} Answer;

/* For so few ranks, rank 0 needs no memory before the first gather. That saves a collective to agree that it has any. */
enum { FEW_RANKS = 1024 };

/* What rank 0 holds. The lengths and offsets are by rank, and serve both the text and the lists. */
typedef struct {
    int few_lengths[FEW_RANKS];
    int *lengths, *offsets;
    Answer *answers;
    char *text;
    int *lists;
} Root;

/* Returns the sum of the lengths, or -1 if that is too large or one is negative. */
static int set_offsets(Root *root, int size) {
    int sum = 0;
    for (int rank = 0; rank < size; rank++) {
        root->offsets[rank] = sum;
        if (root->lengths[rank] < 0 || __builtin_add_overflow(sum, root->lengths[rank], &sum)) return -1;
    }
    return sum;
}

/* Collective. MPI carries the text to rank 0, so that other messages progress while a rank is late. Returns its length
 * on every rank, or -1. */
static int gather(Word comm, int rank, int size, const Text *own, bool is_written, Root *root) {
    root->lengths = root->few_lengths;
    if (size > FEW_RANKS) {
        if (rank == 0) root->lengths = calloc(size, sizeof *root->lengths);
        int has_memory = root->lengths != NULL;
        if (!MPI(Bcast, POINTER(&has_memory), 1, abi.integer, 0, comm) || !has_memory) return -1;
    }
    const int length = is_written && own->length <= INT_MAX ? (int)own->length : -1;
    int total = -1;
    if (MPI(Gather, POINTER(&length), 1, abi.integer, POINTER(root->lengths), 1, abi.integer, 0, comm) && rank == 0) {
        root->offsets = calloc(size, sizeof *root->offsets);
        root->answers = calloc(size, sizeof *root->answers);
        if (root->offsets && root->answers) total = set_offsets(root, size);
        root->text = total < 0 ? NULL : malloc(total + 1u);
        if (!root->text) total = -1;
    }
    if (!MPI(Bcast, POINTER(&total), 1, abi.integer, 0, comm) || total < 0) return -1;
    (void)MPI(Gatherv, POINTER(own->bytes), length, abi.byte, POINTER(root->text), POINTER(root->lengths),
              POINTER(root->offsets), abi.byte, 0, comm);
    return total;
}

static bool read_number(const char **text, int *number) {
    char *end;
    const long value = strtol(*text, &end, 10);
    const bool is_number = end != *text && value >= 0 && value <= INT_MAX;
    *text = end;
    *number = value;
    return is_number;
}

/* The reply has each member's new rank and degrees, and then each member's lists. */
static bool read_reply(const char *reply, int members, int size, Root *root) {
    for (int rank = 0; rank < size; rank++) {
        Answer *answer = &root->answers[rank];
        answer->new_rank = rank;
        if (rank < members && !(read_number(&reply, &answer->new_rank) && read_number(&reply, &answer->in_degree) &&
                                read_number(&reply, &answer->out_degree))) {
            return false;
        }
        root->lengths[rank] = 2 * (answer->in_degree + answer->out_degree);
    }
    const int total = set_offsets(root, size);
    root->lists = total < 0 ? NULL : malloc((total + 1u) * sizeof *root->lists);
    for (int index = 0; root->lists && index < total; index++) {
        if (!read_number(&reply, &root->lists[index])) return false;
    }
    for (int rank = 0; rank < size; rank++) root->answers[rank].has_lists = total > 0;
    return root->lists;
}

static void ask_mapper(Root *root, int length, int members, int size) {
    char *reply = ask_listener("reorder", root->text, length);
    if (!reply || !read_reply(reply, members, size, root)) {
        for (int rank = 0; rank < size; rank++) root->answers[rank].new_rank = -1;
    }
    free(reply);
}

/* Collective. The ranks sleep while they wait, as MPI's own wait would take the cores from the mapper. */
static Answer scatter_answers(Word comm, const Root *root) {
    Answer answer = {.new_rank = -1};
    Handle request;
    Word status[8];
    int is_done = !MPI(Iscatter, POINTER(root->answers), sizeof answer, abi.byte, POINTER(&answer), sizeof answer,
                       abi.byte, 0, comm, POINTER(&request));
    while (!is_done && MPI(Test, POINTER(&request), POINTER(&is_done), POINTER(status)) && !is_done) {
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, NULL);
    }
    return answer;
}

/* Collective. It uses no collective on the new communicator, whose first one can take Open MPI long to set up. */
static bool follow(Word comm, int size, const Root *root, Answer answer, Renumbering *renumbering) {
    const int length = 2 * (answer.in_degree + answer.out_degree);
    *renumbering = (Renumbering){.in_degree = answer.in_degree, .out_degree = answer.out_degree};
    renumbering->lists = malloc((length + 1u) * sizeof *renumbering->lists);
    // A rank with no memory takes another colour, so all find their communicator too small.
    const bool has_memory = renumbering->lists;
    int new_size = 0;
    if (!MPI(Comm_split, comm, has_memory, answer.new_rank, POINTER(&renumbering->comm))) {
        free(renumbering->lists);
        return false;
    }
    (void)MPI(Comm_size, value_of(renumbering->comm), POINTER(&new_size));
    const bool is_whole = has_memory && new_size == size &&
                          (!answer.has_lists || MPI(Scatterv, POINTER(root->lists), POINTER(root->lengths),
                                                    POINTER(root->offsets), abi.integer, POINTER(renumbering->lists),
                                                    length, abi.integer, 0, comm));
    if (!is_whole) free_renumbering(renumbering);
    return is_whole;
}

bool renumber(const Call *call, int members, Describe describe, Renumbering *renumbering) {
    const Word comm = call->arguments[0];
    int rank, size;
    if (!MPI(Comm_rank, comm, POINTER(&rank)) || !MPI(Comm_size, comm, POINTER(&size))) return false;
    if (members > size) members = size;
    if (members < 3) return false;

    enter_mpi();
    Text own;
    bool is_written = open_text(&own);
    if (is_written) {
        if (rank < members) write_location(own.out);
        is_written = describe(call, rank, own.out);
        is_written = close_text(&own) && is_written;
    }
    Root root = {0};
    const int length = gather(comm, rank, size, &own, is_written, &root);
    bool moves = false;
    if (length >= 0) {
        if (rank == 0) ask_mapper(&root, length, members, size);
        const Answer answer = scatter_answers(comm, &root);
        moves = answer.new_rank >= 0 && follow(comm, size, &root, answer, renumbering);
    }
    free(own.bytes);
    if (root.lengths != root.few_lengths) free(root.lengths);
    free(root.offsets);
    free(root.answers);
    free(root.text);
    free(root.lists);
    leave_mpi();
    return moves;
}

void free_renumbering(Renumbering *renumbering) {
    (void)MPI(Comm_free, POINTER(&renumbering->comm));
    free(renumbering->lists);
}
