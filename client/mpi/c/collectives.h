/* Values of Treatment.count for collectives. Each serves the blocking, non-blocking and persistent form. */
#pragma once

#include "call.h"

/* These say themselves which bytes go from which rank to which. */
void count_alltoall(Call *call);
void count_alltoallv(Call *call);
void count_alltoallw(Call *call);
void count_gather(Call *call);
void count_gatherv(Call *call);
void count_scatter(Call *call);
void count_scatterv(Call *call);
void count_neighbor_alltoall(Call *call);
void count_neighbor_allgatherv(Call *call);
void count_neighbor_alltoallv(Call *call);
void count_neighbor_alltoallw(Call *call);

/* For these the MPI library chooses an algorithm, and a usual one is assumed. */
void count_bcast(Call *call);
void count_reduce(Call *call);
void count_allreduce(Call *call);
void count_allgather(Call *call);
void count_allgatherv(Call *call);
void count_reduce_scatter(Call *call);
void count_reduce_scatter_block(Call *call);
void count_scan(Call *call);
