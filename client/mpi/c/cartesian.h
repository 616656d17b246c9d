/* MPI_Cart_create: records the grid, and reorders its ranks. */
#pragma once

#include <stdio.h>

#include "call.h"

/* A value of Treatment.around. */
int creates_cartesian(Call *call);

/* Each shape of grid in which this rank was rank 0. */
void write_grids(FILE *out);
