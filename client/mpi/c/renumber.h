/* Has the mapper renumber the ranks of a communicator for a topology. Every rank gets the same answer. */
#pragma once

#include <stdio.h>

#include "call.h"

/* Writes this rank's part of the topology. False if its arguments are wrong. */
typedef bool (*Describe)(const Call *call, int rank, FILE *out);

typedef struct {
    /* The same processes in their new order. */
    Handle comm;
    /* Of the new rank in a graph: its sources, their weights, its destinations and their weights. */
    int *lists;
    int in_degree, out_degree;
} Renumbering;

/* Whether a constructor's call is to be reordered. All its ranks find the same. Its first argument is the
 * communicator, and that at `reorder` is the flag, which this clears so that MPI does not reorder as well. */
bool takes_over(Call *call, int reorder);

/* Collective. Only the first `members` ranks move. False if all keep their numbers. */
bool renumber(const Call *call, int members, Describe describe, Renumbering *renumbering);

/* Collective. */
void free_renumbering(Renumbering *renumbering);
