/* The processes of each communicator and window, and this rank's traffic with each of them. */
#pragma once

#include <stdio.h>

#include "table.h"

typedef struct {
    uint64_t bytes, messages;
} Counter;

/* A rank of MPI_COMM_WORLD. It lasts as long as the process. */
typedef struct {
    Counter sent;
    /* By one-sided calls, of which the other rank knows nothing. */
    Counter fetched;
} Partner;

typedef struct {
    /* The communicator or window. */
    Word owner;
    /* The group whose ranks a call names: on an intercommunicator, the remote one. */
    Handle peers;
    int size;
    /* In the local group. A window has none. */
    int rank;
    bool is_inter;
    /* By rank in `peers`. It has only those that were sent to. */
    Table partners;
    /* The ranks that a neighbour collective sends to, in the order of its blocks. NULL until they are needed. */
    int *neighbours;
    int neighbour_count;
} Group;

/* All of these give NULL or false on a failure, and note the fault. */
Group *group_of_comm(Word comm);
Group *group_of_window(Word window);
Partner *partner_in(Group *group, int peer);
bool find_neighbours(Group *group);

/* MPI may use the handle again for another. */
void forget_comm(Word comm);
void forget_window(Word window);

void write_partners(FILE *out);
