/* The functions that this library defines in front of MPI's. */
#pragma once

/* Those of a newer MPI than the process has. See withdraw.h. */
void withdraw_missing_functions(void);
