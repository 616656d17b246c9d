#include "graphs.h"

#include <limits.h>
#include <stdlib.h>

#include "counting.h"
#include "renumber.h"

static void write_edge(FILE *out, int source, int destination, Word weights, size_t index) {
    fprintf(out, "edge %d %d %d\n", source, destination, weights == abi.unweighted ? 1 : ((const int *)weights)[index]);
}

/* comm, number of sources, sources, degrees, destinations, weights, info, reorder, new comm */
static bool describe_edges(const Call *call, int rank, FILE *out) {
    (void)rank;
    const int *sources = ints_argument(call, 2), *degrees = ints_argument(call, 3);
    const int *destinations = ints_argument(call, 4);
    size_t edge = 0;
    for (int index = 0; index < int_argument(call, 1); index++) {
        if (!sources || !degrees || (degrees[index] > 0 && (!destinations || !call->arguments[5]))) return false;
        for (int left = degrees[index]; left > 0; left--, edge++) {
            write_edge(out, sources[index], destinations[edge], call->arguments[5], edge);
        }
    }
    return true;
}

int creates_dist_graph(Call *call) {
    Renumbering renumbering;
    const bool moves = takes_over(call, 7) && renumber(call, INT_MAX, describe_edges, &renumbering);
    return moves ? create_on(&renumbering, call) : timed(call);
}

/* The arguments of MPI_Dist_graph_create_adjacent are: comm; degree, ranks and weights of the sources; the same of the
 * destinations; info, reorder, new comm. */
enum { SOURCES = 1, DESTINATIONS = 4, SIDES = 2 };
static const int SIDE_ARGUMENTS[SIDES] = {SOURCES, DESTINATIONS};

/* How many neighbours and weights one side has. */
typedef struct {
    int degree, is_weighted;
} Side;

static Side side_at(const Call *call, int first) {
    return (Side){int_argument(call, first), call->arguments[first + 2] != abi.unweighted};
}

static bool describe_adjacent(const Call *call, int rank, FILE *out) {
    for (int side = 0; side < SIDES; side++) {
        const Word *arguments = &call->arguments[SIDE_ARGUMENTS[side]];
        const int degree = (int)arguments[0];
        if (degree < 0 || (degree > 0 && (!arguments[1] || !arguments[2]))) return false;
    }
    for (int edge = 0; edge < int_argument(call, DESTINATIONS); edge++) {
        write_edge(out, rank, ints_argument(call, DESTINATIONS + 1)[edge], call->arguments[DESTINATIONS + 2], edge);
    }
    return true;
}

/* Sends to the process that now has this one's old rank, and receives from the one that had its new rank. */
static bool hand_over(const Renumbering *renumbering, Word given, int given_count, void *taken, int taken_count) {
    Word status[8];
    return MPI(Sendrecv, given_count ? given : POINTER(status), given_count, abi.integer, renumbering->old_rank, 0,
               POINTER(taken), taken_count, abi.integer, renumbering->predecessor, 0, value_of(renumbering->comm),
               POINTER(status));
}

/* Collective. Puts the lists of this process's new rank into the call. Returns their memory, or NULL on all ranks. */
static int *take_over_lists(const Renumbering *renumbering, Call *call) {
    const Side given[SIDES] = {side_at(call, SOURCES), side_at(call, DESTINATIONS)};
    Side taken[SIDES] = {0};
    const bool is_known = hand_over(renumbering, POINTER(given), 2 * SIDES, taken, 2 * SIDES);
    int *lists = is_known ? malloc((2 * ((size_t)taken[0].degree + taken[1].degree) + 1) * sizeof *lists) : NULL;
    if (!all_agree(value_of(renumbering->comm), lists)) {
        free(lists);
        return NULL;
    }
    int *ranks = lists;
    for (int side = 0; side < SIDES; side++) {
        Word *arguments = &call->arguments[SIDE_ARGUMENTS[side]];
        const Side own = given[side], next = taken[side];
        int *weights = ranks + next.degree;
        hand_over(renumbering, arguments[1], own.degree, ranks, next.degree);
        hand_over(renumbering, arguments[2], own.degree * own.is_weighted, weights, next.degree * next.is_weighted);
        arguments[0] = next.degree;
        arguments[1] = POINTER(ranks);
        arguments[2] = next.is_weighted ? POINTER(weights) : abi.unweighted;
        ranks = weights + next.degree;
    }
    return lists;
}

int creates_adjacent_graph(Call *call) {
    Renumbering renumbering;
    if (!takes_over(call, 8) || !renumber(call, INT_MAX, describe_adjacent, &renumbering)) return timed(call);
    int *lists = take_over_lists(&renumbering, call);
    if (!lists) {
        (void)MPI(Comm_free, POINTER(&renumbering.comm));
        return timed(call);
    }
    const int result = create_on(&renumbering, call);
    free(lists);
    return result;
}
