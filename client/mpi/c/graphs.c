#include "graphs.h"

#include <limits.h>

#include "counting.h"
#include "renumber.h"

/* False if the arguments are wrong, which MPI will then report. */
static bool write_edges(FILE *out, const char *word, int rank, int degree, const int *others, Word weights,
                        size_t first) {
    if (degree < 0 || (degree > 0 && (!others || !weights))) return false;
    for (size_t edge = first; edge < first + degree; edge++) {
        const int weight = weights == abi.unweighted ? 1 : ((const int *)weights)[edge];
        fprintf(out, "%s %d %d %d\n", word, rank, others[edge], weight);
    }
    return true;
}

/* Where a constructor has its arguments. The info comes before the flag, and the new communicator after it. */
typedef struct {
    int source_weights, destination_weights, reorder;
} Layout;

/* Whichever constructor was called, each process now knows all its neighbours. */
static int create_renumbered(const Call *call, Layout layout, Renumbering *own) {
    const int *sources = own->lists, *source_weights = sources + own->in_degree;
    const int *destinations = source_weights + own->in_degree, *weights = destinations + own->out_degree;
    Word arguments[] = {
        value_of(own->comm),
        own->in_degree,
        POINTER(sources),
        call->arguments[layout.source_weights] == abi.unweighted ? abi.unweighted : POINTER(source_weights),
        own->out_degree,
        POINTER(destinations),
        call->arguments[layout.destination_weights] == abi.unweighted ? abi.unweighted : POINTER(weights),
        call->arguments[layout.reorder - 1],
        false,
        call->arguments[layout.reorder + 1],
    };
    const Treatment treatment = {.arity = sizeof arguments / sizeof *arguments};
    Call adjacent = {.arguments = arguments, .treatment = &treatment, .real = functions.Dist_graph_create_adjacent};
    const int result = timed(&adjacent);
    free_renumbering(own);
    return result;
}

static int create(Call *call, Layout layout, Describe describe) {
    Renumbering renumbering;
    const bool moves = takes_over(call, layout.reorder) && renumber(call, INT_MAX, describe, &renumbering);
    return moves ? create_renumbered(call, layout, &renumbering) : timed(call);
}

/* comm, number of sources, sources, degrees, destinations, weights, info, reorder, new comm */
static bool describe_any_edges(const Call *call, int rank, FILE *out) {
    (void)rank;
    const int *sources = ints_argument(call, 2), *degrees = ints_argument(call, 3);
    size_t first = 0;
    for (int index = 0; index < int_argument(call, 1); first += degrees[index++]) {
        if (!sources || !degrees) return false;
        if (!write_edges(out, "edge", sources[index], degrees[index], ints_argument(call, 4), call->arguments[5],
                         first)) {
            return false;
        }
    }
    return int_argument(call, 1) >= 0;
}

int creates_dist_graph(Call *call) { return create(call, (Layout){5, 5, 7}, describe_any_edges); }

/* comm; degree, ranks and weights of the sources; the same of the destinations; info, reorder, new comm */
static bool describe_own_edges(const Call *call, int rank, FILE *out) {
    return write_edges(out, "source", rank, int_argument(call, 1), ints_argument(call, 2), call->arguments[3], 0) &&
           write_edges(out, "edge", rank, int_argument(call, 4), ints_argument(call, 5), call->arguments[6], 0);
}

int creates_adjacent_graph(Call *call) { return create(call, (Layout){3, 6, 8}, describe_own_edges); }
