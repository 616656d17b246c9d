/* The time from MPI_Init to MPI_Finalize, and the part of it in which some thread was in MPI. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

int64_t now_in_nanoseconds(void);

void start_timer(void);
void enter_mpi(void);
void leave_mpi(void);

/* False if a call has not returned. */
bool read_timer(int64_t *run_nanoseconds, int64_t *mpi_nanoseconds);
