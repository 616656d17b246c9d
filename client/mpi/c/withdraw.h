/* Takes back the functions that this library defines and the process's MPI does not.
 *
 * mpi4py, for one, asks through a weak symbol whether there is an MPI_Send_c, and calls MPI_Send if there is none. It
 * must get the answer that it would have had without this library. */
#pragma once

/* From the weak references that are bound already. */
void withdraw_from_loaded_objects(void);

/* From the objects that are loaded later, and from dlsym. */
void withdraw_symbol(const char *name);
